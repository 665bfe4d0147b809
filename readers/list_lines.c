/* Turns the ends of a clean chunk's lines into records, 16 at a time with AVX-512. */
#include "readers/split_job.h"

#define INLINE static inline __attribute__((always_inline))

typedef struct line_shape {
    bool words; /* else bytes, where the chunk's text already is the steps */
    bool crlf, by_offset;
    bool keep_blank;
} line_shape;

/* How far the lines have been listed. */
typedef struct line_place {
    size_t line, count;
    uint32_t token; /* for words: where the line's steps start */
} line_place;

/* From here on, a line's length may decide what becomes of it. */
static uint32_t long_line(const usp_cut_rules *rules)
{
    uint64_t half_block = rules->block_size / 2;
    return (uint32_t)(rules->max_record < half_block ? rules->max_record : half_block);
}

INLINE bool list_lines(const usp_split_job *work, line_shape shape, line_place *place, size_t until)
{
    const usp_cut_rules *rules = &work->splitter->rules;
    const usp_word_map *map = (const usp_word_map *)work->splitter->word_map.data;
    const uint8_t *text = work->text;
    const uint32_t *ends = work->ends, size = work->size, bom = work->bom;
    const uint32_t targets = work->splitter->targets, longest = long_line(rules);
    const uint32_t shift = (uint32_t)(text - work->chunk->storage.data) - targets;
    const uint64_t base = shape.by_offset ? work->chunk->offset : work->chunk->lines_before;
    usp_span *restrict records = (usp_span *)work->out->records.data;
    uint32_t *restrict offsets = (uint32_t *)work->out->offsets.data;

    size_t count = place->count;
    uint32_t begin = place->line ? ends[place->line - 1] + 1 : bom, token = place->token;
    for (size_t line = place->line; line < until; line++) {
        uint32_t end = ends[line], length = end - begin, steps, start;
        if (shape.crlf)
            length -= (length > 0) & (end < size) & (text[(ptrdiff_t)end - 1] == '\r');
        /* Empty lines come at random, so they are dropped by arithmetic and not by a branch. */
        bool unsure = length >= longest;
        if (shape.words) {
            start = token;
            token = usp_tokens_before(map, end - bom);
            steps = token - start;
            token += targets;
        } else {
            start = begin + shift;
            steps = length;
            if (!shape.keep_blank)
                unsure |= (text[(ptrdiff_t)(begin + length) - 1] | (uint32_t)!length << 8) <= ' ';
        }
        if (__builtin_expect(unsure, 0)) {
            bool blank = !shape.keep_blank && usp_is_blank(text + begin, length, rules->delimiter);
            if (length >= longest && (blank || length > rules->max_record))
                return false;
            steps = blank ? 0 : steps;
        }
        usp_prefetch_to_write(records + count, 1024);
        records[count] =
            (usp_span){ start, steps + targets, base + (shape.by_offset ? begin : line) };
        if (!shape.by_offset)
            offsets[count] = begin;
        count += shape.keep_blank || steps > 0;
        begin = end + 1;
    }
    *place = (line_place){ until, count, token };
    return true;
}

/* One loop for each common shape, with its tests folded away. */
INLINE bool list_lines_of(const usp_split_job *work, bool words, line_place *place, size_t until)
{
    const bool crlf = work->crlf, by_offset = work->by_offset;
    if (!words && work->splitter->keep_blank)
        return crlf || by_offset
                   ? list_lines(work, (line_shape){ false, crlf, by_offset, true }, place, until)
                   : list_lines(work, (line_shape){ .keep_blank = true }, place, until);
    if (crlf)
        return list_lines(work, (line_shape){ words, true, by_offset, false }, place, until);
    return by_offset ? list_lines(work, (line_shape){ words, false, true, false }, place, until)
                     : list_lines(work, (line_shape){ .words = words }, place, until);
}

static bool list_plain(const usp_split_job *work, bool words, line_place *place, size_t until)
{
    return words ? list_lines_of(work, true, place, until)
                 : list_lines_of(work, false, place, until);
}

#if USP_HAVE_AVX2
#include <immintrin.h>

enum { LANES = 16 };
_Static_assert(LANES * sizeof(usp_span) <= USP_BUFFER_SLACK, "a whole group is always written");

/* The same loop, compiled with an instruction for counting bits. */
USP_AVX2 static bool list_words_avx2(const usp_split_job *work, line_place *place, size_t until)
{
    return list_lines_of(work, true, place, until);
}

