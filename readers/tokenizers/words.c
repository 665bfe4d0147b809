#include "readers/tokenizers/words.h"

static size_t word_size(const uint8_t *word)
{
    size_t size = 0;
    while (!usp_is_space(word[size]))
        size++;
    return size;
}

__attribute__((noinline)) static int32_t find_long(const usp_vocab *vocab, const uint8_t *word)
{
    int32_t id = usp_word_table_find(&vocab->table, word, word_size(word));
    return id < 0 ? vocab->unk : id;
}

static size_t find_plain(const uint8_t *text, uint32_t size, bool with_lf, uint32_t *starts,
                         usp_word_map *map)
{
    size_t count = 0;
    bool after_space = true;
    for (size_t from = 0; from <= size; from += 64) {
        usp_word_map part = { .before = count };
        for (size_t at = from; at < size && at < from + 64; at++) {
            bool space = usp_is_space(text[at]);
            bool start = (after_space & !space) | (with_lf & (text[at] == '\n'));
            after_space = space;
            part.starts |= (uint64_t)start << (at - from);
            starts[count] = (uint32_t)at;
            count += start;
        }
        if (map)
            *map++ = part;
    }
    return count;
}

static void look_up_plain(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *word = text + tokens[i];
        int32_t id = usp_short_words_find(&vocab->short_words, word, word_size(word), vocab->unk);
        tokens[i] = (uint32_t)(id == USP_LONG_WORD ? find_long(vocab, word) : id);
    }
}

static const usp_word_kernels words_plain = { find_plain, look_up_plain };

#if USP_HAVE_AVX2
#include <immintrin.h>

/* A byte is white space if it equals the entry for its low four bits. */
#define SPACES ' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', '\v', '\f', '\r', 0, 0

USP_AVX2 static inline uint64_t equal_64(__m256i low, __m256i high, __m256i to_low, __m256i to_high)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, to_low)) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, to_high)) << 32;
}

/* Writes `count` starts whether or not there are so many, and returns the bits left. */
USP_AVX2 static inline uint64_t put_starts(uint32_t *starts, uint64_t bits, uint32_t base,
                                           int count)
{
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) {
        /* volatile, or the compiler gathers these into a vector at twice the cost */
        ((volatile uint32_t *)starts)[i] = base + (uint32_t)_tzcnt_u64(bits);
        bits = _blsr_u64(bits);
    }
    return bits;
}

USP_AVX2 static size_t find_avx2(const uint8_t *text, uint32_t size, bool with_lf, uint32_t *starts,
                                 usp_word_map *map)
{
    enum { USUAL = 15, MORE = 4 }; /* tokens in 64 bytes of prose */
    const __m256i table = _mm256_setr_epi8(SPACES, SPACES), lf = _mm256_set1_epi8('\n');
    uint64_t after_space = 1;
    size_t count = 0;
    for (size_t at = 0; at <= size; at += 64) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(text + at));
        __m256i high = _mm256_loadu_si256((const __m256i *)(text + at + 32));
        uint64_t spaces =
            equal_64(low, high, _mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high));
        uint64_t bits = ~spaces & (spaces << 1 | after_space);
        after_space = spaces >> 63;
        if (with_lf)
            bits |= equal_64(low, high, lf, lf);
        if (size - at < 64)
            bits = _bzhi_u64(bits, (unsigned)(size - at));
        if (map)
            *map++ = (usp_word_map){ bits, count };

        uint32_t *out = starts + count;
        count += (size_t)_mm_popcnt_u64(bits);
        bits = put_starts(out, bits, (uint32_t)at, USUAL);
        for (out += USUAL; bits; out += MORE)
            bits = put_starts(out, bits, (uint32_t)at, MORE);
    }
    return count;
}

