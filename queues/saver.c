/* A saver's life, and what goes into it. */
#include <inttypes.h>
#include <stdlib.h>

#include "queues/saver_private.h"
#include "src/core/error.h"
#include "src/core/sized.h"

_Static_assert(USP_TENSOR_SLACK >= USP_BLOCK_SLACK, "a copied sequence serves as a block");

bool usp_row_facts_new(usp_row_facts *facts, size_t rows)
{
    facts->insertion_index = calloc(rows, USP_ROW_FACTS_SIZE);
    if (!facts->insertion_index)
        return false;
    facts->number = (uint64_t *)(facts->insertion_index + rows);
    facts->prefix = (uint32_t *)(facts->number + rows);
    facts->epoch = (int32_t *)(facts->prefix + rows);
    facts->total_length = facts->epoch + rows;
    return true;
}

usp_run *usp_run_new(const usp_saver *saver, const usp_block *block)
{
    static const uint8_t nothing[USP_BLOCK_SLACK];
    usp_run *run = calloc(1, sizeof *run + saver->options.sequence_count * sizeof *run->arrays);
    if (!run)
        return NULL;
    if (block)
        run->block = *block;
    for (size_t i = 0; i < saver->options.sequence_count; i++)
        run->arrays[i] = block ? block->steps[i] : nothing;
    return run;
}

void usp_run_free(const usp_saver *saver, usp_run *run)
{
    if (!run)
        return;
    if (run->block.release)
        run->block.release(run->block.owner);
    size_t count = saver->options.sequence_count + saver->options.context_count;
    for (size_t i = 0; run->tensors && i < count; i++)
        usp_tensor_free(&run->tensors[i]);
    free(run->tensors);
    free(run->key);
    free(run);
}

static void free_runs(const usp_saver *saver, usp_run *run)
{
    while (run) {
        usp_run *next = run->next;
        usp_run_free(saver, run);
        run = next;
    }
}

void usp_saver_find_vacant(usp_saver *saver)
{
    memset(saver->vacant, 0, (saver->rows / 64 + 1) * sizeof *saver->vacant);
    saver->vacant_count = 0;
    for (size_t row = 0; row < saver->rows; row++) {
        saver->vacant[row / 64] |= (uint64_t)!saver->rest[row].left << row % 64;
        saver->vacant_count += !saver->rest[row].left;
    }
}

static usp_status make_rows(usp_saver *saver, usp_error *err)
{
    size_t states = saver->options.state_count;
    saver->kernels = usp_segments_at(usp_cpu_level());
    saver->idle = usp_run_new(saver, NULL);
    saver->newest = saver->cursor.run = usp_run_new(saver, NULL);
    saver->plan.cursor = saver->cursor;
    saver->rest = calloc(saver->rows, sizeof *saver->rest);
    saver->vacant = calloc(saver->rows / 64 + 1, sizeof *saver->vacant);
    saver->plan.rows = calloc(saver->options.pack ? saver->rows : 1, sizeof *saver->plan.rows);
    saver->saved = calloc(states + 1, sizeof *saver->saved);
    saver->unsaved = calloc(states + 1, sizeof *saver->unsaved);
    if (!saver->idle || !saver->newest || !saver->rest || !saver->vacant || !saver->plan.rows ||
        !saver->saved || !saver->unsaved || !usp_row_facts_new(&saver->facts, saver->rows))
        return usp_no_memory(err);

    usp_saver_find_vacant(saver);
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < states; i++) {
        usp_tensor shape = usp_field_shape(&saver->options.states[i], 1, (int64_t)saver->rows, 0);
        st = usp_tensor_new(shape.dtype, shape.rank, shape.shape, &saver->saved[i], err);
    }
    return st;
}

usp_status usp_saver_new(const usp_saver_options *options, usp_saver **out, usp_error *err)
{
    usp_saver *saver = calloc(1, sizeof *saver);
    *out = NULL;
    if (!saver)
        return usp_no_memory(err);
    pthread_mutex_init(&saver->lock, NULL);
    usp_cond_init(&saver->room);
    usp_cond_init(&saver->ready);
    saver->references = 1;

    usp_saver_options taken = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_saver_options, key_prefix_count, options, &taken, err);
    if (st == USP_OK)
        st = usp_saver_copy_options(saver, &taken, err);
    if (st == USP_OK)
        st = make_rows(saver, err);
    if (st != USP_OK) {
        usp_saver_free(saver);
        return st;
    }
    *out = saver;
    return USP_OK;
}

