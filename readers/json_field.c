#include "readers/json_field.h"

#include <string.h>
#include <utf8proc.h>

#define INLINE static inline __attribute__((always_inline))

enum { REPLACEMENT = 0xFFFD };

bool usp_json_path_parse(const char *name, usp_json_path *out)
{
    *out = (usp_json_path){ 0 };
    if (strlen(name) > USP_FIELD_LONGEST)
        return false;
    for (uint8_t size = 0;; name++) {
        if (*name && *name != '.') {
            name += name[0] == '\\' && name[1];
            out->text[size++] = (uint8_t)*name;
            continue;
        }
        if (size == out->starts[out->count])
            return false;
        out->starts[++out->count] = size;
        if (!*name)
            return true;
    }
}

/* The control character after the line stops every loop, so few need to look at `end`. */
typedef struct scanner {
    uint8_t *at, *end;
    uint8_t *to; /* the free part of the scratch space */
} scanner;

/* The loops over a string's bytes. They are constants, so the compiler puts them in line. */
typedef struct kernels {
    size_t stride;
    /* How many of the next `stride` bytes come before a quote, a backslash or a control character.
     */
    size_t (*run)(const uint8_t *text);
    /* Decodes up to one of those, but may go on through short escapes. Optional. */
    void (*decode)(scanner *s);
} kernels;

typedef struct string {
    uint8_t *text;
    size_t size;
    bool wide;
    const uint8_t *bad_escape;
} string;

INLINE uint8_t next_mark(scanner *s)
{
    if (*s->at == ' ') { /* as most writers put after a colon or a comma */
        s->at++;
        __asm__ volatile(""); /* a branch is foreseen; arithmetic would wait for the byte */
    }
    while (__builtin_expect(*s->at <= ' ', 0) && s->at < s->end &&
           (*s->at == ' ' || *s->at == '\t' || *s->at == '\r' || *s->at == '\n'))
        s->at++;
    return *s->at;
}

/* Each digit's value, plus 16 to tell it from the other bytes. */
/* clang-format off */
static const uint8_t hex_digits[256] = {
    ['0'] = 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    ['A'] = 26, 27, 28, 29, 30, 31,
    ['a'] = 26, 27, 28, 29, 30, 31,
};
/* clang-format on */