USP_AVX2 static inline void load_key(const uint8_t *word, usp_short_word *key)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)word);
    __m128i spaces = _mm_cmpeq_epi8(_mm_shuffle_epi8(_mm_setr_epi8(SPACES), bytes), bytes);
    const struct usp_key_mask *mask =
        &usp_key_masks[_tzcnt_u32((uint32_t)_mm_movemask_epi8(spaces) | 2U << USP_SHORT_WORD)];
    bytes = _mm_and_si128(bytes, _mm_loadu_si128((const __m128i *)&mask->keep));
    _mm_storeu_si128((__m128i *)key,
                     _mm_or_si128(bytes, _mm_loadu_si128((const __m128i *)&mask->set)));
}

/* A look-up is one long chain of loads. Cut into three loops, many more of them overlap. */
USP_AVX2 static void look_up_avx2(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens,
                                  size_t count)
{
    enum { TILE = 128 };
    const usp_short_words index = vocab->short_words;
    const int32_t unknown = vocab->unk;
    usp_short_word keys[TILE];
    const usp_short_word *slots[TILE];
    for (size_t size; count; count -= size, tokens += size) {
        size = count < TILE ? count : TILE;
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++)
            load_key(text + tokens[i], &keys[i]);
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++)
            slots[i] = usp_short_words_probe(&index, keys[i]);
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++) {
            int32_t id = usp_short_word_id(slots[i], keys[i], unknown);
            if (__builtin_expect(id == USP_LONG_WORD, 0))
                id = find_long(vocab, text + tokens[i]);
            tokens[i] = (uint32_t)id;
        }
    }
}

static const usp_word_kernels words_avx2 = { find_avx2, look_up_avx2 };

USP_AVX512 static inline uint64_t spaces_in(__m512i bytes)
{
    __m512i table = _mm512_broadcast_i32x4(_mm_setr_epi8(SPACES));
    return _mm512_cmpeq_epi8_mask(_mm512_shuffle_epi8(table, bytes), bytes);
}

USP_AVX512 static size_t find_avx512(const uint8_t *text, uint32_t size, bool with_lf,
                                     uint32_t *starts, usp_word_map *map)
{
    __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    uint64_t after_space = 1;
    size_t count = 0;
    for (size_t at = 0; at <= size; at += 64) {
        __m512i bytes = _mm512_loadu_si512(text + at);
        uint64_t spaces = spaces_in(bytes), bits = ~spaces & (spaces << 1 | after_space);
        after_space = spaces >> 63;
        if (with_lf)
            bits |= _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8('\n'));
        if (size - at < 64)
            bits = _bzhi_u64(bits, (unsigned)(size - at));
        if (map)
            *map++ = (usp_word_map){ bits, count };

        usp_prefetch_to_write(starts + count, 1024);
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++, bits >>= 16) {
            _mm512_storeu_si512(starts + count,
                                _mm512_mask_compress_epi32(places, (__mmask16)bits, places));
            count += (size_t)_mm_popcnt_u32((uint16_t)bits);
            places = _mm512_add_epi32(places, _mm512_set1_epi32(16));
        }
    }
    return count;
}

