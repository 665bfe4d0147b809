/* ValidationMonitor. It works in post_step, which needs no fetch and so can be made again after a
 * resume: the checkpoint that it evaluates may be the one that holds its state. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "learn/monitor.h"
#include "src/core/error.h"
#include "src/core/sized.h"
#include "src/core/wire.h"

typedef struct validator {
    usp_validation_monitor_options options;
    usp_trainee trainee;
    const usp_monitor *monitor;
    int64_t evaluated; /* the checkpoint's step */
    usp_validation_result result;
    usp_writer state;
    char metric[];
} validator;

static usp_status begin(void *self, const usp_trainee *trainee, int64_t max_steps, usp_error *err)
{
    (void)max_steps;
    if (!trainee->latest_checkpoint || !trainee->evaluate)
        return usp_fail(err, USP_EINVAL, "needs a trainee with latest_checkpoint and evaluate");
    ((validator *)self)->trainee = *trainee;
    return USP_OK;
}

/* Any number beats NaN, which would otherwise stay the best for good. */
static bool improves(const validator *v, double value)
{
    double best = v->result.best_value;
    if (v->result.best_step == USP_NO_STEP || (isnan(best) && !isnan(value)))
        return true;
    return v->options.maximize ? value > best : value < best;
}

static usp_status judge(validator *v, int64_t step, usp_metrics metrics, bool *stop, usp_error *err)
{
    const usp_metric *found = NULL;
    for (size_t i = 0; !found && metrics.items && i < metrics.count; i++)
        if (metrics.items[i].name && strcmp(metrics.items[i].name, v->metric) == 0)
            found = &metrics.items[i];
    if (!found)
        return usp_fail(err, USP_EINVAL, "the evaluation has no metric '%s'", v->metric);
    if (improves(v, found->value)) {
        v->result.best_step = step;
        v->result.best_value = found->value;
    }
    *stop = step - v->result.best_step >= v->options.early_stopping_rounds;
    v->result.early_stopped = *stop;
    return USP_OK;
}

static usp_status post_step(void *self, int64_t step, bool *stop, usp_error *err)
{
    validator *v = self;
    if (!usp_monitor_fires(v->monitor, step)) /* the call that `end` makes */
        return USP_OK;
    int64_t checkpoint = USP_NO_STEP;
    usp_status st = v->trainee.latest_checkpoint(v->trainee.context, &checkpoint, err);
    if (st != USP_OK || checkpoint < 0 || checkpoint == v->evaluated)
        return st;

    usp_metrics metrics = { 0 };
    st = v->trainee.evaluate(v->trainee.context, checkpoint, v->options.data, &metrics, err);
    if (st == USP_OK && v->options.early_stopping)
        st = judge(v, step, metrics, stop, err);
    if (st == USP_OK)
        v->evaluated = checkpoint;
    return st;
}

static usp_status save(void *self, usp_string *state, usp_error *err)
{
    validator *v = self;
    usp_writer *out = &v->state;
    out->buffer.size = 0;
    out->failed = false;
    usp_put_text(out, v->metric);
    usp_put_u8(out, v->options.maximize);
    usp_put_u64(out, (uint64_t)v->evaluated);
    usp_put_u64(out, (uint64_t)v->result.best_step);
    usp_put_raw(out, &v->result.best_value, sizeof(double));
    usp_put_u8(out, v->result.early_stopped);
    *state = (usp_string){ (const char *)out->buffer.data, out->buffer.size };
    return out->failed ? usp_no_memory(err) : USP_OK;
}

static const char *aim(bool maximize)
{
    return maximize ? "highest" : "lowest";
}

static usp_status restore(void *self, usp_string state, uint32_t version, usp_error *err)
{
    (void)version;
    validator *v = self;
    usp_parser in = { .at = (const uint8_t *)state.data, .left = state.size };
    const char *metric = usp_get_text(&in);
    bool maximize = usp_get_u8(&in);
    int64_t evaluated = (int64_t)usp_get_u64(&in);
    usp_validation_result result = { .best_step = (int64_t)usp_get_u64(&in) };
    uint64_t bits = usp_get_u64(&in);
    memcpy(&result.best_value, &bits, sizeof bits);
    result.early_stopped = usp_get_u8(&in);
    if (in.failed || in.left || evaluated < USP_NO_STEP || result.best_step < USP_NO_STEP)
        return usp_fail(err, USP_EDATA, "its saved state is damaged");
    if (result.best_step != USP_NO_STEP &&
        (maximize != v->options.maximize || strcmp(metric, v->metric) != 0))
        return usp_fail(err, USP_EMISMATCH, "the saved best is the %s '%s', not the %s '%s'",
                        aim(maximize), metric, aim(v->options.maximize), v->metric);
    v->evaluated = evaluated;
    v->result = result;
    return USP_OK;
}

static void validator_free(void *self)
{
    usp_buffer_clear(&((validator *)self)->state.buffer);
    free(self);
}

usp_status usp_validation_monitor_new(const usp_validation_monitor_options *given,
                                      usp_monitor **out, usp_error *err)
{
    static const usp_monitor_hooks hooks = { .name = "ValidationMonitor",
                                             .begin = begin,
                                             .post_step = post_step,
                                             .version = 1,
                                             .save = save,
                                             .restore = restore,
                                             .free = validator_free };
    *out = NULL;
    usp_validation_monitor_options options = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_validation_monitor_options, maximize, given, &options, err);
    if (st != USP_OK)
        return st;
    if (!options.data)
        return usp_fail(err, USP_EINVAL, "ValidationMonitor needs data to evaluate on");
    int64_t rounds = options.early_stopping_rounds;
    if (rounds < 0 || (rounds && !options.early_stopping))
        return usp_fail(err, USP_EINVAL,
                        "ValidationMonitor: early_stopping_rounds is %" PRId64 ", %s", rounds,
                        rounds < 0 ? "which is negative" : "but early_stopping is off");
    const char *metric = options.metric ? options.metric : "loss";
    validator *v = calloc(1, sizeof *v + strlen(metric) + 1);
    if (!v)
        return usp_no_memory(err);
    v->options = options;
    v->options.metric = memcpy(v->metric, metric, strlen(metric) + 1);
    v->evaluated = USP_NO_STEP;
    v->result = (usp_validation_result){ .best_step = USP_NO_STEP, .best_value = NAN };
    st = usp_every_n_new(&hooks, v, usp_schedule_of(options.every_n, -1), out, err);
    if (st == USP_OK)
        v->monitor = *out;
    return st;
}

const usp_validation_result *usp_validation_result_of(const usp_monitor *monitor)
{
    if (!monitor || monitor->hooks.free != validator_free)
        return NULL;
    return &((const validator *)monitor->self)->result;
}
