#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/front_end.h"
#include "pipeline/resume.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/tensor.h"

struct usp_pipeline {
    usp_recipe recipe;
    usp_corpus *corpus;
    bool begun; /* a batch was asked for, or a checkpoint restored */
    usp_progress progress;

    pthread_mutex_t lock; /* keeps a cancel away from a stream that is being replaced */
    usp_stream stream;
    atomic_bool cancelled;
};

usp_status usp_pipeline_open_blocks(const char *const *paths, size_t path_count,
                                    const usp_options *options, uint64_t block_size,
                                    usp_pipeline **out, usp_error *err)
{
    usp_pipeline *pipeline = calloc(1, sizeof *pipeline);
    *out = NULL;
    if (!pipeline)
        return usp_no_memory(err);
    pthread_mutex_init(&pipeline->lock, NULL);
    usp_status st = usp_recipe_make(&pipeline->recipe, options, block_size, err);
    if (st == USP_OK)
        st = usp_corpus_open(&pipeline->recipe, paths, path_count, &pipeline->corpus, err);
    if (st == USP_OK)
        st = usp_stream_open(pipeline->corpus, NULL, 0, &pipeline->stream, err);
    if (st == USP_OK)
        *out = pipeline;
    else
        usp_pipeline_free(pipeline);
    return st;
}

usp_status usp_pipeline_open(const char *const *paths, size_t path_count,
                             const usp_options *options, usp_pipeline **out, usp_error *err)
{
    return usp_pipeline_open_blocks(paths, path_count, options, USP_BLOCK_SIZE, out, err);
}

void usp_pipeline_free(usp_pipeline *pipeline)
{
    if (!pipeline)
        return;
    usp_stream_close(&pipeline->stream);
    usp_corpus_free(pipeline->corpus);
    usp_recipe_clear(&pipeline->recipe);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}

/* The saver is left alone, so that the batch in hand can still save its states. */
void usp_pipeline_cancel(usp_pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    pipeline->cancelled = true;
    usp_stream_cancel(&pipeline->stream);
    pthread_mutex_unlock(&pipeline->lock);
}

static void replace_stream(usp_pipeline *pipeline, usp_stream fresh)
{
    pthread_mutex_lock(&pipeline->lock);
    usp_stream old = pipeline->stream;
    pipeline->stream = fresh;
    if (pipeline->cancelled)
        usp_stream_cancel(&pipeline->stream);
    pthread_mutex_unlock(&pipeline->lock);
    usp_stream_close(&old);
}

const usp_saver_options *usp_pipeline_layout(const usp_pipeline *pipeline)
{
    return usp_saver_get_options(pipeline->stream.saver);
}

usp_status usp_pipeline_add_state(usp_pipeline *pipeline, const char *name,
                                  const usp_tensor *initial, usp_error *err)
{
    if (pipeline->begun)
        return usp_fail(err, USP_ESTATE, "states must be added before the first batch or restore");
    usp_status st = usp_tensor_check(name ? name : "state", initial, err);
    if (st != USP_OK)
        return st;

    const usp_saver_options *layout = usp_pipeline_layout(pipeline);
    size_t count = layout->state_count;
    usp_field *states = calloc(count + 1, sizeof *states);
    if (!states)
        return usp_no_memory(err);
    memcpy(states, layout->states, count * sizeof *states);
    states[count] = (usp_field){
        .name = name, .dtype = initial->dtype, .rank = initial->rank, .fill = initial->data
    };
    memcpy(states[count].shape, initial->shape, sizeof initial->shape);
    usp_stream fresh;
    st = usp_stream_open(pipeline->corpus, states, count + 1, &fresh, err);
    free(states);
    if (st == USP_OK)
        replace_stream(pipeline, fresh);
    return st;
}

usp_status usp_pipeline_next(usp_pipeline *pipeline, int64_t timeout_ms, usp_batch **out,
                             usp_error *err)
{
    pipeline->begun = true;
    *out = NULL;
    usp_status st = pipeline->cancelled ? USP_ECANCELLED
                                        : usp_stream_next(&pipeline->stream, timeout_ms, out, err);
    if (st != USP_OK && pipeline->cancelled)
        return usp_fail(err, USP_ECANCELLED, "the pipeline was cancelled");
    return st;
}

const usp_progress *usp_pipeline_progress(usp_pipeline *pipeline)
{
    pipeline->progress = usp_stream_progress(&pipeline->stream);
    return &pipeline->progress;
}

const usp_options *usp_pipeline_get_options(const usp_pipeline *pipeline)
{
    return &pipeline->recipe.options;
}

