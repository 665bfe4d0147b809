/* SummarySaver: a fetched summary becomes an event. */
#include <stdlib.h>

#include "learn/monitor.h"
#include "src/core/error.h"
#include "src/core/sized.h"
#include "src/core/tensor.h"

typedef struct saver {
    usp_value *summary;
    char *output_dir;
    usp_event_writer *writer;
    bool borrowed;
} saver;

static usp_status check_summary(const usp_tensor *type, usp_error *err)
{
    if (type->dtype == USP_STRING && type->rank == 0)
        return USP_OK;
    return usp_fail(err, USP_EINVAL, "a summary is a string[], not %s", usp_tensor_text(type).text);
}

static usp_status begin(void *self, const usp_trainee *trainee, int64_t max_steps, usp_error *err)
{
    (void)max_steps;
    saver *s = self;
    const char *folder = s->output_dir ? s->output_dir : trainee->model_dir;
    if (s->borrowed)
        return USP_OK;
    if (!folder)
        return usp_fail(err, USP_EINVAL, "needs a writer, an output_dir or a model_dir");
    return usp_event_writer_open(folder, &s->writer, err);
}

static usp_status first_step(void *self, int64_t step, usp_error *err)
{
    return usp_event_writer_add_session_event(((saver *)self)->writer, step, USP_SESSION_START,
                                              err);
}

static usp_status step_begin(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)step, (void)err;
    *fetches = (usp_list){ &((saver *)self)->summary, 1 };
    return USP_OK;
}

static usp_status step_end(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                           usp_error *err)
{
    (void)stop;
    usp_status st = usp_tensor_check("summary", outputs, err);
    if (st == USP_OK)
        st = check_summary(outputs, err);
    if (st != USP_OK)
        return st;
    return usp_event_writer_add_summary(((saver *)self)->writer, step, *(usp_string *)outputs->data,
                                        err);
}

static void close_writer(saver *s)
{
    if (s->borrowed)
        return;
    usp_event_writer_free(s->writer);
    s->writer = NULL;
}

static usp_status end(void *self, usp_error *err)
{
    saver *s = self;
    usp_status st = usp_event_writer_flush(s->writer, err);
    close_writer(s);
    return st;
}

static void saver_free(void *self)
{
    saver *s = self;
    close_writer(s);
    free(s->output_dir);
    free(s);
}

usp_status usp_summary_saver_new(const usp_summary_saver_options *given, usp_monitor **out,
                                 usp_error *err)
{
    static const usp_monitor_hooks hooks = { .name = "SummarySaver",
                                             .begin = begin,
                                             .first_step = first_step,
                                             .step_begin = step_begin,
                                             .step_end = step_end,
                                             .end = end,
                                             .free = saver_free };
    *out = NULL;
    usp_summary_saver_options options = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_summary_saver_options, output_dir, given, &options, err);
    if (st != USP_OK)
        return st;
    if (!options.summary && !options.graph)
        return usp_fail(err, USP_EINVAL, "SummarySaver needs a summary or a graph");
    usp_value *summary = options.summary;
    if (!summary)
        summary = usp_merge_all_summaries(options.graph);
    st =
        summary ? check_summary(usp_value_type(summary), err) : usp_graph_check(options.graph, err);
    if (st != USP_OK)
        return st;

    saver *s = malloc(sizeof *s);
    if (!s)
        return usp_no_memory(err);
    *s = (saver){ .summary = summary, .writer = options.writer, .borrowed = options.writer };
    s->output_dir = options.output_dir ? strdup(options.output_dir) : NULL;
    if (options.output_dir && !s->output_dir) {
        saver_free(s);
        return usp_no_memory(err);
    }
    return usp_every_n_new(&hooks, s, usp_schedule_of(options.every_n, 1), out, err);
}