void usp_saver_unlock_and_unref(usp_saver *saver)
{
    bool last = --saver->references == 0;
    pthread_mutex_unlock(&saver->lock);
    if (!last)
        return;
    usp_saver_drop_options(saver);
    pthread_cond_destroy(&saver->room);
    pthread_cond_destroy(&saver->ready);
    pthread_mutex_destroy(&saver->lock);
    free(saver);
}

/* Batches that are still out keep only the options and the lock alive. */
void usp_saver_free(usp_saver *saver)
{
    if (!saver)
        return;
    usp_saver_cancel(saver, NULL);
    pthread_mutex_lock(&saver->lock);
    free_runs(saver, saver->passed);
    free_runs(saver, saver->cursor.run);
    free_runs(saver, saver->idle);
    while (saver->spare) {
        usp_batch *batch = saver->spare;
        saver->spare = batch->next_spare;
        usp_batch_free(batch);
    }
    for (size_t i = 0; saver->saved && i < saver->options.state_count; i++)
        usp_tensor_free(&saver->saved[i]);
    free(saver->saved);
    free(saver->unsaved);
    free(saver->rest);
    free(saver->vacant);
    free(saver->facts.insertion_index);
    free(saver->plan.rows);
    usp_buffer_clear(&saver->plan.pieces);
    usp_saver_unlock_and_unref(saver);
}

void usp_saver_close(usp_saver *saver)
{
    pthread_mutex_lock(&saver->lock);
    saver->closed = true;
    pthread_cond_broadcast(&saver->room);
    pthread_cond_broadcast(&saver->ready);
    pthread_mutex_unlock(&saver->lock);
}

void usp_saver_cancel(usp_saver *saver, const usp_error *cause)
{
    static const usp_error cancelled = { USP_ECANCELLED, "saver: cancelled" };
    pthread_mutex_lock(&saver->lock);
    if (!saver->cancelled)
        saver->cause = cause && cause->status > USP_END ? *cause : cancelled;
    saver->cancelled = true;
    pthread_mutex_unlock(&saver->lock);
    usp_saver_close(saver);
}

static bool is_full(const usp_saver *saver)
{
    return saver->options.capacity && saver->inserted - saver->claimed >= saver->options.capacity;
}

/* Waits for room and appends the run, if there is one. A close lets in those already waiting. */
static usp_status admit(usp_saver *saver, usp_run *run, int64_t timeout_ms, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    pthread_mutex_lock(&saver->lock);
    usp_status st = saver->closed ? usp_fail(err, USP_ECANCELLED, "saver: closed") : USP_OK;
    saver->blocked_inserts++;
    while (st == USP_OK && run && !saver->closed && is_full(saver))
        if (!usp_cond_wait(&saver->room, &saver->lock, &deadline))
            st = usp_fail(err, USP_ETIMEOUT, "saver: timed out waiting for room");
    saver->blocked_inserts--;
    if (st == USP_OK && saver->cancelled)
        st = usp_fail(err, USP_ECANCELLED, "saver: cancelled");
    if (st == USP_OK && run) {
        run->first_index = saver->inserted;
        saver->inserted += (int64_t)run->block.count;
        saver->has_singles |= run->key != NULL;
        saver->newest = saver->newest->next = run;
    }
    pthread_cond_broadcast(&saver->ready);
    pthread_mutex_unlock(&saver->lock);
    return st;
}

