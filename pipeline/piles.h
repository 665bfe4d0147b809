/* The piles of a shuffle window: records are dealt to them, and each is then permuted. */
#ifndef USP_PIPELINE_PILES_H
#define USP_PIPELINE_PILES_H

#include "pipeline/corpus.h"
#include "pipeline/parcel.h"

/* Where the next record of a pile goes. Kept apart from the parcels, so that all fit in the cache;
 * the parcel's sizes are behind until it is permuted. All zeros is an empty pile. */
typedef struct usp_pile {
    uint8_t *steps;
    usp_span *spans;
    uint32_t *files; /* NULL if there is only one file */
    uint32_t step_count, step_room, count, room;
    usp_parcel *parcel;
} usp_pile;

typedef struct usp_piles {
    const usp_corpus *corpus;
    usp_parcel_pool *pool;
    usp_level level;
    bool targets; /* a record has one step more than its length */
    size_t step_size, count;
    usp_pile *each;
    usp_buffer fault_at; /* scratch */
} usp_piles;

/* Copies record i of the block, and its fault, to the pile that draw `first_draw` + i names. */
usp_status usp_piles_deal(const usp_piles *piles, const usp_parcel *block, uint64_t key,
                          uint64_t first_draw, usp_error *err);

/* The pile must have a parcel, which is whole afterwards. False when out of memory. */
bool usp_piles_permute(usp_piles *piles, const usp_pile *cards, uint64_t key);

#endif