static const uint8_t short_escapes[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* The value of \uXXXX, or -1. */
INLINE int32_t code_unit(const uint8_t *text)
{
    int32_t a = hex_digits[text[2]], b = hex_digits[text[3]], c = hex_digits[text[4]],
            d = hex_digits[text[5]];
    return text[0] == '\\' && text[1] == 'u' && a & b & c & d & 16
               ? (a & 15) << 12 | (b & 15) << 8 | (c & 15) << 4 | (d & 15)
               : -1;
}

INLINE bool take_escape(scanner *s, bool keep, string *out)
{
    uint8_t *escape = s->at, meant = short_escapes[escape[1]];
    if (meant) {
        if (keep)
            *s->to++ = meant;
        s->at += 2;
        return true;
    }
    int32_t c = code_unit(escape);
    if (c < 0)
        return false;
    s->at += 6;
    if (!keep)
        return true;
    if (c >> 10 == 0xD800 >> 10 && code_unit(s->at) >> 10 == 0xDC00 >> 10) {
        c = 0x10000 + ((c & 0x3FF) << 10 | (code_unit(s->at) & 0x3FF));
        s->at += 6;
    } else if (!c || c >> 11 == 0xD800 >> 11) {
        c = REPLACEMENT;
        out->bad_escape = out->bad_escape ? out->bad_escape : escape;
    }
    out->wide |= c > 0x7F;
    s->to += utf8proc_encode_char(c, s->to);
    return true;
}

INLINE void pass_run(scanner *s, kernels use, bool copy)
{
    for (size_t size = use.stride; size == use.stride; s->at += size) {
        size = use.run(s->at);
        if (copy) {
            memcpy(s->to, s->at, use.stride);
            s->to += size;
        }
    }
}

/* Lines repeat their keys, so branches foresee where one ends sooner than a vector finds it. */
INLINE void pass_short_key(scanner *s)
{
    for (int i = 0; i < 12 && *s->at > '"' && *s->at != '\\'; i++)
        s->at++;
}

/* From an opening quote to after the closing one. `out` means something only with `keep`. */
INLINE bool take_string(scanner *s, kernels use, bool key, bool keep, string *out)
{
    uint8_t *start = ++s->at;
    if (key)
        pass_short_key(s);
    if (!key || *s->at != '"')
        pass_run(s, use, false);
    *out = (string){ .text = start, .size = (size_t)(s->at - start) };
    if (__builtin_expect(*s->at != '"', 0)) {
        if (keep) {
            out->text = memcpy(s->to, start, out->size);
            s->to += out->size;
        }
        while (*s->at != '"') {
            bool is_short = s->at[1] != 'u'; /* where there is one long escape, there are many */
            if (*s->at != '\\' || !take_escape(s, keep, out))
                return false;
            if (use.decode && keep && is_short)
                use.decode(s);
            else if (*s->at != '\\')
                pass_run(s, use, keep);
        }
        out->size = keep ? (size_t)(s->to - out->text) : 0;
    }
    s->at++;
    return true;
}

INLINE bool pass_digits(scanner *s)
{
    const uint8_t *start = s->at;
    while (*s->at >= '0' && *s->at <= '9')
        s->at++;
    return s->at > start;
}

INLINE bool pass_word(scanner *s, const char *word)
{
    bool found = memcmp(s->at, word, strlen(word)) == 0;
    s->at += found ? strlen(word) : 0;
    return found;
}

/* Python writes NaN and Infinity, though the standard has no such numbers. */
INLINE bool pass_scalar(scanner *s)
{
    bool negative = *s->at == '-';
    s->at += negative;
    if (*s->at == '0')
        s->at++;
    else if (!pass_digits(s))
        return pass_word(s, "Infinity") ||
               (!negative && (pass_word(s, "null") || pass_word(s, "true") ||
                              pass_word(s, "false") || pass_word(s, "NaN")));
    if (pass_word(s, ".") && !pass_digits(s))
        return false;
    if ((*s->at | 0x20) != 'e')
        return true;
    s->at++;
    s->at += *s->at == '+' || *s->at == '-';
    return pass_digits(s);
}

INLINE bool is_key(const usp_json_path *path, size_t index, const string *key)
{
    const uint8_t *name = path->text + path->starts[index];
    if (key->size != (size_t)(path->starts[index + 1] - path->starts[index]) || key->bad_escape)
        return false;
    size_t same = 0;
    while (same < key->size && name[same] == key->text[same])
        same++;
    return same == key->size;
}

typedef struct search {
    scanner scan;
    const usp_json_path *path;
    size_t depth;
    size_t on_path; /* how many of the open objects, from the outermost, lead to the field */
    bool wanted;    /* the next value is the field, or should be an object that leads to it */
    usp_fault_kind verdict; /* if the rest of the line is good and has no such key again */
    string field;
} search;

/* Passes a key and its colon. Of two equal keys the later counts, as in most parsers. */
INLINE bool take_key(search *job, kernels use)
{
    scanner *s = &job->scan;
    string key;
    bool matters = job->depth == job->on_path;
    if (next_mark(s) != '"' || !take_string(s, use, true, matters, &key) ||
        (*s->at != ':' && next_mark(s) != ':'))
        return false;
    s->at++;
    job->wanted = matters && is_key(job->path, job->depth - 1, &key);
    if (job->wanted)
        job->verdict =
            job->depth == job->path->count ? USP_FAULT_JSON_NOT_STRING : USP_FAULT_JSON_MISSING;
    return true;
}

INLINE bool take_leaf(search *job, kernels use)
{
    scanner *s = &job->scan;
    string other;
    if (*s->at != '"')
        return pass_scalar(s);
    if (!job->wanted || job->depth != job->path->count)
        return take_string(s, use, false, false, &other);
    job->verdict = USP_FAULT_NONE;
    return take_string(s, use, false, true, &job->field);
}

INLINE usp_fault_kind walk(search *job, kernels use)
{
    scanner *s = &job->scan;
    uint8_t closers[USP_JSON_DEEPEST + 1];
    if (next_mark(s) != '{')
        return pass_word(s, "\xEF\xBB\xBF") ? USP_FAULT_JSON_BOM : USP_FAULT_JSON_NOT_OBJECT;
    for (;;) {
        uint8_t mark = next_mark(s);
        bool opens = mark == '{' || mark == '[';
        if (opens) {
            if (job->depth == USP_JSON_DEEPEST)
                return USP_FAULT_JSON_DEEP;
            job->on_path += job->wanted && mark == '{' && job->depth < job->path->count;
            closers[++job->depth] = mark == '{' ? '}' : ']';
            s->at++;
        } else if (!take_leaf(job, use)) {
            return USP_FAULT_JSON_BROKEN;
        }
        job->wanted = false;

        for (; (mark = next_mark(s)) == closers[job->depth]; opens = false) {
            s->at++;
            job->on_path -= job->on_path == job->depth;
            if (!--job->depth) {
                next_mark(s);
                return s->at == s->end ? job->verdict : USP_FAULT_JSON_BROKEN;
            }
        }
        if (!opens && mark != ',')
            return USP_FAULT_JSON_BROKEN;
        s->at += !opens;
        if (closers[job->depth] == '}' && !take_key(job, use))
            return USP_FAULT_JSON_BROKEN;
    }
}

INLINE usp_fault_kind find(const usp_json_path *path, uint8_t *line, size_t size, uint8_t *scratch,
                           usp_json_found *out, kernels use)
{
    search job = { .path = path, .wanted = true, .verdict = USP_FAULT_JSON_MISSING };
    job.scan.at = line;
    job.scan.end = line + size;
    job.scan.to = scratch;
    usp_fault_kind kind = walk(&job, use);
    *out = (usp_json_found){ job.field.text, job.field.size, job.field.wide,
                             (size_t)(job.scan.at - line) };
    if (kind == USP_FAULT_NONE && job.field.bad_escape) {
        out->at = (size_t)(job.field.bad_escape - line);
        return USP_FAULT_JSON_ESCAPE;
    }
    return kind == USP_FAULT_JSON_BROKEN && out->at == size ? USP_FAULT_JSON_CUT : kind;
}

INLINE size_t run_plain(const uint8_t *text)
{
    size_t size = 0;
    while (size < 32 && text[size] >= ' ' && text[size] != '"' && text[size] != '\\')
        size++;
    return size;
}

static usp_fault_kind find_plain(const usp_json_path *path, uint8_t *line, size_t size,
                                 uint8_t *scratch, usp_json_found *out)
{
    return find(path, line, size, scratch, out, (kernels){ 32, run_plain, NULL });
}

#if USP_HAVE_AVX2
#include <immintrin.h>

USP_AVX2 static inline size_t run_avx2(const uint8_t *text)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)text);
    /* With this bit flipped, the control characters and the quote are the 33 lowest bytes. */
    __m256i flipped = _mm256_xor_si256(bytes, _mm256_set1_epi8(2));
    __m256i low = _mm256_cmpeq_epi8(_mm256_min_epu8(flipped, _mm256_set1_epi8(32)), flipped);
    __m256i backslash = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\\'));
    return _tzcnt_u32((uint32_t)_mm256_movemask_epi8(_mm256_or_si256(low, backslash)));
}

