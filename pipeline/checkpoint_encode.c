/* A checkpoint to its stored form. */
#include "pipeline/checkpoint.h"
#include "pipeline/shards.h"
#include "src/core/tensor.h"

static bool is_stored(const usp_option_info *option)
{
    return option->shapes_stream || strcmp(option->name, "epochs") == 0 ||
           strcmp(option->name, "rank") == 0 || strcmp(option->name, "world") == 0;
}

/* By name, so that a later release can add options and read this with their defaults. */
static void put_options(usp_writer *out, const usp_options *options)
{
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        char value[512];
        usp_options_get(options, option->name, value, sizeof value);
        if (is_stored(option)) {
            usp_put_text(out, option->name);
            usp_put_text(out, value);
        }
    }
    usp_put_text(out, "");
}

static void put_order(usp_writer *out, const usp_order *order)
{
    usp_put_u64(out, order->epoch);
    usp_put_u64(out, order->plain_blocks);
    usp_put_u64(out, order->lane_blocks);
    usp_put_u64(out, order->lane_files);
    usp_put_u64(out, order->turn);
}

static void put_position(usp_writer *out, const usp_position *position)
{
    const usp_place *start = &position->start;
    put_order(out, &start->order);
    for (int i = 0; i < USP_LANES; i++) {
        const usp_lane_place *lane = &start->lanes[i];
        usp_put_u8(out, start->order.lanes[i].open);
        if (!start->order.lanes[i].open)
            continue;
        usp_put_u64(out, start->order.lanes[i].file);
        usp_put_u64(out, start->order.lanes[i].block);
        usp_put_u64(out, lane->cursor.offset);
        usp_put_u64(out, lane->cursor.header_left);
        usp_put_u64(out, lane->cursor.mode);
        usp_put_u64(out, lane->consumed);
        usp_put_u64(out, lane->lines);
        usp_point_write(lane->point, out);
    }
    usp_put_u64(out, (uint64_t)start->bytes_read);
    put_order(out, &position->end);
    usp_put_u64(out, position->used);
    usp_put_u64(out, position->hash);
    usp_put_u64(out, position->file);
    usp_put_u64(out, position->offset);
}

static void put_shard(usp_writer *out, const usp_saved_shard *shard)
{
    usp_put_u64(out, shard->sample_count);
    for (size_t i = 0; i < shard->sample_count; i++) {
        usp_put_u64(out, shard->samples[i].file);
        usp_put_u64(out, shard->samples[i].end);
        usp_put_u64(out, shard->samples[i].hash);
    }
    usp_put_u64(out, (uint64_t)shard->progress.sequences);
    usp_put_u64(out, (uint64_t)shard->progress.tokens);
    usp_put_u64(out, (uint64_t)shard->position.skipped);
    usp_put_u64(out, (uint64_t)shard->position.replaced);
    usp_put_u64(out, (uint64_t)shard->progress.bytes_read);
    usp_put_u8(out, shard->drained);
    put_position(out, &shard->position);
}

static void put_row(usp_writer *out, const usp_saved_row *row, const usp_options *options)
{
    const usp_checkpoint_row *shown = &row->shown;
    usp_put_u64(out, (uint64_t)(shown->insertion_index + 1));
    if (shown->insertion_index < 0)
        return;
    usp_put_u64(out, shown->file);
    usp_put_u64(out, (uint64_t)(shown->line + 1));
    usp_put_u64(out, (uint64_t)(shown->offset + 1));
    usp_put_u64(out, (uint64_t)shown->epoch);
    usp_put_u64(out, (uint64_t)shown->total_length);
    usp_put_u64(out, (uint64_t)shown->done);
    if (shown->offset >= 0)
        usp_put_u64(out, row->hash);
    else
        usp_put_raw(out, row->steps, usp_saved_row_size(row, options));
}

static void put_state(usp_writer *out, const usp_saved_state *state)
{
    const usp_tensor *value = &state->value;
    usp_put_text(out, state->name);
    usp_put_u64(out, value->dtype);
    usp_put_u64(out, (uint64_t)value->rank);
    usp_put_raw(out, value->shape, (size_t)value->rank * sizeof *value->shape);
    if (value->dtype != USP_STRING)
        usp_put_raw(out, value->data, usp_tensor_bytes(value));
    for (size_t i = 0; value->dtype == USP_STRING && i < usp_tensor_count(value); i++)
        usp_put_blob(out, ((usp_string *)value->data)[i].data, ((usp_string *)value->data)[i].size);
}

static void put_outputs(usp_writer *out, const usp_saved_outputs *outputs)
{
    usp_put_text(out, outputs->format);
    usp_put_u64(out, outputs->count);
    for (size_t i = 0; i < outputs->count; i++) {
        usp_put_text(out, outputs->shown[i].name);
        usp_sink_mark_put(out, &outputs->marks[i]);
    }
}

usp_status usp_checkpoint_encode(const usp_checkpoint *checkpoint, usp_bytes *bytes, usp_error *err)
{
    usp_writer writer = { 0 }, *out = &writer;
    put_options(out, &checkpoint->options);
    usp_put_u64(out, checkpoint->block_size);
    usp_put_u64(out, checkpoint->vocab_digest);
    usp_put_blob(out, checkpoint->probe.data, checkpoint->probe.size);
    usp_put_u64(out, checkpoint->file_count);
    for (size_t i = 0; i < checkpoint->file_count; i++) {
        const usp_saved_file *file = &checkpoint->files[i];
        usp_put_text(out, file->shown.name);
        usp_put_u64(out, (uint64_t)file->shown.size);
        usp_put_u8(out, file->shown.open);
        if (file->shown.open)
            usp_put_u64(out, file->head);
    }
    usp_put_u64(out, (uint64_t)checkpoint->progress.steps);
    usp_put_u8(out, checkpoint->ended);
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        put_shard(out, &checkpoint->shards[i]);
    for (size_t i = 0; i < usp_rank_rows(&checkpoint->options); i++)
        put_row(out, &checkpoint->rows[i], &checkpoint->options);
    usp_put_u64(out, checkpoint->state_count);
    for (size_t i = 0; i < checkpoint->state_count; i++)
        put_state(out, &checkpoint->states[i]);
    if (checkpoint->outputs.count)
        put_outputs(out, &checkpoint->outputs);
    return usp_seal(&usp_checkpoint_format, out, bytes, err);
}
