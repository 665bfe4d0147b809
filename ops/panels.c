/* A block of b is packed to stay in the second cache, and slivers of 6 rows of a pass over it from
 * the first. Unlike OpenBLAS this never clears c, adds the bias on the way, and fetches the next
 * rows of a while it multiplies. */
#include "ops/panels.h"

#include "src/core/cpu.h"
#include "src/core/size.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#include <string.h>

#define INLINE USP_FMA static inline __attribute__((always_inline))

#define LANES 8
#define BAND 48          /* rows of a transposed a that are packed at once: whole cache lines */
#define MOST_COLUMNS 256 /* of a block of b */
#define TILE_ROWS 768    /* for which packing b again costs little */
#define FEW_ROWS 96
#define TILES_A_THREAD 16

/* An odd number of lines, so that rows use different cache sets. */
#define A_STRIDE (USP_PANEL_DEPTH + USP_LINE)

_Static_assert(sizeof(float) * A_STRIDE * (MOST_COLUMNS + BAND) <= USP_PANELS_ROOM, "room");

/* Zeros stand for what is past the end. */
INLINE __m256 load_up_to(const float *from, size_t at, size_t end)
{
    if (__builtin_expect(at + LANES <= end, 1))
        return _mm256_loadu_ps(from + at);
    if (at >= end)
        return _mm256_setzero_ps();
    return _mm256_maskload_ps(from + at,
                              _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(end - at)),
                                                 _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

/* Turns 8 rows of 4 into 4 half lines of a panel. */
INLINE void transpose(float *to, const float *from, size_t stride)
{
    __m256 r[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        r[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
    __m256 low01 = _mm256_unpacklo_ps(r[0], r[1]), high01 = _mm256_unpackhi_ps(r[0], r[1]);
    __m256 low23 = _mm256_unpacklo_ps(r[2], r[3]), high23 = _mm256_unpackhi_ps(r[2], r[3]);
    float(*line)[USP_PANEL] = (float(*)[USP_PANEL])to;
    _mm256_storeu_ps(line[0], _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(line[1], _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(line[2], _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(line[3], _mm256_shuffle_ps(high01, high23, 0xEE));
}

INLINE void pack_columns(float *to, const float *from, size_t depth, size_t width, size_t stride)
{
    for (size_t j = 0; j < usp_parts(width, USP_PANEL) * USP_PANEL; j += LANES) {
        float *half = to + j / USP_PANEL * USP_PANEL * depth + j % USP_PANEL;
        bool more = j + USP_PANEL + LANES <= width;
        size_t k = 0;
        for (; j + LANES <= width && k + 4 <= depth; k += 4) {
            const float *rows = from + j * stride + k;
            if (more) { /* two of the next panel's rows in turn */
                const float *next = rows + (USP_PANEL + k % USP_LINE / 2) * stride;
                __builtin_prefetch(next);
                __builtin_prefetch(next + stride);
            }
            transpose(half + k * USP_PANEL, rows, stride);
        }
        for (; k < depth; k++)
            for (size_t i = 0; i < LANES; i++)
                half[k * USP_PANEL + i] = j + i < width ? from[(j + i) * stride + k] : 0;
    }
}

INLINE void pack_rows(float *to, const float *from, size_t depth, size_t width, size_t stride)
{
    for (size_t first = 0; first < depth; first += LANES)
        for (size_t j = 0; j < width; j += USP_PANEL)
            for (size_t k = first; k < usp_least(first + LANES, depth); k++) {
                float *line = to + j * depth + k * USP_PANEL;
                if (k + LANES < depth)
                    __builtin_prefetch(from + (k + LANES) * stride + j);
                _mm256_storeu_ps(line, load_up_to(from + k * stride, j, width));
                _mm256_storeu_ps(line + LANES, load_up_to(from + k * stride, j + LANES, width));
            }
}

USP_FMA void usp_panels_pack(void *panels, const void *from, size_t depth, size_t width,
                             size_t k_stride, size_t j_stride)
{
    if (j_stride == 1)
        pack_rows(panels, from, depth, width, k_stride);
    else
        pack_columns(panels, from, depth, width, j_stride);
}

/* A run is a row, which gets A_STRIDE floats. */
INLINE void pack_sliver(float *to, usp_area a)
{
    for (size_t r = 0; r < USP_SLIVER; r++)
        for (size_t k = 0; k < a.length; k += LANES)
            _mm256_store_ps(to + r * A_STRIDE + k,
                            r < a.runs ? load_up_to(a.from + r * a.stride, k, a.length)
                                       : _mm256_setzero_ps());
}

/* A run is a column. Each store's last two floats are written over by the next column's. */
INLINE void pack_band(float *to, usp_area a)
{
    for (size_t k = 0; k < a.runs; k++, to += USP_SLIVER) {
        const float *from = a.from + k * a.stride;
        if (a.length == BAND && k + 1 < a.runs) { /* so there is more to read past the end */
#pragma GCC unroll 8
            for (size_t r = 0; r < BAND; r += USP_SLIVER)
                _mm256_storeu_ps(to + r * A_STRIDE, _mm256_loadu_ps(from + r));
        } else {
            for (size_t r = 0; r < a.length; r += USP_SLIVER)
                _mm256_storeu_ps(to + r * A_STRIDE, load_up_to(from, r, a.length));
        }
    }
}

typedef struct tiling {
    const usp_product *product;
    usp_patches *patches;
    size_t depth;        /* of a block of b */
    size_t down, across; /* tiles */
    char *room;
    atomic_size_t next;
} tiling;

/* The rows and columns of a tile, and one stretch of k. */
typedef struct block {
    size_t row, end_row, column, columns, k, depth;
} block;

/* The rows from `row` that are taken together. */
static inline size_t band_size(const block *b, size_t row, bool transposed)
{
    size_t left = b->end_row - row;
    return usp_least(left, transposed                             ? BAND
                           : left == (size_t)2 * USP_SHORT_SLIVER ? USP_SHORT_SLIVER
                                                                  : USP_SLIVER);
}

INLINE usp_area area_at(const usp_product *p, const block *b, size_t row, bool transposed)
{
    const float *a = p->a;
    if (row >= b->end_row)
        return (usp_area){ 0 };
    if (transposed)
        return (usp_area){ a + b->k * p->m + row, b->depth, band_size(b, row, true), p->m };
    return (usp_area){ a + row * p->k + b->k, band_size(b, row, false), b->depth, p->k };
}

/* A whole sliver is read where it is. */
INLINE void multiply_band(const tiling *t, const block *b, size_t row, float *left,
                          const float *right, bool transposed)
{
    static const float zeros[MOST_COLUMNS];
    const usp_product *p = t->product;
    const float *bias = p->bias ? (const float *)p->bias + b->column : zeros;
    const size_t end = row + band_size(b, row, transposed), width = b->columns;
    usp_area now = area_at(p, b, row, transposed), next = area_at(p, b, end, transposed);
    usp_patch one = { .a = left,
                      .depth = b->depth,
                      .a_stride = A_STRIDE,
                      .addend_stride = b->k ? p->n : 0,
                      .c_stride = p->n,
                      .transposed = transposed,
                      .slivers = usp_parts(end - row, USP_SLIVER) };
    if (transposed) {
        pack_band(left, now);
    } else if (now.runs < USP_SLIVER) {
        pack_sliver(left, now);
    } else {
        one.a = now.from;
        one.a_stride = now.stride;
    }

    for (; row < end; row += USP_SLIVER) {
        one.b = right;
        one.c = (float *)p->c + row * p->n + b->column;
        one.addend = b->k ? one.c : bias;
        t->patches(&one, usp_least(USP_SLIVER, end - row), width, &next);
        one.slivers--;
        one.a += transposed ? USP_SLIVER * A_STRIDE : 0;
    }
}

static const float *pack_block(const usp_product *p, const block *b, float *to)
{
    size_t k_stride = p->transpose_b ? 1 : p->n, j_stride = p->transpose_b ? p->k : 1;
    usp_panels_pack(to, (const float *)p->b + b->k * k_stride + b->column * j_stride, b->depth,
                    b->columns, k_stride, j_stride);
    return to;
}

static size_t stretch_of(const usp_product *p)
{
    return usp_parts(p->k, usp_parts(p->k, USP_PANEL_DEPTH));
}

static size_t packed_place(const usp_product *p, const block *b)
{
    return b->k * usp_parts(p->n, USP_PANEL) * USP_PANEL + b->column * b->depth;
}

void usp_panels_pack_all(const usp_product *product, float *packed_b)
{
    for (block b = { .columns = product->n }; b.k < product->k; b.k += b.depth) {
        b.depth = usp_least(stretch_of(product), product->k - b.k);
        pack_block(product, &b, packed_b + packed_place(product, &b));
    }
}

USP_FMA static void multiply_block(const tiling *t, const block *b, float *room)
{
    const usp_product *p = t->product;
    const float *right = p->packed_b ? (const float *)p->packed_b + packed_place(p, b)
                                     : pack_block(p, b, room + (size_t)BAND * A_STRIDE);
    for (size_t row = b->row; p->transpose_a && row < b->end_row; row += BAND)
        multiply_band(t, b, row, room, right, true);
    for (size_t row = b->row; !p->transpose_a && row < b->end_row; row += band_size(b, row, false))
        multiply_band(t, b, row, room, right, false);
}

/* Where part `i` of `count` nearly equal ones starts, at a multiple of `step`. */
static size_t cut(size_t size, size_t step, size_t i, size_t count)
{
    return usp_least(usp_parts(size, step) * i / count * step, size);
}

static void take_tiles(void *context, size_t worker)
{
    tiling *t = context;
    const usp_product *p = t->product;
    for (size_t tile; (tile = t->next++) < t->down * t->across;) {
        size_t i = tile / t->across, j = tile % t->across;
        block b = { .row = cut(p->m, USP_SLIVER, i, t->down),
                    .end_row = cut(p->m, USP_SLIVER, i + 1, t->down),
                    .column = cut(p->n, USP_PANEL, j, t->across) };
        b.columns = cut(p->n, USP_PANEL, j + 1, t->across) - b.column;
        for (; b.k < p->k; b.k += b.depth) {
            b.depth = usp_least(t->depth, p->k - b.k);
            multiply_block(t, &b, (float *)(t->room + worker * USP_PANELS_ROOM));
        }
    }
}

void usp_panels_multiply(usp_pool *pool, const usp_product *product, usp_patches *patches,
                         void *room)
{
    size_t threads = usp_gemm_threads(pool, product), m = product->m;
    tiling t = { .product = product,
                 .patches = patches,
                 .depth = stretch_of(product),
                 .across = usp_parts(product->n, MOST_COLUMNS),
                 .room = room };
    /* With few rows, reading b is much of the work, so each thread gets its own columns. */
    if (m <= FEW_ROWS && usp_parts(t.across, threads) * threads <= usp_parts(product->n, USP_PANEL))
        t.across = usp_parts(t.across, threads) * threads;
    /* Many tiles even out the threads' speeds. A few must be a multiple of the threads. */
    t.down = usp_least(usp_parts(m, TILE_ROWS), usp_parts(threads * TILES_A_THREAD, t.across));
    while (t.down * t.across % threads && t.down * t.across < threads * TILES_A_THREAD / 2)
        t.down++;
    t.down = usp_least(t.down, usp_parts(m, USP_SLIVER));
    usp_pool_for(pool, usp_least(threads, t.down * t.across), take_tiles, &t);
}
#endif