USP_AVX2 static usp_fault_kind find_avx2(const usp_json_path *path, uint8_t *line, size_t size,
                                         uint8_t *scratch, usp_json_found *out)
{
    return find(path, line, size, scratch, out, (kernels){ 32, run_avx2, NULL });
}

USP_AVX512 static inline uint64_t quotes_and_controls(__m512i bytes)
{
    return _mm512_cmple_epu8_mask(_mm512_xor_si512(bytes, _mm512_set1_epi8(2)),
                                  _mm512_set1_epi8(32));
}

USP_AVX512 static inline size_t run_avx512(const uint8_t *text)
{
    __m512i bytes = _mm512_loadu_si512(text);
    return _tzcnt_u64(quotes_and_controls(bytes) |
                      _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8('\\')));
}

/* Writes the bytes that `kept` names side by side, and up to 16 more. Returns their end. */
USP_AVX512 static inline uint8_t *put_kept(uint8_t *to, __m512i bytes, uint64_t kept)
{
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++, kept >>= 16) {
        __m512i wide = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(bytes));
        _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(_mm512_mask_compress_epi32(
                                            wide, (__mmask16)kept, wide)));
        to += _mm_popcnt_u32((uint16_t)kept);
        bytes = _mm512_alignr_epi32(bytes, bytes, 4);
    }
    return to;
}

/* Takes 64 bytes at a time, with no branch for an escape of a quote, a slash, a backslash, LF, CR
 * or tab. */
USP_AVX512 INLINE void decode_avx512(scanner *s)
{
    /* By the exclusive or of a letter's halves. */
    const __m512i letters = _mm512_broadcast_i32x4(
        _mm_setr_epi8('"', 0, 0, 't', 0, 'r', 0, 0, 'n', '\\', 0, 0, 0, '/', 0, 0));
    const __m512i meanings = _mm512_broadcast_i32x4(
        _mm_setr_epi8('"', 0, 0, '\t', 0, '\r', 0, 0, '\n', '\\', 0, 0, 0, '/', 0, 0));
    const uint64_t odd = 0xAAAAAAAAAAAAAAAA;
    for (;; s->at += 64) {
        __m512i bytes = _mm512_loadu_si512(s->at);
        uint64_t backslashes = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8('\\'));
        /* The first, third, ... of each run of backslashes: a borrow tells where the run starts. */
        uint64_t escapes = (((backslashes << 1 | odd) - backslashes) ^ odd) & backslashes;
        __m512i slots = _mm512_and_si512(_mm512_xor_si512(bytes, _mm512_srli_epi16(bytes, 4)),
                                         _mm512_set1_epi8(15));
        uint64_t known = _mm512_cmpeq_epi8_mask(_mm512_shuffle_epi8(letters, slots), bytes);
        uint64_t stops = (quotes_and_controls(bytes) & ~(escapes << 1)) | (escapes & ~(known >> 1));
        s->to = put_kept(s->to, _mm512_mask_shuffle_epi8(bytes, escapes << 1, meanings, slots),
                         ~escapes & (stops - 1) & ~stops);
        if (stops) {
            s->at += _tzcnt_u64(stops);
            return;
        }
    }
}

USP_AVX512 static usp_fault_kind find_avx512(const usp_json_path *path, uint8_t *line, size_t size,
                                             uint8_t *scratch, usp_json_found *out)
{
    return find(path, line, size, scratch, out, (kernels){ 64, run_avx512, decode_avx512 });
}
#endif

usp_json_finder *usp_json_finder_at(usp_level level)
{
#if USP_HAVE_AVX2
    if (level != USP_LEVEL_PLAIN)
        return level == USP_LEVEL_AVX2 ? find_avx2 : find_avx512;
#endif
    (void)level;
    return find_plain;
}
