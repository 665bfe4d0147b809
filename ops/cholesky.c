/* The Cholesky factor, and the triangles that its gradient is made of. */
#include <f77blas.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "ops/blas.h"
#include "ops/gemm.h"
#include "ops/linalg.h"

enum { CHOLESKY, LOWER_TRIANGLE };

typedef struct label {
    const char *owner, *name;
} label;

usp_status usp_square_type(const usp_tensor *x, usp_tensor *type, usp_error *err)
{
    if (!usp_is_float(x->dtype) || x->rank < 2 ||
        !usp_sizes_fit(x->shape[x->rank - 2], x->shape[x->rank - 1]))
        return usp_wrong_type("square matrices of float32 or float64", x, err);
    *type = *x;
    int64_t *sides = type->shape + x->rank - 2;
    sides[0] = sides[1] = sides[0] == USP_ANY ? sides[1] : sides[0];
    if (sides[0] > INT_MAX)
        return usp_wrong_type("sizes below 2^31", x, err);
    return USP_OK;
}

usp_member_name usp_member_text(const usp_tensor *matrices, size_t member)
{
    usp_member_name name = { "" };
    size_t index[USP_MAX_RANK] = { 0 }, used = 0;
    int rank = matrices->rank - 2;
    for (int i = rank - 1; i >= 0; i--) {
        index[i] = member % (size_t)matrices->shape[i];
        member /= (size_t)matrices->shape[i];
    }
    for (int i = 0; i < rank; i++)
        used += (size_t)snprintf(name.text + used, sizeof name.text - used, "%s%zu%s",
                                 i ? "," : " in batch member [", index[i], i + 1 < rank ? "" : "]");
    return name;
}

static usp_status square_shape(const usp_call *call, usp_error *err)
{
    return usp_square_type(call->in[0], call->out, err);
}

static void set_real(const usp_tensor *x, size_t i, double number)
{
    if (x->dtype == USP_FLOAT32)
        ((float *)x->data)[i] = (float)number;
    else
        ((double *)x->data)[i] = number;
}

static void copy_lower(const usp_tensor *from, const usp_tensor *to, size_t member, size_t k)
{
    size_t width = usp_dtype_size(to->dtype);
    for (size_t row = 0; row < k; row++) {
        size_t start = (member * k + row) * k * width, kept = (row + 1) * width;
        memcpy((char *)to->data + start, (const char *)from->data + start, kept);
        memset((char *)to->data + start + kept, 0, k * width - kept);
    }
}

typedef struct factoring {
    const usp_tensor *a, *out;
    size_t k, members, per_tile;
} factoring;

/* A failure leaves NaN in the matrix's first element. */
static void factor_tile(void *context, size_t tile)
{
    const factoring *f = context;
    for (size_t i = tile * f->per_tile; i < f->members && i < (tile + 1) * f->per_tile; i++) {
        size_t start = i * f->k * f->k;
        char side = 'U'; /* LAPACK's matrices are by columns */
        blasint k = (blasint)f->k, info = 0;
        copy_lower(f->a, f->out, i, f->k);
        usp_blas_enter();
        if (f->out->dtype == USP_FLOAT32)
            BLASFUNC(spotrf)(&side, &k, (float *)f->out->data + start, &k, &info);
        else
            BLASFUNC(dpotrf)(&side, &k, (double *)f->out->data + start, &k, &info);
        usp_blas_leave();

        /* OpenBLAS lets NaN and infinity pass. Any in a row reaches its diagonal. */
        bool good = info == 0;
        for (size_t j = 0; good && j < f->k; j++)
            good = isfinite(usp_real_at(f->out, start + j * (f->k + 1)));
        if (!good)
            set_real(f->out, start, NAN);
    }
}

static usp_status cholesky_run(usp_call *call, usp_error *err)
{
    const usp_tensor *out = call->out;
    size_t count = usp_tensor_count(out), k = (size_t)out->shape[out->rank - 1];
    if (!count)
        return USP_OK;
    factoring f = { call->in[0], out, k, count / (k * k),
                    usp_jobs_per_tile((double)(k * k) * (double)k / 3) };
    usp_call_parallel(call, (f.members + f.per_tile - 1) / f.per_tile, factor_tile, &f);

    const label *l = call->attrs;
    for (size_t i = 0; i < f.members; i++)
        if (isnan(usp_real_at(out, i * k * k)))
            return usp_fail(err, USP_EINVAL, "%s%s%s is not positive definite%s",
                            l->owner ? l->owner : "", l->owner ? ": " : "", l->name,
                            usp_member_text(out, i).text);
    return USP_OK;
}

/* With H the lower triangle of L' dL with its diagonal halved, L'^-1 H L^-1 is the gradient of a
 * symmetric matrix. An element below the diagonal also stands for its mirror image. */
static void cholesky_grad(const usp_grad_call *call)
{
    usp_value *l = usp_output(call->node, 0);
    usp_value *h = usp_lower_triangle(usp_triangular_product(l, true, call->dy[0]), 0.5);
    usp_value *g =
        usp_triangular_solve(l, true, usp_matrix_transpose(usp_triangular_solve(l, true, h)));
    call->dx[0] = usp_lower_triangle(usp_add(g, usp_matrix_transpose(g)), 0.5);
}

static usp_status lower_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *out = call->out;
    double weight = *(const double *)call->attrs;
    size_t count = usp_tensor_count(out), k = (size_t)out->shape[out->rank - 1];
    for (size_t i = 0; i * k * k < count; i++) {
        copy_lower(call->in[0], out, i, k);
        for (size_t at = i * k * k; at < (i + 1) * k * k; at += k + 1)
            set_real(out, at, weight == 0 ? 0 : weight * usp_real_at(out, at));
    }
    return USP_OK;
}

static void lower_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_lower_triangle(call->dy[0], *(const double *)call->node->attrs);
}

#define FUNCTIONS(op) \
    .flags = USP_OP_PURE, .shape = square_shape, .run = op##_run, .grad = op##_grad

const usp_op usp_cholesky_ops[] = {
    [CHOLESKY] = { .name = "cholesky", FUNCTIONS(cholesky) },
    [LOWER_TRIANGLE] = { .name = "lower_triangle", FUNCTIONS(lower) },
    { 0 },
};

usp_value *usp_cholesky_of(usp_value *a, const char *owner, const char *name)
{
    label l = { owner, name };
    if (!usp_gemm_prepare(a, "cholesky"))
        return NULL;
    return usp_node_add(&(usp_node_spec){ .op = &usp_cholesky_ops[CHOLESKY],
                                          .inputs = USP_LIST(a),
                                          .attrs = &l,
                                          .attrs_size = sizeof l });
}

usp_value *usp_cholesky(usp_value *a)
{
    return usp_cholesky_of(a, NULL, "the matrix");
}

usp_value *usp_lower_triangle(usp_value *x, double diagonal)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_cholesky_ops[LOWER_TRIANGLE],
                                          .inputs = USP_LIST(x),
                                          .attrs = &diagonal,
                                          .attrs_size = sizeof diagonal });
}

usp_value *usp_mirror_lower(usp_value *x)
{
    return usp_add(usp_lower_triangle(x, 1), usp_matrix_transpose(usp_lower_triangle(x, 0)));
}

usp_value *usp_matrix_transpose(usp_value *x)
{
    int axes[USP_MAX_RANK] = { 0 }, rank = x ? x->type.rank : 0;
    for (int i = 0; i < rank; i++)
        axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return usp_transpose(x, axes);
}
