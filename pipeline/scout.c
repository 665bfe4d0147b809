#include "pipeline/scout.h"

static usp_parcel *take_first(usp_scout *scout)
{
    struct usp_scouted first = scout->kept[scout->first];
    scout->first = (scout->first + 1) % USP_SCOUT_BLOCKS;
    scout->count--;
    scout->blocks -= first.blocks;
    return first.parcel;
}

void usp_scout_clear(usp_scout *scout)
{
    while (scout->count)
        usp_parcel_release(take_first(scout));
    usp_cutter_free(scout->cutter);
}

bool usp_scout_set_out(usp_scout *scout, const usp_order *order, const usp_corpus *corpus)
{
    if (corpus->recipe->options.shuffle || scout->busy || scout->failed ||
        scout->blocks >= USP_SCOUT_BLOCKS)
        return false;
    usp_order next = scout->count || scout->cutter ? scout->order : *order;
    next.lanes[0].open = scout->cutter != NULL;
    /* It stops at the end of an epoch, so a file's number is enough to know a task by. */
    usp_task task = usp_order_next(&next, corpus, 0);
    if (task.kind != USP_TASK_STREAM || corpus->inputs[task.file].size == USP_SIZE_OF_PIPE)
        return false;
    scout->order = next;
    scout->task = task;
    scout->busy = true;
    return true;
}

void usp_scout_keep(usp_scout *scout, usp_parcel *parcel, size_t blocks)
{
    blocks = blocks ? blocks : 1;
    scout->kept[(scout->first + scout->count++) % USP_SCOUT_BLOCKS] =
        (struct usp_scouted){ parcel, blocks };
    scout->blocks += blocks;
    scout->failed = parcel->error.status != USP_OK;
    scout->busy = false;
}

bool usp_scout_is_at(const usp_scout *scout, const usp_task *task)
{
    return task->kind == USP_TASK_STREAM && scout->busy && task->file == scout->task.file &&
           task->block == scout->task.block;
}

usp_parcel *usp_scout_hand_over(usp_scout *scout, const usp_task *task, usp_cutter **cutter)
{
    if (scout->count)
        return scout->kept[scout->first].parcel->task.file == task->file ? take_first(scout) : NULL;
    if (!scout->busy && scout->cutter && task->file == scout->task.file) {
        *cutter = scout->cutter;
        scout->cutter = NULL;
    }
    return NULL;
}
