/* The registry of Kullback-Leibler divergences, and the pairs that it starts with. */
#include "ops/linalg.h"
#include "ops/probability/distribution.h"
#include "ops/probability/divergences.h"

static usp_value *normals(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    return usp_normal_kl(a->p[0], a->p[1], b->p[0], b->p[1]);
}

static usp_value *gammas(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    return usp_gamma_kl(a->p[0], a->p[1], b->p[0], b->p[1]);
}

static usp_value *betas(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    return usp_beta_kl(a->p[0], a->p[1], b->p[0], b->p[1]);
}

/* From what was given, since a logit loses digits of p, and p those of a logit. */
static usp_value *bernoullis(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    bool a_logits = a->given[0] != NULL, b_logits = b->given[0] != NULL;
    return usp_bernoulli_kl(a->p[!a_logits], a_logits, b->p[!b_logits], b_logits);
}

/* ---- Vectors ---- */

/* `x`, after a check that the events are of one size, lest a size of 1 broadcast. */
static usp_value *with_equal_events(const usp_distribution *a, const usp_distribution *b,
                                    usp_value *x)
{
    int64_t k = a->event.sizes[0], other = b->event.sizes[0];
    if (!usp_sizes_fit(k, other))
        return usp_graph_refuse(a->graph, "kl", "the events' sizes differ: %lld and %lld",
                                (long long)k, (long long)other);
    if (k != USP_ANY && other != USP_ANY)
        return x;
    return usp_demand(b, x, usp_equal(a->event_sizes, b->event_sizes),
                      usp_cast(b->event_sizes, b->dtype), "the event's size",
                      "that of the first distribution of a KL");
}

static usp_value *dirichlets(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    usp_value *sizes =
        usp_join_sizes(usp_broadcast_sizes(a->batch_sizes, b->batch_sizes), a->event_sizes);
    usp_value *alpha_b = with_equal_events(a, b, b->p[0]);
    return usp_dirichlet_kl(usp_broadcast_to(a->p[0], sizes), usp_broadcast_to(alpha_b, sizes));
}

static usp_value *diagonals(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    usp_value *mu_b = with_equal_events(a, b, b->p[0]);
    return usp_reduce_sum(usp_normal_kl(a->p[0], a->p[1], mu_b, b->p[1]), -1);
}

static usp_value *factor_of(const usp_distribution *d)
{
    return d->family == USP_MULTIVARIATE_NORMAL_FULL ? d->p[2] : usp_matrix_diag(d->p[1]);
}

static usp_value *matrix_sums(usp_value *x)
{
    return usp_reduce_sum(usp_reduce_sum(x, -1), -1);
}

static usp_value *times(double number, usp_value *x)
{
    return usp_mul(usp_scalar_like(x, number), x);
}

/* Rounding in the two factors swamps the difference of covariances that are nearly equal. There the
 * spread is a series in A = inverse(L) (sigma_a - sigma_b) inverse(L)', where L is b's factor. */
static usp_value *refined(const usp_distribution *a, const usp_distribution *b, usp_value *factor,
                          usp_value *spread)
{
    usp_value *change = usp_sub(a->p[1], b->p[1]);
    change = usp_triangular_solve(
        factor, false, usp_matrix_transpose(usp_triangular_solve(factor, false, change)));

    usp_value *size = matrix_sums(usp_square(usp_stop_gradient(change)));
    usp_value *near = usp_less(size, usp_real(a, a->dtype == USP_FLOAT32 ? 1e-4 : 1e-7));
    usp_value *small =
        usp_select(usp_expand_dims(usp_expand_dims(near, -1), -1), change, usp_real(a, 0));
    usp_value *squared = usp_batch_matmul(small, false, small, false);
    usp_value *later = usp_mul(squared, usp_sub(times(1.0 / 8, squared), times(1.0 / 6, small)));
    return usp_select(near, matrix_sums(usp_add(times(0.25, usp_square(small)), later)), spread);
}

/* Where b is standard, a's factor is triangular. Its diagonal counts as so many normals of one
 * dimension, and each other element adds half its square. */
static usp_value *multivariates(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)context;
    usp_value *first = factor_of(a), *second = with_equal_events(a, b, factor_of(b));
    usp_value *zero = usp_real(a, 0);
    usp_value *change = usp_triangular_solve(second, false, usp_sub(first, second));
    usp_value *shear = usp_sub(change, usp_matrix_diag(usp_matrix_diag_part(change)));
    usp_value *scales =
        usp_normal_kl(zero, usp_matrix_diag_part(first), zero, usp_matrix_diag_part(second));
    usp_value *spread =
        usp_add(usp_reduce_sum(scales, -1), times(0.5, matrix_sums(usp_square(shear))));
    if (a->family == b->family)
        spread = refined(a, b, second, spread);
    usp_value *shift =
        usp_triangular_solve(second, false, usp_expand_dims(usp_sub(a->p[0], b->p[0]), -1));
    return usp_add(spread, times(0.5, matrix_sums(usp_square(shift))));
}

