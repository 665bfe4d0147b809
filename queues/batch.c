/* A batch: its memory, its keys and its states. */
#include <stdlib.h>

#include "queues/saver_private.h"
#include "src/core/error.h"

enum { MOST_SPARES = 4, LONGEST_NUMBER = 20 };

void usp_batch_free(usp_batch *batch)
{
    if (!batch)
        return;
    for (size_t i = 0; i < usp_field_count(batch->saver); i++)
        usp_tensor_free(&batch->tensors[i]);
    usp_tensor_free(&batch->position);
    usp_tensor_free(&batch->own_keys);
    usp_buffer_clear(&batch->keys.strings);
    usp_buffer_clear(&batch->next_keys.strings);
    free(batch->facts.insertion_index);
    free(batch->segments.length);
    free(batch);
}

static usp_status allocate(usp_batch *batch, usp_error *err)
{
    const usp_saver *saver = batch->saver;
    const int64_t shape[] = { saver->options.batch_size, saver->options.num_unroll };
    batch->segments.length = calloc(saver->rows, 3 * sizeof(int32_t));
    if (!batch->segments.length || !usp_row_facts_new(&batch->facts, saver->rows))
        return usp_no_memory(err);
    batch->segments.sequence = batch->segments.length + saver->rows;
    batch->segments.sequence_count = batch->segments.sequence + saver->rows;
    usp_status st =
        saver->options.pack ? usp_tensor_new(USP_INT32, 2, shape, &batch->position, err) : USP_OK;
    for (size_t i = 0; st == USP_OK && i < usp_field_count(saver); i++) {
        int lead = i < saver->options.sequence_count ? 2 : 1;
        usp_tensor whole = usp_field_shape(&saver->fields[i], lead, shape[0], shape[1]);
        st = usp_tensor_new(whole.dtype, whole.rank, whole.shape, &batch->tensors[i], err);
    }
    return st;
}

/* After a failure `out` may be half built, for the caller to free. */
usp_status usp_batch_get(usp_saver *saver, usp_batch **out, usp_error *err)
{
    usp_batch *batch = *out = saver->spare;
    if (batch) {
        saver->spare = batch->next_spare;
        saver->spare_count--;
        batch->keys.ready = batch->next_keys.ready = false;
        return USP_OK;
    }
    batch = *out = calloc(1, sizeof *batch + usp_field_count(saver) * sizeof *batch->tensors);
    if (!batch)
        return usp_no_memory(err);
    batch->saver = saver;
    return allocate(batch, err);
}

void usp_batch_release(usp_batch *batch)
{
    if (!batch)
        return;
    usp_saver *saver = batch->saver;
    pthread_mutex_lock(&saver->lock);
    if (saver->cancelled || saver->spare_count == MOST_SPARES) {
        usp_batch_free(batch);
    } else {
        batch->next_spare = saver->spare;
        saver->spare = batch;
        saver->spare_count++;
    }
    usp_saver_unlock_and_unref(saver);
}

int64_t usp_batch_step(const usp_batch *batch)
{
    return batch->step;
}

int64_t usp_batch_size(const usp_batch *batch)
{
    return batch->saver->options.batch_size;
}

int64_t usp_batch_num_unroll(const usp_batch *batch)
{
    return batch->saver->options.num_unroll;
}

const int32_t *usp_batch_length(const usp_batch *batch)
{
    return batch->segments.length;
}

const int64_t *usp_batch_insertion_index(const usp_batch *batch)
{
    return batch->facts.insertion_index;
}

const int32_t *usp_batch_epoch(const usp_batch *batch)
{
    return batch->facts.epoch;
}

const int32_t *usp_batch_total_length(const usp_batch *batch)
{
    return batch->saver->options.pack ? NULL : batch->facts.total_length;
}

const int32_t *usp_batch_sequence(const usp_batch *batch)
{
    return batch->saver->options.pack ? NULL : batch->segments.sequence;
}

const int32_t *usp_batch_sequence_count(const usp_batch *batch)
{
    return batch->saver->options.pack ? NULL : batch->segments.sequence_count;
}

const int32_t *usp_batch_position(const usp_batch *batch)
{
    return batch->position.data;
}

static char *put_number(char *at, uint64_t value, int width)
{
    char digits[LONGEST_NUMBER];
    int count = 0;
    for (; value || count < width; value /= 10)
        digits[count++] = (char)('0' + value % 10);
    while (count)
        *at++ = digits[--count];
    return at;
}

static usp_string key_stem(const usp_batch *batch, size_t row)
{
    if (batch->facts.insertion_index[row] < 0)
        return (usp_string){ "", 0 };
    uint32_t prefix = batch->facts.prefix[row];
    return prefix == USP_OWN_KEY ? ((const usp_string *)batch->own_keys.data)[row]
                                 : ((const usp_string *)batch->saver->prefixes.data)[prefix];
}

