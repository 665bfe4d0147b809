/* Chooses between panels.c and OpenBLAS, whose bits vary with its thread count and with the sizes
 * of a call. So it gets one thread, and tiles of the result that depend on the shapes alone. */
#include "ops/gemm.h"

#include <cblas.h>
#include <string.h>

#include "ops/blas.h"
#include "ops/family.h"
#include "ops/panels.h"
#include "src/core/cpu.h"
#include "src/core/size.h"

/* Each tile packs its own operands, so smaller ones would waste time. */
#define LONGEST_SIDE 1024
#define WORTH_SHARING 2e6           /* multiplications */
#define WORTH_SHARING_IN_A_LOOP 5e5 /* where the threads are awake, and have nothing to pack */
#define SMALL_FOR_BLAS 1e6
#define SIDE_STEP 8
#define LEAST_SIDE 16 /* that is worth packing into panels */

typedef struct tiling {
    const usp_product *product;
    size_t rows, columns; /* of a tile */
    size_t across;
} tiling;

static void halve(tiling *t)
{
    size_t *side = t->rows >= t->columns ? &t->rows : &t->columns;
    *side = usp_parts(usp_parts(*side, 2), SIDE_STEP) * SIDE_STEP;
}

static void add_bias(const usp_product *p, size_t row, size_t column, size_t count)
{
    size_t size = usp_dtype_size(p->dtype);
    usp_tensor c = { .dtype = p->dtype, .rank = 1, .shape = { (int64_t)count } }, bias = c;
    c.data = (char *)p->c + (row * p->n + column) * size;
    bias.data = (char *)p->bias + column * size;
    usp_add_tensors(&c, &bias, &c);
}

/* With AVX-512, OpenBLAS allocates for a small, untransposed product whose last columns fill at
 * most half a vector, and crashes if it is refused. So those columns are multiplied one by one. */
static int lone_columns(const usp_product *p, int m, int n)
{
    int lanes = (int)(64 / usp_dtype_size(p->dtype));
    bool allocates = !p->transpose_a && !p->transpose_b && p->k >= 2 * (size_t)lanes &&
                     n % lanes <= lanes / 2 && (double)m * n * (double)p->k <= SMALL_FOR_BLAS;
    return allocates ? n % lanes : 0;
}

static void multiply_tile(void *context, size_t tile)
{
    const tiling *t = context;
    const usp_product *p = t->product;
    size_t row = tile / t->across * t->rows, column = tile % t->across * t->columns;
    int m = (int)(p->m - row < t->rows ? p->m - row : t->rows);
    int n = (int)(p->n - column < t->columns ? p->n - column : t->columns);
    int lda = (int)(p->transpose_a ? p->m : p->k), ldb = (int)(p->transpose_b ? p->k : p->n);
    size_t a = p->transpose_a ? row : row * p->k, b = p->transpose_b ? column * p->k : column;
    size_t c = row * p->n + column;
    CBLAS_TRANSPOSE ta = p->transpose_a ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE tb = p->transpose_b ? CblasTrans : CblasNoTrans;
    int k = (int)p->k, ldc = (int)p->n, most = n - lone_columns(p, m, n);

    usp_blas_enter();
    if (p->dtype == USP_FLOAT32) {
        const float *x = (const float *)p->a + a, *y = (const float *)p->b + b;
        float *z = (float *)p->c + c;
        if (most)
            cblas_sgemm(CblasRowMajor, ta, tb, m, most, k, 1, x, lda, y, ldb, 0, z, ldc);
        for (int j = most; j < n; j++)
            cblas_sgemv(CblasRowMajor, ta, m, k, 1, x, lda, y + j, ldb, 0, z + j, ldc);
    } else {
        const double *x = (const double *)p->a + a, *y = (const double *)p->b + b;
        double *z = (double *)p->c + c;
        if (most)
            cblas_dgemm(CblasRowMajor, ta, tb, m, most, k, 1, x, lda, y, ldb, 0, z, ldc);
        for (int j = most; j < n; j++)
            cblas_dgemv(CblasRowMajor, ta, m, k, 1, x, lda, y + j, ldb, 0, z + j, ldc);
    }
    usp_blas_leave();
    for (size_t i = 0; p->bias && i < (size_t)m; i++)
        add_bias(p, row + i, column, (size_t)n);
}

static bool uses_panels(const usp_product *p)
{
    return p->dtype == USP_FLOAT32 && p->m >= LEAST_SIDE && p->n >= LEAST_SIDE &&
           p->k >= LEAST_SIDE && usp_cpu_fma();
}

size_t usp_gemm_threads(const usp_pool *pool, const usp_product *product)
{
    double shares = (double)product->m * (double)product->n * (double)product->k /
                    (product->packed_b ? WORTH_SHARING_IN_A_LOOP : WORTH_SHARING);
    int threads = usp_pool_threads(pool);
    return shares + 1 < threads ? (size_t)shares + 1 : (size_t)threads;
}

size_t usp_gemm_room(const usp_pool *pool, const usp_product *product)
{
    return uses_panels(product) ? usp_gemm_threads(pool, product) * USP_PANELS_ROOM : 0;
}

size_t usp_gemm_packed_size(const usp_product *product)
{
    return uses_panels(product)
               ? product->k * usp_parts(product->n, USP_PANEL) * USP_PANEL * sizeof(float)
               : 0;
}

void usp_gemm_pack(const usp_product *product, void *packed_b)
{
#if USP_HAVE_AVX2
    usp_panels_pack_all(product, packed_b);
#else
    (void)product;
    (void)packed_b;
#endif
}

void usp_gemm(usp_pool *pool, const usp_product *product, void *room)
{
    size_t m = product->m, n = product->n, k = product->k;
    if (!m || !n || !k) { /* BLAS may print a complaint about a leading size of 0 */
        memset(product->c, 0, m * n * usp_dtype_size(product->dtype));
        for (size_t row = 0; product->bias && n && row < m; row++)
            add_bias(product, row, 0, n);
        return;
    }
#if USP_HAVE_AVX2
    if (uses_panels(product)) {
        usp_panels_multiply(pool, product, usp_cpu_avx512() ? usp_patches_avx512 : usp_patches_avx2,
                            room);
        return;
    }
#else
    (void)room;
#endif
    tiling t = { .product = product, .rows = m, .columns = n };
    if ((double)m * (double)n * (double)k >= WORTH_SHARING) {
        do
            halve(&t);
        while (t.rows > LONGEST_SIDE || t.columns > LONGEST_SIDE);
    }
    t.across = usp_parts(n, t.columns);
    usp_pool_for(pool, usp_parts(m, t.rows) * t.across, multiply_tile, &t);
}

static void set_up_blas(void)
{
    openblas_set_num_threads(1);
}

bool usp_gemm_prepare(const usp_value *input, const char *what)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_blas);
    return usp_blas_reserve(input, what);
}
