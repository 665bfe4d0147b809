/* A checkpoint from its stored form. Nonsense fails the parser; the functions return false only
 * when out of memory. */
#include <stdlib.h>

#include "pipeline/checkpoint.h"
#include "pipeline/shards.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/tensor.h"

/* Far above any real count, and low enough that sums and offsets cannot overflow. */
#define LARGEST (UINT64_C(1) << 61)

static int64_t get_count(usp_parser *in)
{
    return (int64_t)usp_get_at_most(in, LARGEST);
}

/* Room for `count` items that take at least 8 stored bytes each. */
static void *get_array(usp_parser *in, size_t *count, size_t item_size)
{
    in->failed |= *count > in->left / 8;
    *count = in->failed ? 0 : *count;
    return calloc(*count + 1, item_size);
}

static void get_options(usp_parser *in, usp_options *options)
{
    usp_options_init(options, sizeof *options);
    for (const char *name; (name = usp_get_text(in))[0];) {
        const char *value = usp_get_text(in);
        in->failed |= usp_options_set(options, name, value, NULL) != USP_OK;
    }
    if (options->rank == USP_RANK_AUTO || usp_shards_settle(options, NULL) != USP_OK) {
        in->failed = true;
        usp_options_init(options, sizeof *options);
    }
}

static bool get_files(usp_parser *in, usp_checkpoint *to)
{
    to->file_count = (size_t)get_count(in);
    in->failed |= !to->file_count;
    to->files = get_array(in, &to->file_count, sizeof *to->files);
    for (size_t i = 0; to->files && i < to->file_count; i++) {
        usp_saved_file *file = &to->files[i];
        file->shown.name = usp_get_text(in);
        file->shown.size = get_count(in);
        file->shown.open = usp_get_u8(in);
        file->head = file->shown.open ? usp_get_u64(in) : 0;
        in->failed |= (uint64_t)(to->progress.bytes_total + file->shown.size) > LARGEST;
        to->progress.bytes_total += in->failed ? 0 : file->shown.size;
    }
    return to->files != NULL;
}

static size_t get_file(usp_parser *in, const usp_checkpoint *to)
{
    return (size_t)usp_get_at_most(in, to->file_count - 1);
}

static uint64_t size_of(const usp_checkpoint *to, size_t file)
{
    return (uint64_t)to->files[file].shown.size;
}

static void get_order(usp_parser *in, usp_order *order)
{
    order->epoch = usp_get_at_most(in, LARGEST);
    order->plain_blocks = usp_get_at_most(in, LARGEST);
    order->lane_blocks = usp_get_at_most(in, LARGEST);
    order->lane_files = usp_get_at_most(in, LARGEST);
    order->turn = usp_get_at_most(in, USP_LANES - 1);
}

static bool get_lane(usp_parser *in, const usp_checkpoint *to, usp_place *start, int index)
{
    struct usp_order_lane *turn = &start->order.lanes[index];
    usp_lane_place *lane = &start->lanes[index];
    turn->open = usp_get_u8(in);
    if (!turn->open)
        return true;
    turn->file = get_file(in, to);
    turn->block = usp_get_at_most(in, LARGEST / USP_BLOCK_SIZE);
    lane->cursor.offset = usp_get_at_most(in, LARGEST);
    lane->cursor.header_left = usp_get_u64(in);
    lane->cursor.mode = (usp_cursor_mode)usp_get_at_most(in, USP_IN_TEXT_LINE);
    lane->consumed = usp_get_at_most(in, size_of(to, turn->file));
    lane->lines = usp_get_at_most(in, LARGEST);
    bool ok = usp_point_read(in, &lane->point, NULL) == USP_OK;
    in->failed |= usp_point_offset(lane->point) > lane->cursor.offset - (lane->cursor.offset > 0);
    return ok;
}