/* Writes 16 spans, whose numbers count from `base`. */
USP_AVX512 INLINE void put_spans(usp_span *to, __m512i starts, __m512i lengths, __m512i numbers,
                                 __m512i base)
{
    const __m512i first = _mm512_setr_epi32(0, 16, 0, 0, 1, 17, 1, 1, 2, 18, 2, 2, 3, 19, 3, 3);
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) {
        __m512i from = _mm512_add_epi32(first, _mm512_set1_epi32(4 * part));
        __m512i spans = _mm512_maskz_permutex2var_epi32(0x3333, starts, from, lengths);
        spans = _mm512_mask_permutexvar_epi32(spans, 0x4444, from, numbers);
        usp_prefetch_to_write(to, 1024 + 64 * (size_t)part);
        _mm512_storeu_si512(to + (ptrdiff_t)4 * part, _mm512_add_epi64(spans, base));
    }
}

/* Those of 16 lines that are not blank. `tails` has the four bytes before each line's end. */
USP_AVX512 INLINE unsigned with_text(const usp_split_job *work, size_t line, __m512i lengths,
                                     __m512i tails)
{
    const __m512i four = _mm512_set1_epi32(4);
    __m512i foreign = _mm512_sub_epi32(four, _mm512_min_epu32(lengths, four));
    __m512i own = _mm512_srlv_epi32(tails, _mm512_slli_epi32(foreign, 3));
    __m512i above_space = _mm512_subs_epu8(own, _mm512_set1_epi8(' '));
    unsigned kept = _mm512_test_epi32_mask(above_space, above_space);
    __mmask16 unsure = _mm512_test_epi32_mask(lengths, lengths) & ~kept;
    if (work->crlf)
        unsure = _mm512_mask_cmpneq_epi32_mask(unsure, own, _mm512_set1_epi32('\r')) |
                 _mm512_mask_cmpgt_epu32_mask(unsure, lengths, _mm512_set1_epi32(1));
    for (unsigned rest = unsure; __builtin_expect(rest != 0, 0); rest &= rest - 1) {
        const uint32_t *end = work->ends + line + _tzcnt_u32(rest);
        if (!usp_is_blank(work->text + end[-1] + 1, end[0] - end[-1] - 1,
                          work->splitter->rules.delimiter))
            kept |= _blsi_u32(rest);
    }
    return kept;
}

USP_AVX512 INLINE __m512i count_bits(__m512i words)
{
    const __m512i nibble = _mm512_set1_epi8(15);
    const __m512i counts =
        _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m512i low = _mm512_shuffle_epi8(counts, _mm512_and_si512(words, nibble));
    __m512i high =
        _mm512_shuffle_epi8(counts, _mm512_and_si512(_mm512_srli_epi64(words, 4), nibble));
    return _mm512_sad_epu8(_mm512_add_epi8(low, high), _mm512_setzero_si512());
}

/* usp_tokens_before(), for 8 places. */
USP_AVX512 INLINE __m256i tokens_before_8(const usp_word_map *map, __m256i at)
{
    __m256i part = _mm256_slli_epi32(_mm256_srli_epi32(at, 6), 1);
    __m512i bit = _mm512_cvtepu32_epi64(_mm256_and_si256(at, _mm256_set1_epi32(63)));
    __m512i earlier = _mm512_andnot_si512(_mm512_sllv_epi64(_mm512_set1_epi64(-1), bit),
                                          _mm512_i32gather_epi64(part, &map->starts, 8));
    return _mm256_add_epi32(_mm512_cvtepi64_epi32(count_bits(earlier)),
                            _mm256_i32gather_epi32((const int *)&map->before, part, 8));
}

/* Lists whole groups of lines, up to one with a long line or the last line. At least four bytes of
 * the chunk must come before them. */