void usp_pipeline_limit_ids(usp_pipeline *pipeline, int32_t largest)
{
    pipeline->recipe.largest_id = largest;
}

const usp_vocab *usp_pipeline_vocab(const usp_pipeline *pipeline)
{
    return pipeline->recipe.vocab;
}

usp_status usp_pipeline_check_resumable(const usp_pipeline *pipeline, usp_error *err)
{
    if (!pipeline->corpus->pipe)
        return USP_OK;
    return usp_fail(err, USP_EINVAL, "%s: a pipe can be read only once, so it allows no --state",
                    pipeline->corpus->pipe);
}

usp_status usp_pipeline_capture(usp_pipeline *pipeline, const usp_saved_outputs *outputs,
                                usp_bytes *out, usp_error *err)
{
    *out = (usp_bytes){ 0 };
    usp_status st = usp_pipeline_check_resumable(pipeline, err);
    return st == USP_OK ? usp_capture(&pipeline->stream, outputs, out, err) : st;
}

usp_status usp_pipeline_checkpoint(usp_pipeline *pipeline, usp_bytes *out, usp_error *err)
{
    return usp_pipeline_capture(pipeline, NULL, out, err);
}

usp_status usp_pipeline_save(usp_pipeline *pipeline, const char *path, usp_error *err)
{
    usp_bytes bytes;
    usp_status st = usp_pipeline_checkpoint(pipeline, &bytes, err);
    if (st == USP_OK)
        st = usp_file_replace(path, bytes.data, bytes.size, err);
    usp_bytes_free(&bytes);
    return st;
}

static void warn_of_growth(const usp_corpus *corpus)
{
    enum { MOST_NAMED = 10 };
    size_t grown = 0;
    for (const usp_input *input = corpus->inputs; input < corpus->inputs + corpus->count; input++)
        if (input->size_now > input->size && ++grown <= MOST_NAMED)
            usp_warn(corpus->recipe,
                     "%s: the file has grown from %" PRId64 " to %" PRId64
                     " bytes since the job started; the new part is not read",
                     input->path, input->size, input->size_now);
    if (grown > MOST_NAMED)
        usp_warn(corpus->recipe, "%zu more files have grown", grown - MOST_NAMED);
}

/* Builds the new stream beside the old one, which a failure leaves alone. */
static usp_status resume(usp_pipeline *pipeline, const usp_checkpoint *checkpoint, const char *name,
                         usp_error *err)
{
    const usp_saver_options *layout = usp_pipeline_layout(pipeline);
    usp_corpus *pinned = NULL;
    usp_stream fresh = { 0 };
    usp_status st = usp_resume_check(checkpoint, name, pipeline->corpus, &pinned, err);
    if (st == USP_OK)
        st = usp_stream_open(pinned ? pinned : pipeline->corpus, layout->states,
                             layout->state_count, &fresh, err);
    if (st == USP_OK)
        st = usp_resume_fill(checkpoint, name, &fresh, err);
    if (st != USP_OK) {
        usp_stream_close(&fresh);
        usp_corpus_free(pinned);
        return st;
    }
    replace_stream(pipeline, fresh);
    pipeline->begun = true;
    if (pinned) {
        usp_corpus_free(pipeline->corpus);
        pipeline->corpus = pinned;
        warn_of_growth(pinned);
    }
    return USP_OK;
}

/* From the file `path`, or from memory if that is NULL. */
static usp_status restore(usp_pipeline *pipeline, const char *path, const void *data, size_t size,
                          usp_error *err)
{
    usp_checkpoint *checkpoint = NULL;
    usp_status st = usp_pipeline_check_resumable(pipeline, err);
    if (st == USP_OK)
        st = path ? usp_checkpoint_load(path, &checkpoint, err)
                  : usp_checkpoint_decode("data", data, size, &checkpoint, err);
    if (st == USP_OK)
        st = resume(pipeline, checkpoint, path ? path : "data", err);
    usp_checkpoint_free(checkpoint);
    return st;
}

usp_status usp_pipeline_resume(usp_pipeline *pipeline, const usp_checkpoint *checkpoint,
                               const char *name, usp_error *err)
{
    usp_status st = usp_pipeline_check_resumable(pipeline, err);
    return st == USP_OK ? resume(pipeline, checkpoint, name, err) : st;
}

usp_status usp_pipeline_restore(usp_pipeline *pipeline, const void *data, size_t size,
                                usp_error *err)
{
    return restore(pipeline, NULL, data, size, err);
}

usp_status usp_pipeline_load(usp_pipeline *pipeline, const char *path, usp_error *err)
{
    return restore(pipeline, path, NULL, 0, err);
}