static bool get_position(usp_parser *in, const usp_checkpoint *to, usp_position *position)
{
    get_order(in, &position->start.order);
    for (int i = 0; i < USP_LANES; i++)
        if (!get_lane(in, to, &position->start, i))
            return false;
    position->start.bytes_read = get_count(in);
    get_order(in, &position->end);
    position->used = usp_get_at_most(in, LARGEST);
    position->hash = usp_get_u64(in);
    position->file = get_file(in, to);
    position->offset = usp_get_at_most(in, size_of(to, position->file));
    return true;
}

/* The counts of all shards together must not overflow either. */
static int64_t get_share(usp_parser *in, const usp_checkpoint *to)
{
    return (int64_t)usp_get_at_most(in, LARGEST / (uint64_t)to->options.shards);
}

static bool get_shard(usp_parser *in, const usp_checkpoint *to, usp_saved_shard *shard)
{
    shard->sample_count =
        (size_t)usp_get_at_most(in, sizeof shard->samples / sizeof *shard->samples);
    for (usp_sample *sample = shard->samples; sample < shard->samples + shard->sample_count;
         sample++) {
        sample->file = get_file(in, to);
        sample->end = usp_get_at_most(in, size_of(to, sample->file));
        sample->hash = usp_get_u64(in);
    }
    shard->progress.sequences = get_share(in, to);
    shard->progress.tokens = get_share(in, to);
    shard->progress.skipped = shard->position.skipped = get_share(in, to);
    shard->progress.replaced = shard->position.replaced = get_share(in, to);
    shard->progress.bytes_read = get_share(in, to);
    shard->drained = usp_get_u8(in);
    bool ok = get_position(in, to, &shard->position);
    shard->progress.epoch = (int64_t)shard->position.start.order.epoch;
    return ok;
}

static bool get_shards(usp_parser *in, usp_checkpoint *to)
{
    usp_progress_sum sum = { .total.steps = get_count(in) };
    to->ended = usp_get_u8(in);
    size_t count = usp_rank_shards(&to->options);
    to->shards = get_array(in, &count, sizeof *to->shards);
    bool ok = to->shards != NULL;
    while (ok && to->shard_count < count) {
        usp_saved_shard *shard = &to->shards[to->shard_count++];
        ok = get_shard(in, to, shard);
        usp_progress_add(&sum, &shard->progress, shard->drained);
    }
    to->progress = usp_progress_end(&sum, to->progress.bytes_total, to->options.shards);
    return ok;
}

static void get_row(usp_parser *in, const usp_checkpoint *to, size_t index)
{
    usp_saved_row *row = &to->rows[index];
    usp_checkpoint_row *shown = &row->shown;
    size_t shard = index / usp_shard_rows(&to->options);
    int64_t shards = to->options.shards;
    shown->insertion_index =
        (int64_t)usp_get_at_most(in, (uint64_t)(to->shards[shard].progress.sequences * shards)) - 1;
    if (shown->insertion_index < 0)
        return;
    in->failed |=
        (size_t)(shown->insertion_index % shards) != usp_rank_first_shard(&to->options) + shard;
    shown->file = get_file(in, to);
    shown->line = get_count(in) - 1;
    shown->offset = (int64_t)usp_get_at_most(in, size_of(to, shown->file)) - 1;
    shown->epoch = (int32_t)usp_get_at_most(in, INT32_MAX);
    shown->total_length = (int32_t)usp_get_at_most(in, INT32_MAX);
    shown->done = (int32_t)usp_get_at_most(in, INT32_MAX);
    in->failed |= shown->done >= shown->total_length || (shown->line < 0 && shown->offset < 0) ||
                  (!to->options.pack && shown->done % to->options.unroll);
    if (shown->offset >= 0)
        row->hash = usp_get_u64(in);
    else if (!in->failed)
        row->steps = usp_get_raw(in, usp_saved_row_size(row, &to->options));
}

