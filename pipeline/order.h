/* The order in which blocks are read. It is computed from a few counters, so it is never stored.
 * Released streams depend on every detail; docs/shuffle.md is the definition. */
#ifndef USP_PIPELINE_ORDER_H
#define USP_PIPELINE_ORDER_H

#include "pipeline/corpus.h"

/* Files that are read from their start take turns in lanes. Without shuffling there is one lane,
 * and all files pass through it. */
#define USP_LANES 4

/* All zeros is the start of a job. */
typedef struct usp_order {
    uint64_t epoch;
    uint64_t plain_blocks, lane_blocks; /* given out in this epoch, and kept */
    uint64_t lane_files;                /* started or passed over in this epoch */
    uint64_t turn;
    struct usp_order_lane {
        bool open;
        uint64_t file, block;
    } lanes[USP_LANES];
} usp_order;

typedef enum usp_task_kind {
    USP_TASK_PLAIN,
    USP_TASK_STREAM, /* close its lane if this turns out to be the file's last block */
    USP_TASK_EPOCH_END,
    USP_TASK_DONE,
    USP_TASK_WAIT, /* the answer depends on a busy lane; the order is as it was */
} usp_task_kind;

typedef struct usp_task {
    usp_task_kind kind;
    int lane; /* -1 for none */
    size_t file;
    uint64_t block;
    bool foreign; /* another shard's, which is decoded only to get past it */
} usp_task;

/* `busy` has a bit for each lane whose last block is still being read. */
usp_task usp_order_next(usp_order *order, const usp_corpus *corpus, unsigned busy);

/* Sets the flag of each file that has a block between two states of one epoch, or is in a lane. */
void usp_order_mark_files(const usp_order *from, const usp_order *to, const usp_corpus *corpus,
                          bool *flags);

/* Whether a stored order can belong to these files. */
bool usp_order_fits(const usp_order *order, const usp_corpus *corpus);

/* The key that permutes the window which starts here. */
uint64_t usp_order_window_key(const usp_order *order, const usp_corpus *corpus);

#endif
