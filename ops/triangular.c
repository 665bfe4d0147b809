/* Solves and products with triangular matrices whose batch axes broadcast. A matrix is never copied
 * for the right sides that share it, in a gradient either. */
#include <cblas.h>
#include <limits.h>

#include "ops/blas.h"
#include "ops/broadcast.h"
#include "ops/gemm.h"
#include "ops/linalg.h"

enum { SOLVE, PRODUCT, OUTER };

#define MOST_VECTORS 256 /* in one call of BLAS */

/* Some batch axes, innermost first. Steps are in right sides. */
typedef struct axes {
    int rank;
    size_t count, size[USP_MAX_RANK], step[USP_MAX_RANK];
} axes;

/* Which right sides, each [k, m], go with which matrix. They are taken as lines of vectors: the
 * columns of one side or, where m is 1, the sides along the longest axis that shares a matrix. */
typedef struct pairing {
    axes own, shared; /* along which the matrix changes, and does not */
    size_t k, m;
    size_t length, leading; /* of a line, and its leading size for BLAS */
    bool by_rows;           /* each vector of a line is contiguous */
} pairing;

static void add_axis(axes *a, size_t size, size_t step)
{
    if (a->rank && a->size[a->rank - 1] * a->step[a->rank - 1] == step) {
        a->size[a->rank - 1] *= size;
    } else {
        a->size[a->rank] = size;
        a->step[a->rank++] = step;
    }
    a->count *= size;
}

static size_t offset_in(const axes *a, size_t index)
{
    size_t offset = 0;
    for (int i = 0; i < a->rank; index /= a->size[i++])
        offset += index % a->size[i] * a->step[i];
    return offset;
}

/* `sides` is not empty, and the matrices' batch broadcasts to its. */
static pairing sort_axes(const usp_tensor *matrices, const usp_tensor *sides)
{
    pairing p = { .own.count = 1, .shared.count = 1 };
    p.k = (size_t)sides->shape[sides->rank - 2];
    p.length = p.leading = p.m = (size_t)sides->shape[sides->rank - 1];
    size_t step = 1;
    for (int back = 3; back <= sides->rank; back++) {
        size_t size = (size_t)sides->shape[sides->rank - back];
        bool own = back <= matrices->rank && matrices->shape[matrices->rank - back] != 1;
        if (size != 1)
            add_axis(own ? &p.own : &p.shared, size, step);
        step *= size;
    }
    return p;
}

static pairing pair_up(const usp_tensor *matrices, const usp_tensor *sides)
{
    pairing p = sort_axes(matrices, sides);
    int longest = -1;
    for (int i = 0; p.m == 1 && i < p.shared.rank; i++)
        if (p.shared.size[i] > p.length && p.shared.step[i] * p.k <= INT_MAX) {
            longest = i;
            p.length = p.shared.size[i];
        }
    if (longest >= 0) {
        p.by_rows = true;
        p.leading = p.shared.step[longest] * p.k;
        p.shared.count /= p.length;
        p.shared.size[longest] = 1;
    }
    return p;
}

/* What one call of BLAS takes. Each matrix has pieces_each() of them. */
typedef struct piece {
    size_t start;
    int vectors;
} piece;

static size_t pieces_in_line(const pairing *p)
{
    return (p->length + MOST_VECTORS - 1) / MOST_VECTORS;
}

static size_t pieces_each(const pairing *p)
{
    return p->shared.count * pieces_in_line(p);
}

static piece piece_of(const pairing *p, size_t matrix, size_t index)
{
    size_t first = index % pieces_in_line(p) * MOST_VECTORS, left = p->length - first;
    size_t side = offset_in(&p->own, matrix) + offset_in(&p->shared, index / pieces_in_line(p));
    return (piece){ side * p->k * p->m + first * (p->by_rows ? p->leading : 1),
                    (int)(left < MOST_VECTORS ? left : MOST_VECTORS) };
}

static double cost_of_piece(const pairing *p)
{
    return (double)(p->k * p->k) * (double)(p->length < MOST_VECTORS ? p->length : MOST_VECTORS);
}

typedef struct work {
    const usp_call *call;
    pairing pairs;
    void (*job)(const struct work *w, size_t index);
    size_t count, per_tile;
} work;

static void work_tile(void *context, size_t tile)
{
    const work *w = context;
    for (size_t i = tile * w->per_tile; i < w->count && i < (tile + 1) * w->per_tile; i++)
        w->job(w, i);
}

static void share(work *w, size_t count, double cost)
{
    w->count = count;
    w->per_tile = usp_jobs_per_tile(cost);
    usp_call_parallel(w->call, (count + w->per_tile - 1) / w->per_tile, work_tile, w);
}