usp_status usp_saver_insert_block(usp_saver *saver, const usp_block *block, int64_t timeout_ms,
                                  usp_error *err)
{
    if (saver->options.context_count)
        return usp_fail(err, USP_EINVAL, "saver: a block has no context, but one is declared");
    if (block->count && (!block->steps || !block->spans))
        return usp_fail(err, USP_EINVAL, "saver: the block's steps or spans are NULL");
    if (block->count && (block->prefixes ? 0 : block->prefix) >= saver->options.key_prefix_count)
        return usp_fail(err, USP_EINVAL, "saver: the block's key prefix is not in key_prefixes");

    usp_run *run = block->count ? usp_run_new(saver, block) : NULL;
    if (block->count && !run)
        return usp_no_memory(err);
    usp_status st = admit(saver, run, timeout_ms, err);
    if (st != USP_OK)
        free(run);
    else if (!run && block->release)
        block->release(block->owner);
    return st;
}

static const usp_tensor *given_tensor(const usp_saver *saver, const usp_sequence *sequence,
                                      size_t i)
{
    size_t count = saver->options.sequence_count;
    return i < count ? &sequence->sequences[i] : &sequence->context[i - count];
}

static usp_status check_sequence(const usp_saver *saver, const usp_sequence *sequence,
                                 int64_t *steps, usp_error *err)
{
    const usp_saver_options *options = &saver->options;
    if (!sequence->key || !sequence->sequences || (options->context_count && !sequence->context))
        return usp_fail(err, USP_EINVAL, "saver: the key, sequences or context are NULL");

    *steps = sequence->sequences[0].rank > 0 ? sequence->sequences[0].shape[0] : -1;
    for (size_t i = 0; i < options->sequence_count + options->context_count; i++) {
        const usp_field *field = &saver->fields[i];
        const usp_tensor *given = given_tensor(saver, sequence, i);
        usp_tensor wanted = usp_field_shape(field, i < options->sequence_count, *steps, 0);
        if (field->from_bytes)
            wanted.dtype = USP_UINT8;
        usp_status st = usp_tensor_check(field->name, given, err);
        if (st != USP_OK)
            return st;
        if (!usp_tensor_alike(given, &wanted))
            return usp_fail(err, USP_EINVAL, "saver: sequence '%s': '%s' is %s, but must be %s",
                            sequence->key, field->name, usp_tensor_text(given).text,
                            usp_tensor_text(&wanted).text);
    }
    if (*steps > INT32_MAX)
        return usp_fail(err, USP_EINVAL, "saver: sequence '%s' has more than %d steps",
                        sequence->key, INT32_MAX);
    if (sequence->padding < 0 || sequence->padding > *steps)
        return usp_fail(err, USP_EINVAL,
                        "saver: sequence '%s': padding %" PRId64 " is not in 0 to %" PRId64,
                        sequence->key, sequence->padding, *steps);
    return USP_OK;
}

static usp_status copy_sequence(const usp_saver *saver, const usp_sequence *sequence, usp_run *run,
                                usp_error *err)
{
    size_t count = saver->options.sequence_count + saver->options.context_count;
    run->key = strdup(sequence->key);
    run->tensors = calloc(count + 1, sizeof *run->tensors);
    if (!run->key || !run->tensors)
        return usp_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        usp_status st = usp_tensor_copy(given_tensor(saver, sequence, i), &run->tensors[i], err);
        if (st != USP_OK)
            return st;
        if (i < saver->options.sequence_count)
            run->arrays[i] = run->tensors[i].data;
    }
    run->block = (usp_block){
        .spans = &run->span, .count = 1, .prefix = USP_OWN_KEY, .epoch = sequence->epoch
    };
    return USP_OK;
}

usp_status usp_saver_insert(usp_saver *saver, const usp_sequence *sequence, int64_t timeout_ms,
                            usp_error *err)
{
    int64_t steps = 0;
    usp_status st = check_sequence(saver, sequence, &steps, err);
    if (st != USP_OK)
        return st;
    if (saver->options.pack)
        steps -= sequence->padding;
    if (!steps)
        return admit(saver, NULL, timeout_ms, err);

    usp_run *run = usp_run_new(saver, NULL);
    if (!run)
        return usp_no_memory(err);
    run->span.length = (uint32_t)steps;
    run->padding = saver->options.pack ? 0 : (int32_t)sequence->padding;
    st = copy_sequence(saver, sequence, run, err);
    if (st == USP_OK)
        st = admit(saver, run, timeout_ms, err);
    if (st != USP_OK)
        usp_run_free(saver, run);
    return st;
}