/* ---- The registry ---- */

typedef struct entry {
    usp_kl_fn *fn;
    void *context;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the table */
static entry table[USP_FAMILY_LIMIT][USP_FAMILY_LIMIT] = {
    [USP_NORMAL][USP_NORMAL] = { normals, NULL },
    [USP_GAMMA][USP_GAMMA] = { gammas, NULL },
    [USP_BETA][USP_BETA] = { betas, NULL },
    [USP_BERNOULLI][USP_BERNOULLI] = { bernoullis, NULL },
    [USP_DIRICHLET][USP_DIRICHLET] = { dirichlets, NULL },
    [USP_MULTIVARIATE_NORMAL_DIAG][USP_MULTIVARIATE_NORMAL_DIAG] = { diagonals, NULL },
    [USP_MULTIVARIATE_NORMAL_DIAG][USP_MULTIVARIATE_NORMAL_FULL] = { multivariates, NULL },
    [USP_MULTIVARIATE_NORMAL_FULL][USP_MULTIVARIATE_NORMAL_DIAG] = { multivariates, NULL },
    [USP_MULTIVARIATE_NORMAL_FULL][USP_MULTIVARIATE_NORMAL_FULL] = { multivariates, NULL },
};

usp_status usp_register_kl(usp_family a, usp_family b, usp_kl_fn *fn, void *context, usp_error *err)
{
    if (!fn)
        return usp_fail(err, USP_EINVAL, "register_kl: no function given");
    if (!usp_family_row_of(a) || !usp_family_row_of(b))
        return usp_fail(err, USP_EINVAL, "register_kl: %d is not a family",
                        (int)(usp_family_row_of(a) ? b : a));
    pthread_mutex_lock(&lock);
    bool taken = table[a][b].fn != NULL;
    if (!taken)
        table[a][b] = (entry){ fn, context };
    pthread_mutex_unlock(&lock);
    return taken ? usp_fail(err, USP_ESTATE, "register_kl: KL(%s || %s) has a function already",
                            usp_family_name(a), usp_family_name(b))
                 : USP_OK;
}

/* The pair with the fewest steps to parents. Of two, the one that is nearer to `a`. */
static entry nearest(usp_family a, usp_family b)
{
    entry best = { 0 };
    int fewest = 0, up = 0;
    pthread_mutex_lock(&lock);
    for (usp_family x = a; x; x = usp_family_row_of(x)->parent, up++) {
        int steps = up;
        for (usp_family y = b; y; y = usp_family_row_of(y)->parent, steps++)
            if (table[x][y].fn && (!best.fn || steps < fewest)) {
                best = table[x][y];
                fewest = steps;
            }
    }
    pthread_mutex_unlock(&lock);
    return best;
}

static bool is_known_to_be(const usp_tensor *type, usp_shape shape)
{
    return usp_sizes_known(type) && type->rank == shape.rank &&
           !memcmp(type->shape, shape.sizes, (size_t)shape.rank * sizeof *shape.sizes);
}

usp_value *usp_kl(const usp_distribution *a, const usp_distribution *b)
{
    if (!a || !b)
        return a || b ? usp_graph_refuse((a ? a : b)->graph, "kl", "a distribution is NULL") : NULL;
    if (a->graph != b->graph)
        return usp_graph_refuse(a->graph, "kl", "the distributions belong to different graphs");
    entry found = nearest(a->family, b->family);
    if (!found.fn)
        return usp_graph_refuse(a->graph, "kl", "no function is registered for KL(%s || %s)",
                                a->row.name, b->row.name);
    if (a->dtype != b->dtype)
        return usp_graph_refuse(a->graph, "kl", "the parameters' dtypes differ: %s and %s",
                                usp_dtype_name(a->dtype), usp_dtype_name(b->dtype));

    usp_value *sizes = usp_broadcast_sizes(a->batch_sizes, b->batch_sizes);
    usp_value *kl = sizes ? found.fn(found.context, a, b) : NULL;
    if (!kl)
        return usp_graph_refuse(a->graph, "kl", "the function for KL(%s || %s) returned NULL",
                                a->row.name, b->row.name);
    return is_known_to_be(&kl->type, usp_known_sizes(sizes)) ? kl : usp_broadcast_to(kl, sizes);
}