USP_AVX512 INLINE void list_groups(const usp_split_job *job, bool words, line_place *place)
{
    const usp_split_job work = *job;
    const usp_splitter *splitter = work.splitter;
    const usp_word_map *map = (const usp_word_map *)splitter->word_map.data;
    const bool keep_blank = splitter->keep_blank;
    const __m512i one = _mm512_set1_epi32(1), targets = _mm512_set1_epi32(splitter->targets);
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i longest = _mm512_set1_epi32((int)long_line(&splitter->rules));
    const __m512i shift =
        _mm512_set1_epi32((int)(work.text - work.chunk->storage.data) - splitter->targets);
    const __m512i base = _mm512_maskz_set1_epi64(
        0xAA, (int64_t)(work.by_offset ? work.chunk->offset : work.chunk->lines_before));
    usp_span *records = (usp_span *)work.out->records.data;
    uint32_t *offsets = (uint32_t *)work.out->offsets.data;

    size_t line = place->line, count = place->count;
    __m512i next = _mm512_set1_epi32((int)place->token);
    for (; line + LANES < work.line_count; line += LANES) {
        __m512i ends = _mm512_loadu_si512(work.ends + line);
        __m512i begins = _mm512_add_epi32(_mm512_loadu_si512(work.ends + line - 1), one);
        __m512i steps = _mm512_sub_epi32(ends, begins), starts = _mm512_add_epi32(begins, shift);
        if (_mm512_cmpge_epu32_mask(steps, longest))
            break;
        __mmask16 kept = 0xFFFF;
        if (words) {
            __m512i at = _mm512_sub_epi32(ends, _mm512_set1_epi32((int)work.bom)), before = next;
            __m512i tokens = _mm512_inserti64x4(
                _mm512_castsi256_si512(tokens_before_8(map, _mm512_castsi512_si256(at))),
                tokens_before_8(map, _mm512_extracti64x4_epi64(at, 1)), 1);
            next = _mm512_add_epi32(tokens, targets);
            starts = _mm512_alignr_epi32(next, before, LANES - 1);
            steps = _mm512_sub_epi32(tokens, starts);
            kept = _mm512_test_epi32_mask(steps, steps);
        } else if (work.crlf || !keep_blank) {
            const size_t ahead = line + 3 * LANES < work.line_count ? line + 2 * LANES : line;
#pragma GCC unroll 8
            for (size_t i = 0; i < LANES; i += 2)
                __builtin_prefetch(work.text + work.ends[ahead + i]);
            __m512i tails = _mm512_i32gather_epi32(ends, work.text - 4, 1);
            if (!keep_blank)
                kept = (__mmask16)with_text(&work, line, steps, tails);
            /* Before an empty line's end stands an LF. */
            __mmask16 cr =
                _mm512_cmpeq_epi32_mask(_mm512_srli_epi32(tails, 24), _mm512_set1_epi32('\r'));
            steps = _mm512_mask_sub_epi32(steps, work.crlf ? cr : 0, steps, one);
        }
        __m512i numbers = _mm512_maskz_compress_epi32(kept, begins);
        if (!work.by_offset) {
            _mm512_storeu_si512(offsets + count, numbers);
            numbers = _mm512_maskz_compress_epi32(
                kept, _mm512_add_epi32(lanes, _mm512_set1_epi32((int)line)));
        }
        put_spans(records + count, _mm512_maskz_compress_epi32(kept, starts),
                  _mm512_maskz_compress_epi32(kept, _mm512_add_epi32(steps, targets)), numbers,
                  base);
        count += (size_t)_mm_popcnt_u32(kept);
    }
    *place = (line_place){ line, count,
                           (uint32_t)_mm_extract_epi32(_mm512_extracti32x4_epi32(next, 3), 3) };
}

/* The plain loop takes a group's worth wherever the vectors stop, and at the start. */
USP_AVX512 static bool list_avx512(const usp_split_job *work, bool words, line_place *place)
{
    while (place->line + LANES < work->line_count) {
        if (!list_plain(work, words, place, place->line + LANES))
            return false;
        if (words)
            list_groups(work, true, place);
        else
            list_groups(work, false, place);
    }
    return list_plain(work, words, place, work->line_count);
}
#endif

static bool list_with_best(const usp_split_job *work, bool words, line_place *place)
{
#if USP_HAVE_AVX2
    if (work->splitter->level == USP_LEVEL_AVX512)
        return list_avx512(work, words, place);
    if (work->splitter->level == USP_LEVEL_AVX2 && words)
        return list_words_avx2(work, place, work->line_count);
#endif
    return list_plain(work, words, place, work->line_count);
}

bool usp_list_lines(const usp_split_job *work, bool words)
{
    line_place place = { 0 };
    if (!list_with_best(work, words, &place))
        return false;

    /* A BOM is no part of the steps, but its line still starts at 0. */
    usp_span *records = (usp_span *)work->out->records.data;
    uint32_t *offsets = (uint32_t *)work->out->offsets.data;
    if (place.count && work->by_offset && records[0].number == work->bom)
        records[0].number = 0;
    if (place.count && !work->by_offset && offsets[0] == work->bom)
        offsets[0] = 0;
    work->out->records.size = place.count * sizeof *records;
    work->out->offsets.size = work->by_offset ? 0 : place.count * sizeof *offsets;
    return true;
}
