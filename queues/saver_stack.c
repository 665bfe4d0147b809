#include "queues/saver_stack.h"

#include "queues/saver_private.h"
#include "src/core/error.h"

usp_status usp_saver_new_part(const usp_saver *whole, size_t rows, usp_saver **out, usp_error *err)
{
    usp_saver_options options = whole->options;
    options.batch_size = (int64_t)rows;
    options.state_count = options.key_prefix_count = 0;
    usp_status st = usp_saver_new(&options, out, err);
    if (st != USP_OK)
        return st;
    /* Its blocks name the whole's prefixes, and it formats no key. */
    usp_saver *part = *out;
    part->options.key_prefix_count = whole->options.key_prefix_count;

    /* With the one batch that it needs at hand, it cannot fail after other parts have moved on. */
    usp_batch *spare;
    st = usp_batch_get(part, &spare, err);
    part->spare = spare;
    part->spare_count = spare != NULL;
    return st;
}

usp_status usp_saver_ready(usp_saver *saver, usp_error *err)
{
    pthread_mutex_lock(&saver->lock);
    usp_status st = usp_saver_wait_for_input(saver, 0, err);
    pthread_mutex_unlock(&saver->lock);
    return st;
}

usp_status usp_saver_check_states(usp_saver *saver, usp_error *err)
{
    pthread_mutex_lock(&saver->lock);
    usp_status st = usp_saver_check_saved(saver, err);
    pthread_mutex_unlock(&saver->lock);
    return st;
}

static void copy_tensor(usp_tensor *to, const usp_tensor *part, size_t index)
{
    size_t size = usp_tensor_bytes(part);
    memcpy((uint8_t *)to->data + index * size, part->data, size);
}

static void copy_part(usp_batch *to, const usp_batch *part, size_t index, int64_t first,
                      int64_t stride)
{
    const usp_saver *saver = part->saver;
    for (size_t i = 0; i < saver->options.sequence_count; i++)
        copy_tensor(&to->tensors[i], &part->tensors[i], index);
    if (saver->options.pack)
        copy_tensor(&to->position, &part->position, index);
    for (size_t i = 0, row = index * saver->rows; i < saver->rows; i++, row++) {
        int64_t k = part->facts.insertion_index[i];
        to->facts.insertion_index[row] = k < 0 ? k : k * stride + first + (int64_t)index;
        to->facts.number[row] = part->facts.number[i];
        to->facts.prefix[row] = part->facts.prefix[i];
        to->facts.epoch[row] = part->facts.epoch[i];
        to->facts.total_length[row] = part->facts.total_length[i];
        to->segments.length[row] = part->segments.length[i];
        to->segments.sequence[row] = part->segments.sequence[i];
        to->segments.sequence_count[row] = part->segments.sequence_count[i];
    }
}

/* Before the parts move on, a row with steps left is one whose sequence continues. */
static usp_status fill_states(const usp_saver *whole, usp_saver *const *parts, usp_batch *batch,
                              usp_error *err)
{
    const size_t each = parts[0]->rows;
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < whole->options.state_count; i++) {
        size_t field = whole->options.sequence_count + i,
               size = usp_tensor_bytes(&whole->fills[field]);
        for (size_t row = 0; row < whole->rows; row++) {
            const void *from = parts[row / each]->rest[row % each].left
                                   ? (const uint8_t *)whole->saved[i].data + row * size
                                   : whole->fills[field].data;
            memcpy((uint8_t *)batch->tensors[field].data + row * size, from, size);
        }
        st = usp_tensor_own_strings(&batch->tensors[field], err);
    }
    return st;
}

usp_status usp_saver_stack(usp_saver *whole, usp_saver *const *parts, size_t count, int64_t first,
                           int64_t stride, usp_batch **out, usp_error *err)
{
    usp_batch *batch = NULL;
    pthread_mutex_lock(&whole->lock);
    usp_status st = usp_batch_get(whole, &batch, err);
    if (st == USP_OK)
        st = fill_states(whole, parts, batch, err);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        usp_batch *piece;
        pthread_mutex_lock(&parts[i]->lock);
        st = usp_saver_make_batch(parts[i], &piece, err);
        pthread_mutex_unlock(&parts[i]->lock);
        if (st == USP_OK)
            copy_part(batch, piece, i, first, stride);
        usp_batch_release(piece);
    }
    if (st == USP_OK)
        usp_saver_hand_out(whole, batch);
    else
        usp_batch_free(batch);
    pthread_mutex_unlock(&whole->lock);
    *out = st == USP_OK ? batch : NULL;
    return st;
}