/* The 16 bytes at each of offsets[0], [2], [4] and [6]. Plain loads beat a gather. */
USP_AVX512 static inline __m512i load_4(const void *base, const uint32_t *offsets)
{
    const uint8_t *from = base;
    __m256i low = _mm256_loadu2_m128i((const __m128i *)(from + offsets[2]),
                                      (const __m128i *)(from + offsets[0]));
    __m256i high = _mm256_loadu2_m128i((const __m128i *)(from + offsets[6]),
                                       (const __m128i *)(from + offsets[4]));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

/* load_key() for four words at once. */
USP_AVX512 static inline __m512i keys_of(__m512i bytes)
{
    const uint64_t each = 0x0001000100010001;
    uint64_t stops = spaces_in(bytes) | each << (USP_SHORT_WORD + 1);
    uint64_t word = (stops - each) & ~stops, too_long = word & each << USP_SHORT_WORD;
    return _mm512_mask_mov_epi8(_mm512_maskz_mov_epi8(word ^ too_long, bytes),
                                too_long >> 1 | (stops & each), _mm512_set1_epi8(-1));
}

typedef struct keys_8 {
    __m512i heads, tails;
} keys_8;

/* usp_short_words_probe() for eight keys, as offsets in bytes. */
USP_AVX512 static inline __m256i probe_8(const usp_short_words *index, keys_8 keys)
{
    __m512i hash = _mm512_add_epi64(
        _mm512_mullo_epi64(keys.heads, _mm512_set1_epi64((int64_t)index->seeds[0])),
        _mm512_mullo_epi64(keys.tails, _mm512_set1_epi64((int64_t)index->seeds[1])));
    __m512i buckets = _mm512_srlv_epi64(hash, _mm512_set1_epi64(index->bucket_shift));
    __m512i pilots = _mm512_cvtepu32_epi64(_mm512_i64gather_epi32(buckets, index->pilots, 4));
    __m512i slots =
        _mm512_srlv_epi64(_mm512_mullo_epi64(hash, pilots), _mm512_set1_epi64(index->slot_shift));
    return _mm256_slli_epi32(_mm512_cvtepi64_epi32(slots), 4);
}

USP_AVX512 static inline __m256i ids_8(const usp_short_words *index, const uint32_t *slots,
                                       keys_8 keys, int32_t unknown)
{
    __m512i even = load_4(index->slots, slots), odd = load_4(index->slots, slots + 1);
    __m512i rest = _mm512_unpackhi_epi64(even, odd); /* tail and id */
    __mmask8 same = _mm512_mask_testn_epi64_mask(
        _mm512_cmpeq_epi64_mask(_mm512_unpacklo_epi64(even, odd), keys.heads),
        _mm512_xor_si512(rest, keys.tails), _mm512_set1_epi64(UINT32_MAX));
    return _mm512_mask_cvtepi64_epi32(_mm256_set1_epi32(unknown), same,
                                      _mm512_srli_epi64(rest, 32));
}

USP_AVX512 static void look_up_avx512(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens,
                                      size_t count)
{
    enum { GROUPS = 16, MOST_SLOT_BITS = 28 };
    _Static_assert(sizeof(usp_short_word) == 1 << (32 - MOST_SLOT_BITS), "an offset has 32 bits");
    const usp_short_words index = vocab->short_words;
    const int32_t unknown = vocab->unk;
    keys_8 keys[GROUPS];
    uint32_t slots[GROUPS][8];
    for (size_t groups; count >= 8 && index.slot_shift >= 64 - MOST_SLOT_BITS;
         count -= 8 * groups) {
        groups = count / 8 < GROUPS ? count / 8 : GROUPS;
        for (size_t i = 0; i < groups; i++) {
            __m512i even = keys_of(load_4(text, tokens + 8 * i));
            __m512i odd = keys_of(load_4(text, tokens + 8 * i + 1));
            keys[i] =
                (keys_8){ _mm512_unpacklo_epi64(even, odd), _mm512_unpackhi_epi64(even, odd) };
        }
        for (size_t i = 0; i < groups; i++)
            _mm256_storeu_si256((__m256i *)slots[i], probe_8(&index, keys[i]));
        for (size_t i = 0; i < groups; i++, tokens += 8) {
            __m256i ids = ids_8(&index, slots[i], keys[i], unknown);
            unsigned are_long = _mm256_cmpeq_epi32_mask(ids, _mm256_set1_epi32(USP_LONG_WORD));
            for (; __builtin_expect(are_long != 0, 0); are_long &= are_long - 1)
                ids = _mm256_mask_set1_epi32(ids, (__mmask8)_blsi_u32(are_long),
                                             find_long(vocab, text + tokens[_tzcnt_u32(are_long)]));
            _mm256_storeu_si256((__m256i *)tokens, ids);
        }
    }
    look_up_avx2(vocab, text, tokens, count);
}

static const usp_word_kernels words_avx512 = { find_avx512, look_up_avx512 };
#endif

const usp_word_kernels *usp_words_at(usp_level level)
{
#if USP_HAVE_AVX2
    if (level != USP_LEVEL_PLAIN)
        return level == USP_LEVEL_AVX2 ? &words_avx2 : &words_avx512;
#endif
    (void)level;
    return &words_plain;
}
