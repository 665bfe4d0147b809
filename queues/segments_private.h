/* What the sets of kernels share. Each leaves the shapes it has no loop for to the one below. */
#ifndef USP_QUEUES_SEGMENTS_PRIVATE_H
#define USP_QUEUES_SEGMENTS_PRIVATE_H

#include <unspool/saver.h>

#include "queues/segments.h"

void usp_padded_plain(uint8_t *out, const usp_step_column *column, const usp_rest *rows,
                      size_t count, size_t unroll);
void usp_packed_plain(uint8_t *out, const usp_step_column *column, const usp_piece *pieces,
                      size_t count);
int64_t usp_advance_from(size_t first, usp_rest *rows, const int32_t *total_length, size_t count,
                         usp_unroll unroll, const usp_segment_facts *out, uint64_t *ended);
size_t usp_reload_plain(usp_rest *rows, const usp_row_facts *facts, size_t first, size_t count,
                        uint64_t vacant, const usp_run_view *run, size_t index);

#if USP_HAVE_AVX2
extern const usp_segment_kernels usp_segments_avx2, usp_segments_avx512;

void usp_packed_avx2(uint8_t *out, const usp_step_column *column, const usp_piece *pieces,
                     size_t count);
void usp_positions_avx2(int32_t *out, const usp_piece *pieces, size_t count);
int64_t usp_advance_avx2(usp_rest *rows, const int32_t *total_length, size_t count,
                         usp_unroll unroll, const usp_segment_facts *facts, uint64_t *ended);

/* Steps go in groups of up to 64 with no branch on their number, which varies at random. */
enum { USP_GROUP = 64 };

/* Bytes of input to fetch ahead: another core wrote them, and a batch takes some thousands. */
enum { USP_AHEAD = 6 << 10 };
_Static_assert(USP_GROUP * sizeof(int32_t) <= USP_BLOCK_SLACK,
               "a group may start at the last step");

static inline bool usp_has_word_steps(const usp_step_column *column)
{
    return column->step_size == 4 && column->item_size == 4;
}

/* Short pieces that fit in bytes are first laid side by side as bytes, which takes a quarter of the
 * stores, and then all widened. They go in the last quarter of the steps' own memory. */
static inline size_t usp_steps_to_stage(const usp_piece *pieces, size_t count)
{
    size_t steps = count ? pieces[count - 1].to + (size_t)pieces[count - 1].length : 0;
    return steps < count * USP_GROUP ? steps : 0;
}
#endif

#endif
