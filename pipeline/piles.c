#include "pipeline/piles.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/random.h"

/* Records are copied in strides that hold most lines whole, so that the loop is well predicted. */
enum { STRIDE = 96 };
_Static_assert(STRIDE <= USP_BUFFER_SLACK, "a stride may start at the end of the steps");
typedef uint8_t bytes_32 __attribute__((vector_size(32), aligned(1), may_alias));

/* Piles are drawn for so many records at once, which keeps the arithmetic out of the copying. */
enum { HAND = 512 };

static void settle(const usp_piles *piles, const usp_pile *to)
{
    to->parcel->records.steps.size = to->step_count * piles->step_size;
    to->parcel->records.records.size = to->count * sizeof *to->spans;
    to->parcel->files.size = to->files ? to->count * sizeof *to->files : 0;
}

static uint32_t room_in(const usp_buffer *buffer, size_t item_size)
{
    return buffer->capacity / item_size < UINT32_MAX ? (uint32_t)(buffer->capacity / item_size)
                                                     : UINT32_MAX;
}

static usp_status make_room(const usp_piles *piles, usp_pile *to, const usp_parcel *block,
                            size_t steps, usp_error *err)
{
    if (steps >= UINT32_MAX - to->step_count || to->count == UINT32_MAX)
        return usp_fail(err, USP_ENOMEM,
                        "%s: records this long cannot be shuffled; cut them with --split SIZE",
                        piles->corpus->inputs[block->task.file].path);
    to->parcel = to->parcel ? to->parcel : usp_parcel_get(piles->pool);
    if (!to->parcel)
        return usp_no_memory(err);
    settle(piles, to);

    usp_records *records = &to->parcel->records;
    usp_buffer *files = piles->corpus->count > 1 ? &to->parcel->files : NULL;
    if (!usp_buffer_reserve(&records->steps, steps * piles->step_size) ||
        !usp_buffer_reserve(&records->records, sizeof *to->spans))
        return usp_no_memory(err);
    to->room = room_in(&records->records, sizeof *to->spans);
    if (files && !usp_buffer_reserve(files, (to->room - to->count) * sizeof *to->files))
        return usp_no_memory(err);
    to->step_room = room_in(&records->steps, piles->step_size);
    to->steps = records->steps.data;
    to->spans = usp_parcel_spans(to->parcel);
    to->files = files ? (uint32_t *)files->data : NULL;
    return USP_OK;
}

static bool copy_fault(const usp_records *from, usp_fault fault, const usp_pile *to)
{
    usp_records *records = &to->parcel->records;
    fault.record = to->count;
    if (fault.kind != USP_FAULT_BAD_BYTE && fault.byte) {
        const uint8_t *culprit = from->culprits.data + fault.at;
        fault.at = (uint32_t)records->culprits.size;
        if (!usp_buffer_append(&records->culprits, culprit, fault.byte))
            return false;
    }
    return usp_buffer_append(&records->faults, &fault, sizeof fault);
}

static size_t steps_of(usp_span span, size_t targets)
{
    return span.length ? span.length + targets : 0;
}

static bool has_room(const usp_pile *to, size_t steps)
{
    return to->count < to->room && steps <= to->step_room - to->step_count;
}

/* Deals records [first, end) until a pile lacks room, and returns the next. It makes no call, so
 * everything stays in registers. */
static inline __attribute__((always_inline)) size_t copy_records(usp_pile *const *drawn,
                                                                 const usp_parcel *block,
                                                                 size_t first, size_t end,
                                                                 size_t step, size_t targets)
{
    const usp_span *spans = usp_parcel_spans(block);
    const uint8_t *text = block->records.steps.data;
    const uint64_t number_base = block->number_base;
    const uint32_t file = (uint32_t)block->task.file;
    for (size_t i = first; i < end; i++) {
        usp_pile *to = drawn[i % HAND];
        const usp_span span = spans[i];
        const size_t steps = steps_of(span, targets), size = steps * step;
        if (!has_room(to, steps))
            return i;
        const uint32_t start = to->step_count, count = to->count;
        const uint8_t *from = text + span.start * step;
        uint8_t *out = to->steps + start * step;
        usp_span *place = to->spans + count;
        if (to->files)
            to->files[count] = file;
        to->count = count + 1;
        to->step_count = start + (uint32_t)steps;
        *place = (usp_span){ start, span.length, number_base + span.number };

        __builtin_prefetch(from + 2048);
        __builtin_prefetch(spans + i + 64);
        /* For the next visits to this pile, and not into the first cache, which is too small. */
        __builtin_prefetch(out + size + 128, 0, 2);
        __builtin_prefetch(place + 4, 0, 2);
        size_t done = 0;
        do {
#pragma GCC unroll 3
            for (size_t part = 0; part < STRIDE / sizeof(bytes_32); part++)
                ((bytes_32 *)(out + done))[part] = ((const bytes_32 *)(from + done))[part];
            done += STRIDE;
        } while (done < size);
    }
    return end;
}

