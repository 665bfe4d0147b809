#include "pipeline/check_lengths.h"

enum { EXACT = 1 << USP_EXACT_BITS, FINE = 1 << USP_FINE_BITS };
enum { WANTED_BINS = 16, FINEST_BINS_BITS = 5 };

static int floor_log2(uint64_t value)
{
    return 63 - __builtin_clzll(value);
}

static void note_shortest(usp_lengths *lengths, uint32_t length)
{
    if (length && (!lengths->shortest_long || length < lengths->shortest_long))
        lengths->shortest_long = length;
}

void usp_lengths_add_long(usp_lengths *lengths, uint32_t length)
{
    int octave = floor_log2(length - 1);
    size_t fine = ((length - 1) >> (octave - USP_FINE_BITS)) % FINE;
    lengths->counts[EXACT + 1 + (size_t)(octave - USP_EXACT_BITS) * FINE + fine]++;
    note_shortest(lengths, length);
}

/* The greatest length that a slot holds. */
static int64_t top_of(size_t slot)
{
    if (slot <= EXACT)
        return (int64_t)slot;
    slot -= EXACT + 1;
    return (int64_t)(FINE + slot % FINE + 1) << (slot / FINE + USP_EXACT_BITS - USP_FINE_BITS);
}

void usp_lengths_merge(usp_lengths *to, const usp_lengths *from)
{
    for (size_t slot = 0; slot < USP_LENGTH_SLOTS; slot++)
        if (from->counts[slot])
            to->counts[slot] += from->counts[slot];
    note_shortest(to, from->shortest_long);
}

/* The length with this rank, from 1. */
static int64_t ranked(const usp_lengths *lengths, int64_t rank)
{
    size_t slot = 0;
    while ((rank -= lengths->counts[slot]) > 0)
        slot++;
    return top_of(slot);
}

static int64_t percentile(const usp_lengths *lengths, const usp_check_report *report, int percent)
{
    int64_t length = ranked(lengths, (report->sequences * percent + 99) / 100);
    return length < report->longest ? length : report->longest;
}

/* The bin of a length, where each doubling is cut into 2^bits. Bins end on round numbers, as
 * unrolls do. */
static usp_length_bin bin_of(int64_t length, int bits)
{
    int shift = length > 1 ? floor_log2((uint64_t)length - 1) - bits : 0;
    if (shift <= 0)
        return (usp_length_bin){ .least = length, .most = length };
    int64_t below = (length - 1) >> shift << shift;
    return (usp_length_bin){ .least = below + 1, .most = below + (INT64_C(1) << shift) };
}

static bool lay_out_bins(usp_check_report *report, int bits, size_t most)
{
    report->bin_count = 0;
    for (int64_t length = report->shortest; length <= report->longest;) {
        if (report->bin_count == most)
            return false;
        report->bins[report->bin_count] = bin_of(length, bits);
        length = report->bins[report->bin_count++].most + 1;
    }
    return true;
}

void usp_lengths_summarize(const usp_lengths *lengths, usp_check_report *report)
{
    if (!report->sequences)
        return;
    report->shortest = ranked(lengths, 1);
    if (report->shortest > EXACT)
        report->shortest = lengths->shortest_long;
    report->median = percentile(lengths, report, 50);
    report->p90 = percentile(lengths, report, 90);
    report->p99 = percentile(lengths, report, 99);

    for (int bits = FINEST_BINS_BITS; bits >= 0; bits--)
        if (lay_out_bins(report, bits, bits ? WANTED_BINS : USP_CHECK_MAX_BINS))
            break;
    size_t slot = 0;
    for (usp_length_bin *bin = report->bins; bin < report->bins + report->bin_count; bin++)
        for (; slot < USP_LENGTH_SLOTS && top_of(slot) <= bin->most; slot++)
            bin->count += lengths->counts[slot];
}