static bool get_state(usp_parser *in, int64_t rows, usp_saved_state *state)
{
    int64_t shape[USP_MAX_RANK];
    size_t bytes = 0;
    state->name = usp_get_text(in);
    usp_dtype dtype = (usp_dtype)usp_get_at_most(in, USP_STRING);
    int rank = (int)usp_get_at_most(in, USP_MAX_RANK);
    for (int i = 0; i < rank; i++)
        shape[i] = get_count(in);
    in->failed |= !rank || shape[0] != rows ||
                  usp_shape_check("", dtype, rank, shape, &bytes, NULL) != USP_OK ||
                  bytes / 2 > in->left;
    if (in->failed)
        return true;

    usp_tensor *value = &state->value;
    if (usp_tensor_new(dtype, rank, shape, value, NULL) != USP_OK)
        return false;
    const uint8_t *data = dtype == USP_STRING ? NULL : usp_get_raw(in, bytes);
    if (data)
        memcpy(value->data, data, bytes);
    for (size_t i = 0; dtype == USP_STRING && i < usp_tensor_count(value); i++) {
        usp_string *item = (usp_string *)value->data + i;
        item->data = (const char *)usp_get_blob(in, &item->size);
    }
    return usp_tensor_own_strings(value, NULL) == USP_OK;
}

static void get_outputs(usp_parser *in, usp_saved_outputs *to)
{
    to->format = usp_get_text(in);
    to->count = (size_t)usp_get_at_most(in, USP_MAX_OUTPUTS);
    in->failed |= !to->count;
    for (size_t i = 0; i < to->count; i++) {
        const char *name = usp_get_text(in);
        to->marks[i] = usp_sink_mark_get(in);
        to->shown[i] = (usp_checkpoint_output){ name, (int64_t)to->marks[i].size, to->format };
    }
}

static bool get_all(usp_parser *in, usp_checkpoint *to)
{
    get_options(in, &to->options);
    to->block_size = usp_get_u64(in);
    to->vocab_digest = usp_get_u64(in);
    to->probe.data = (const char *)usp_get_blob(in, &to->probe.size);
    if (!get_files(in, to) || !get_shards(in, to))
        return false;

    size_t rows = usp_rank_rows(&to->options);
    to->rows = get_array(in, &rows, sizeof *to->rows);
    for (size_t i = 0; to->rows && i < rows; i++)
        get_row(in, to, i);
    to->state_count = (size_t)get_count(in);
    to->states = get_array(in, &to->state_count, sizeof *to->states);
    bool ok = to->rows && to->states;
    for (size_t i = 0; ok && i < to->state_count; i++)
        ok = get_state(in, (int64_t)rows, &to->states[i]);
    if (ok && in->left)
        get_outputs(in, &to->outputs);
    return ok;
}

/* From the file `path`, or from memory if that is NULL. */
static usp_status parse(const char *path, const char *name, const void *data, size_t size,
                        usp_checkpoint **out, usp_error *err)
{
    usp_checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    *out = NULL;
    if (!checkpoint)
        return usp_no_memory(err);
    usp_buffer *body = &checkpoint->body;
    usp_status st =
        path
            ? usp_unseal_file(&usp_checkpoint_format, path, body, &checkpoint->version, err)
            : usp_unseal(&usp_checkpoint_format, name, data, size, body, &checkpoint->version, err);
    usp_parser in = { .at = body->data, .left = body->size };
    if (st == USP_OK && !get_all(&in, checkpoint))
        st = usp_no_memory(err);
    if (st == USP_OK && (in.failed || in.left))
        st = usp_fail(err, USP_EDATA, "%s: damaged checkpoint: its content makes no sense", name);
    if (st == USP_OK)
        *out = checkpoint;
    else
        usp_checkpoint_free(checkpoint);
    return st;
}

usp_status usp_checkpoint_decode(const char *name, const void *data, size_t size,
                                 usp_checkpoint **out, usp_error *err)
{
    return parse(NULL, name, data, size, out, err);
}

usp_status usp_checkpoint_load(const char *path, usp_checkpoint **out, usp_error *err)
{
    return parse(path, path, NULL, 0, out, err);
}