static usp_status paired_type(const usp_tensor *lower, const usp_tensor *b, usp_tensor *out,
                              usp_error *err)
{
    usp_tensor left = { 0 }, right = *b;
    usp_status st = usp_square_type(lower, &left, err);
    if (st != USP_OK)
        return st;
    if (lower->dtype != b->dtype)
        return usp_mismatch("dtypes differ", lower, b, err);
    int64_t k = left.shape[left.rank - 1];
    if (b->rank < 2 || !usp_sizes_fit(k, b->shape[b->rank - 2]))
        return usp_mismatch("the right side must be matrices with as many rows", lower, b, err);
    if (b->shape[b->rank - 1] > INT_MAX)
        return usp_wrong_type("sizes below 2^31", b, err);

    left.rank -= 2;
    right.rank -= 2;
    usp_call batches = { .in = (const usp_tensor *[]){ &left, &right }, .in_count = 2, .out = out };
    if (usp_broadcast_shape(&batches, NULL) != USP_OK)
        return usp_mismatch("the batches do not broadcast", lower, b, err);
    out->dtype = b->dtype;
    out->shape[out->rank++] = k == USP_ANY ? b->shape[b->rank - 2] : k;
    out->shape[out->rank++] = b->shape[b->rank - 1];
    return USP_OK;
}

static usp_status apply_shape(const usp_call *call, usp_error *err)
{
    return paired_type(call->in[0], call->in[1], call->out, err);
}

static void apply_piece(const work *w, size_t index)
{
    const pairing *p = &w->pairs;
    const usp_tensor *lower = w->call->in[0], *out = w->call->out;
    size_t matrix = index / pieces_each(p), start = matrix * p->k * p->k;
    piece at = piece_of(p, matrix, index % pieces_each(p));
    bool solves = w->call->node->op == &usp_triangular_ops[SOLVE];

    /* Vectors that are rows meet the transposed matrix from the other side. */
    CBLAS_SIDE side = p->by_rows ? CblasRight : CblasLeft;
    CBLAS_TRANSPOSE t = *(const bool *)w->call->attrs != p->by_rows ? CblasTrans : CblasNoTrans;
    int k = (int)p->k, rows = p->by_rows ? at.vectors : k, columns = p->by_rows ? k : at.vectors;
    usp_blas_enter();
    if (out->dtype == USP_FLOAT32)
        (solves ? cblas_strsm : cblas_strmm)(CblasRowMajor, side, CblasLower, t, CblasNonUnit, rows,
                                             columns, 1, (const float *)lower->data + start, k,
                                             (float *)out->data + at.start, (int)p->leading);
    else
        (solves ? cblas_dtrsm : cblas_dtrmm)(CblasRowMajor, side, CblasLower, t, CblasNonUnit, rows,
                                             columns, 1, (const double *)lower->data + start, k,
                                             (double *)out->data + at.start, (int)p->leading);
    usp_blas_leave();
}

/* BLAS works in place, so the output starts as the right sides. */
static void spread_sides(const usp_tensor *b, const usp_tensor *out)
{
    if (usp_tensor_count(b) == usp_tensor_count(out)) {
        memcpy(out->data, b->data, usp_tensor_bytes(out));
        return;
    }
    pairing p = sort_axes(b, out);
    size_t bytes = p.k * p.m * usp_dtype_size(out->dtype);
    for (size_t i = 0; i < p.own.count; i++)
        for (size_t j = 0; j < p.shared.count; j++)
            memcpy((char *)out->data + (offset_in(&p.own, i) + offset_in(&p.shared, j)) * bytes,
                   (const char *)b->data + i * bytes, bytes);
}

static usp_status product_run(usp_call *call, usp_error *err)
{
    (void)err;
    if (!usp_tensor_count(call->out))
        return USP_OK;
    spread_sides(call->in[1], call->out);
    work w = { .call = call, .pairs = pair_up(call->in[0], call->out), .job = apply_piece };
    share(&w, w.pairs.own.count * pieces_each(&w.pairs), cost_of_piece(&w.pairs));
    return USP_OK;
}

static usp_status solve_run(usp_call *call, usp_error *err)
{
    const usp_tensor *lower = call->in[0];
    size_t count = usp_tensor_count(lower), k = (size_t)lower->shape[lower->rank - 1];
    for (size_t row = 0; row * k < count; row++)
        if (usp_real_at(lower, row * k + row % k) == 0)
            return usp_fail(err, USP_EINVAL, "element %zu of the diagonal is 0%s", row % k,
                            usp_member_text(lower, row / k).text);
    return product_run(call, err);
}

/* The lower triangle of u v', summed over the sides that share each of input 2's matrices. Both
 * have the whole batch. */
static usp_value *outer(usp_value *u, usp_value *v, usp_value *lower)
{
    return usp_apply(&usp_triangular_ops[OUTER], USP_LIST(u, v, lower));
}

