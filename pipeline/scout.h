/* In order, a compressed file keeps one thread busy and the others waiting. One of those scouts: it
 * reads the start of the next file, and keeps the parcels until their turn. It makes the calls that
 * the lane would have made, so the stream is the same. The caller locks. */
#ifndef USP_PIPELINE_SCOUT_H
#define USP_PIPELINE_SCOUT_H

#include "pipeline/parcel.h"

#define USP_SCOUT_BLOCKS 32

/* Start from zeros. */
typedef struct usp_scout {
    usp_cutter *cutter; /* used, outside the lock, by the thread that made the scout busy */
    usp_order order;
    usp_task task; /* the latest */
    bool busy, failed;
    size_t first, count, blocks;
    struct usp_scouted {
        usp_parcel *parcel;
        size_t blocks; /* of memory, which is several for long records or wide tokens */
    } kept[USP_SCOUT_BLOCKS];
} usp_scout;

void usp_scout_clear(usp_scout *scout);

/* While the lane of `order` is busy: whether there is a task. If so the scout is busy with it. */
bool usp_scout_set_out(usp_scout *scout, const usp_order *order, const usp_corpus *corpus);

/* Takes that task's finished parcel. */
void usp_scout_keep(usp_scout *scout, usp_parcel *parcel, size_t blocks);

/* Whether the lane must wait, since the scout is reading this very block. */
bool usp_scout_is_at(const usp_scout *scout, const usp_task *task);

/* The parcel for the lane's task, or NULL. The scout gives up its cutter if the lane has caught up.
 */
usp_parcel *usp_scout_hand_over(usp_scout *scout, const usp_task *task, usp_cutter **cutter);

#endif
