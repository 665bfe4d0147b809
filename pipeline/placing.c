#include "pipeline/placing.h"

#include "pipeline/shards.h"
#include "src/core/error.h"

/* A file of this many windows is no longer mixed with itself to speak of. */
enum { LOCAL_SHUFFLE_WINDOWS = 4 };

/* Moves the consumer's place past a parcel, by making the same steps as the claims did. */
static void pass(usp_place *place, const usp_corpus *corpus, usp_parcel *parcel)
{
    const usp_task task = usp_order_next(&place->order, corpus, 0);
    const uint64_t block_size = corpus->recipe->rules.block_size;
    if (task.kind == USP_TASK_EPOCH_END)
        place->bytes_read = 0;
    if (task.kind == USP_TASK_PLAIN) {
        uint64_t left = (uint64_t)corpus->inputs[task.file].size - task.block * block_size;
        place->bytes_read += (int64_t)(left < block_size ? left : block_size);
    }
    if (task.lane < 0)
        return;

    usp_lane_place *lane = &place->lanes[task.lane], after = parcel->after;
    bool *open = &place->order.lanes[task.lane].open;
    uint64_t sharers = usp_corpus_sharers(corpus, task.file);
    parcel->number_base = usp_corpus_by_offset(corpus, task.file) ? 0 : lane->lines + 1;
    place->bytes_read += (int64_t)(after.consumed / sharers - lane->consumed / sharers);
    after.lines = lane->lines + parcel->records.lines;
    *open = *open && !parcel->ends_file;
    usp_point_unref(lane->point);
    *lane = *open ? after : (usp_lane_place){ 0 };
    usp_point_ref(lane->point);
}

/* Bytes that are not text, such as UTF-16 with CRLF, say nothing about how lines end. */
static bool stops_at_bad_byte(const usp_recipe *recipe, const usp_records *records)
{
    const usp_fault *faults = (const usp_fault *)records->faults.data;
    for (size_t i = 0; i < usp_fault_count(records); i++)
        if (faults[i].kind == USP_FAULT_BAD_BYTE)
            return recipe->options.on_error == USP_ON_ERROR_STOP;
    return false;
}

static bool add_notes(const usp_corpus *corpus, usp_parcel *parcel)
{
    const usp_recipe *recipe = corpus->recipe;
    const usp_task *task = &parcel->task;
    bool local = recipe->options.shuffle && task->kind == USP_TASK_STREAM &&
                 task->block == LOCAL_SHUFFLE_WINDOWS * recipe->window_blocks *
                                    usp_corpus_sharers(corpus, task->file);
    const usp_note cr = { USP_NOTE_BARE_CR, task->file },
                   far = { USP_NOTE_LOCAL_SHUFFLE, task->file };
    bool bare_cr = parcel->records.bare_cr && !stops_at_bad_byte(recipe, &parcel->records);
    return (!bare_cr || usp_buffer_append(&parcel->notes, &cr, sizeof cr)) &&
           (!local || usp_buffer_append(&parcel->notes, &far, sizeof far));
}

void usp_place_parcel(usp_place *place, const usp_corpus *corpus, usp_parcel *parcel)
{
    usp_place_copy(&parcel->start, place);
    pass(place, corpus, parcel);
    parcel->end = place->order;
    parcel->bytes_read = place->bytes_read;
    if (!add_notes(corpus, parcel))
        usp_no_memory(&parcel->error);
}