static usp_status outer_shape(const usp_call *call, usp_error *err)
{
    usp_tensor paired = { 0 };
    const usp_tensor *u = call->in[0], *v = call->in[1];
    usp_status st = paired_type(call->in[2], u, &paired, err);
    bool fits = u->dtype == v->dtype && u->rank == v->rank && u->rank == paired.rank;
    for (int i = 0; fits && i < u->rank; i++)
        fits =
            usp_sizes_fit(u->shape[i], v->shape[i]) && usp_sizes_fit(u->shape[i], paired.shape[i]);
    if (st == USP_OK && !fits)
        return usp_mismatch("the sides must both have the whole batch", u, v, err);
    *call->out = *call->in[2];
    return st;
}

static void sum_outer_products(const work *w, size_t matrix)
{
    const pairing *p = &w->pairs;
    const usp_tensor *u = w->call->in[0], *v = w->call->in[1], *out = w->call->out;
    size_t width = usp_dtype_size(out->dtype);
    void *sum = (char *)out->data + matrix * p->k * p->k * width;
    CBLAS_TRANSPOSE tu = p->by_rows ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE tv = p->by_rows ? CblasNoTrans : CblasTrans;
    int k = (int)p->k, leading = (int)p->leading;
    for (size_t i = 0; i < pieces_each(p); i++) {
        piece at = piece_of(p, matrix, i);
        usp_blas_enter();
        if (out->dtype == USP_FLOAT32)
            cblas_sgemm(CblasRowMajor, tu, tv, k, k, at.vectors, 1,
                        (const float *)u->data + at.start, leading,
                        (const float *)v->data + at.start, leading, 1, sum, k);
        else
            cblas_dgemm(CblasRowMajor, tu, tv, k, k, at.vectors, 1,
                        (const double *)u->data + at.start, leading,
                        (const double *)v->data + at.start, leading, 1, sum, k);
        usp_blas_leave();
    }
    for (size_t row = 1; row < p->k; row++)
        memset((char *)sum + ((row - 1) * p->k + row) * width, 0, (p->k - row) * width);
}

static usp_status outer_run(usp_call *call, usp_error *err)
{
    (void)err;
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    if (!usp_tensor_count(call->in[0]))
        return USP_OK;
    work w = { .call = call, .pairs = pair_up(call->out, call->in[0]), .job = sum_outer_products };
    share(&w, w.pairs.own.count, (double)pieces_each(&w.pairs) * cost_of_piece(&w.pairs));
    return USP_OK;
}

static void outer_grad(const usp_grad_call *call)
{
    usp_value *const *in = call->node->inputs;
    for (int i = 0; i < 2; i++)
        if (call->wanted[i])
            call->dx[i] = usp_triangular_product(call->dy[0], i == 1, in[1 - i]);
    call->dx[2] = &usp_no_gradient;
}

static void solve_grad(const usp_grad_call *call)
{
    bool t = *(const bool *)call->node->attrs;
    usp_value *lower = call->node->inputs[0], *x = usp_output(call->node, 0);
    usp_value *db = usp_triangular_solve(lower, !t, call->dy[0]);
    if (call->wanted[0])
        call->dx[0] = usp_neg(t ? outer(x, db, lower) : outer(db, x, lower));
    if (call->wanted[1])
        call->dx[1] = usp_sum_like(db, call->node->inputs[1]);
}

static void product_grad(const usp_grad_call *call)
{
    bool t = *(const bool *)call->node->attrs;
    usp_value *lower = call->node->inputs[0], *b = call->node->inputs[1], *dy = call->dy[0];
    if (call->wanted[0]) {
        usp_value *all = usp_add(b, usp_zeros_like(dy));
        call->dx[0] = t ? outer(all, dy, lower) : outer(dy, all, lower);
    }
    if (call->wanted[1])
        call->dx[1] = usp_sum_like(usp_triangular_product(lower, !t, dy), b);
}

#define FUNCTIONS(op) .flags = USP_OP_PURE, .run = op##_run, .grad = op##_grad

const usp_op usp_triangular_ops[] = {
    [SOLVE] = { .name = "triangular_solve", .shape = apply_shape, FUNCTIONS(solve) },
    [PRODUCT] = { .name = "triangular_product", .shape = apply_shape, FUNCTIONS(product) },
    [OUTER] = { .name = "triangular_outer", .shape = outer_shape, FUNCTIONS(outer) },
    { 0 },
};

static usp_value *build(int row, usp_value *lower, bool transpose, usp_value *b)
{
    if (!usp_gemm_prepare(lower, usp_triangular_ops[row].name))
        return NULL;
    return usp_node_add(&(usp_node_spec){ .op = &usp_triangular_ops[row],
                                          .inputs = USP_LIST(lower, b),
                                          .attrs = &transpose,
                                          .attrs_size = sizeof transpose });
}

usp_value *usp_triangular_solve(usp_value *lower, bool transpose, usp_value *b)
{
    return build(SOLVE, lower, transpose, b);
}

usp_value *usp_triangular_product(usp_value *lower, bool transpose, usp_value *b)
{
    return build(PRODUCT, lower, transpose, b);
}