static char *put_key(char *at, const usp_batch *batch, size_t row, bool next)
{
    const usp_row_facts *facts = &batch->facts;
    if (facts->insertion_index[row] < 0)
        return at;
    if (!batch->saver->options.pack) {
        int32_t segment = batch->segments.sequence[row] + next;
        if (segment == batch->segments.sequence_count[row]) {
            at = stpcpy(at, "STOP");
        } else {
            at = stpcpy(put_number(at, (uint64_t)segment, 5), "_of_");
            at = put_number(at, (uint64_t)batch->segments.sequence_count[row], 5);
        }
        *at++ = ':';
    }
    at = stpcpy(at, key_stem(batch, row).data);
    return facts->prefix[row] == USP_OWN_KEY ? at : put_number(at, facts->number[row], 1);
}

static bool format_keys(const usp_batch *batch, usp_buffer *strings, bool next)
{
    size_t rows = batch->saver->rows, size = 0;
    for (size_t row = 0; row < rows; row++)
        size += sizeof(usp_string) + key_stem(batch, row).size + (size_t)3 * LONGEST_NUMBER;
    if (!usp_buffer_reserve(strings, size))
        return false;

    usp_string *keys = (usp_string *)strings->data;
    char *at = (char *)(keys + rows);
    for (size_t row = 0; row < rows; row++) {
        char *end = put_key(at, batch, row, next);
        keys[row] = (usp_string){ at, (size_t)(end - at) };
        *end = '\0';
        at = end + 1;
    }
    return true;
}

static usp_status get_keys(usp_batch *batch, bool next, const usp_string **keys, usp_error *err)
{
    struct usp_key_list *list = next ? &batch->next_keys : &batch->keys;
    pthread_mutex_lock(&batch->saver->lock);
    list->ready = list->ready || format_keys(batch, &list->strings, next);
    *keys = list->ready ? (const usp_string *)list->strings.data : NULL;
    pthread_mutex_unlock(&batch->saver->lock);
    return *keys ? USP_OK : usp_no_memory(err);
}

usp_status usp_batch_key(usp_batch *batch, const usp_string **keys, usp_error *err)
{
    return get_keys(batch, false, keys, err);
}

usp_status usp_batch_next_key(usp_batch *batch, const usp_string **keys, usp_error *err)
{
    *keys = NULL;
    if (batch->saver->options.pack)
        return usp_fail(err, USP_EINVAL, "a packed batch has no next_key");
    return get_keys(batch, true, keys, err);
}

static const usp_tensor *find(const usp_batch *batch, const usp_field *fields, size_t count,
                              const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(fields[i].name, name) == 0)
            return &batch->tensors[&fields[i] - batch->saver->fields];
    return NULL;
}

const usp_tensor *usp_batch_sequences(const usp_batch *batch, const char *name)
{
    const usp_saver_options *options = &batch->saver->options;
    return find(batch, options->sequences, options->sequence_count, name);
}

const usp_tensor *usp_batch_context(const usp_batch *batch, const char *name)
{
    const usp_saver_options *options = &batch->saver->options;
    return find(batch, options->context, options->context_count, name);
}

const usp_tensor *usp_batch_state(const usp_batch *batch, const char *name)
{
    const usp_saver_options *options = &batch->saver->options;
    return find(batch, options->states, options->state_count, name);
}

usp_status usp_batch_save_state(usp_batch *batch, const char *name, const usp_tensor *value,
                                usp_error *err)
{
    usp_saver *saver = batch->saver;
    const usp_tensor *state = usp_batch_state(batch, name);
    if (!state)
        return usp_fail(err, USP_EINVAL, "no state '%s' is declared", name ? name : "");
    usp_status st = usp_tensor_check(name, value, err);
    if (st != USP_OK)
        return st;
    if (!usp_tensor_alike(value, state))
        return usp_fail(err, USP_EINVAL, "state '%s' is %s, so %s cannot be saved to it", name,
                        usp_tensor_text(state).text, usp_tensor_text(value).text);

    size_t index =
        (size_t)(state - batch->tensors) - (size_t)(saver->options.states - saver->fields);
    pthread_mutex_lock(&saver->lock);
    if (saver->cancelled) {
        st = usp_fail(err, USP_ECANCELLED, "cannot save state '%s': its stream has stopped", name);
    } else if (batch->step + 1 != saver->steps) {
        st = usp_fail(err, USP_ESTATE, "cannot save state '%s': a later batch was taken", name);
    } else {
        if (value->data)
            memcpy(saver->saved[index].data, value->data, usp_tensor_bytes(value));
        st = usp_tensor_own_strings(&saver->saved[index], err);
        saver->unsaved[index] = st != USP_OK;
    }
    pthread_mutex_unlock(&saver->lock);
    return st;
}