#if USP_HAVE_AVX2
USP_AVX2 static size_t copy_records_avx2(usp_pile *const *drawn, const usp_parcel *block,
                                         size_t first, size_t end, size_t step, size_t targets)
{
    return copy_records(drawn, block, first, end, step, targets);
}
#endif

static size_t copy_with_best(const usp_piles *piles, usp_pile *const *drawn,
                             const usp_parcel *block, size_t first, size_t end)
{
#if USP_HAVE_AVX2
    if (piles->level != USP_LEVEL_PLAIN)
        return copy_records_avx2(drawn, block, first, end, piles->step_size, piles->targets);
#endif
    return copy_records(drawn, block, first, end, piles->step_size, piles->targets);
}

usp_status usp_piles_deal(const usp_piles *piles, const usp_parcel *block, uint64_t key,
                          uint64_t first_draw, usp_error *err)
{
    const usp_records *from = &block->records;
    const usp_fault *faults = (const usp_fault *)from->faults.data;
    const size_t count = usp_record_count(from), fault_count = usp_fault_count(from);
    usp_pile *drawn[HAND];
    for (size_t i = 0, fault = 0, end = 0; i < count;) {
        if (i == end)
            for (; end < count && end < i + HAND; end++)
                drawn[end - i] =
                    &piles->each[usp_random_below(key, first_draw + end, piles->count)];

        usp_pile *to = drawn[i % HAND];
        size_t steps = steps_of(usp_parcel_spans(block)[i], piles->targets);
        usp_status st = has_room(to, steps) ? USP_OK : make_room(piles, to, block, steps, err);
        if (st != USP_OK)
            return st;
        if (fault < fault_count && faults[fault].record == i &&
            !copy_fault(from, faults[fault++], to))
            return usp_no_memory(err);
        bool stops = fault < fault_count && faults[fault].record < end;
        i = copy_with_best(piles, drawn, block, i, stops ? faults[fault].record : end);
    }
    return USP_OK;
}

static void permute_words(uint32_t *words, uint32_t count, uint64_t key)
{
    for (uint32_t i = 1; i < count; i++) {
        uint32_t *other = &words[usp_random_below(key, i, (uint64_t)i + 1)], word = *other;
        *other = words[i];
        words[i] = word;
    }
}

static int by_record(const void *left, const void *right)
{
    uint32_t a = ((const usp_fault *)left)->record, b = ((const usp_fault *)right)->record;
    return (a > b) - (a < b);
}

/* Makes the faults follow their records. */
static bool permute_faults(usp_piles *piles, const usp_pile *cards, uint64_t key)
{
    usp_records *records = &cards->parcel->records;
    usp_fault *faults = (usp_fault *)records->faults.data;
    size_t count = usp_fault_count(records), size = cards->count * sizeof(uint32_t);
    if (!count)
        return true;
    if (!usp_buffer_reserve(&piles->fault_at, size))
        return false;
    uint32_t *fault_at = memset(piles->fault_at.data, 0, size);
    for (uint32_t i = 0; i < count; i++)
        fault_at[faults[i].record] = i + 1;
    permute_words(fault_at, cards->count, key);
    for (uint32_t i = 0; i < cards->count; i++)
        if (fault_at[i])
            faults[fault_at[i] - 1].record = i;
    qsort(faults, count, sizeof *faults, by_record);
    return true;
}

bool usp_piles_permute(usp_piles *piles, const usp_pile *cards, uint64_t key)
{
    usp_span *spans = cards->spans;
    settle(piles, cards);
    for (uint32_t i = 1, count = cards->count; i < count; i++) {
        usp_span *other = &spans[usp_random_below(key, i, (uint64_t)i + 1)], span = *other;
        *other = spans[i];
        spans[i] = span;
    }
    if (cards->files)
        permute_words(cards->files, cards->count, key);
    return permute_faults(piles, cards, key);
}
