/* A distribution of lengths, in fixed memory. */
#ifndef USP_PIPELINE_CHECK_LENGTHS_H
#define USP_PIPELINE_CHECK_LENGTHS_H

#include <unspool/check.h>

/* Lengths up to 2^16 have a slot each. Above that, each doubling has 2^10 slots. */
enum {
    USP_EXACT_BITS = 16,
    USP_FINE_BITS = 10,
    USP_LENGTH_SLOTS = (1 << USP_EXACT_BITS) + 1 + ((32 - USP_EXACT_BITS) << USP_FINE_BITS)
};

enum { USP_CHECK_MAX_BINS = 40 };

/* All zeros is empty. It is large, so allocate it. */
typedef struct usp_lengths {
    int64_t counts[USP_LENGTH_SLOTS];
    uint32_t shortest_long; /* of those that share a slot, or 0 */
} usp_lengths;

void usp_lengths_add_long(usp_lengths *lengths, uint32_t length);

static inline void usp_lengths_add(usp_lengths *lengths, uint32_t length)
{
    if (length <= 1 << USP_EXACT_BITS)
        lengths->counts[length]++;
    else
        usp_lengths_add_long(lengths, length);
}

void usp_lengths_merge(usp_lengths *to, const usp_lengths *from);

/* Fills in `shortest`, the percentiles and the bins, given `sequences`, `longest` and room for
 * USP_CHECK_MAX_BINS. */
void usp_lengths_summarize(const usp_lengths *lengths, usp_check_report *report);

#endif
