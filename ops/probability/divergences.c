/* The usual formulas subtract large terms to leave a small one. These are sums of terms that are
 * each positive, most of them the gap r - 1 - log r of a ratio whose r - 1 is found without
 * rounding r. So they keep their digits for nearly equal distributions and for huge parameters. */
#include "ops/probability/divergences.h"

#include <math.h>

#include "ops/probability/gaps.h"
#include "ops/probability/pointwise.h"
#include "ops/probability/special.h"

enum { NORMAL, GAMMA, BETA, BERNOULLI, DIRICHLET, DIRICHLET_GRAD };

/* Gives the divergence at x[0..3] or, if `slopes` is not NULL, only stores those. */
typedef double formula(const double *x, double *slopes);

static double normal(const double *x, double *slopes)
{
    double z = (x[0] - x[2]) / x[3];
    usp_ratio r = usp_ratio_of(usp_change_of(x[3], x[1]));
    if (!slopes)
        return 0.5 * z * z + 0.5 * r.excess * r.excess + usp_gap(r);
    double spread = r.excess * (r.excess + 2);
    slopes[0] = z / x[3];
    slopes[1] = spread / x[1];
    slopes[2] = -slopes[0];
    slopes[3] = -(z * z + spread) / x[3];
    return 0;
}

static double gamma_pair(const double *x, double *slopes)
{
    usp_change shape = usp_change_of(x[0], x[2]);
    usp_ratio means = usp_ratio_of_products(x[0], x[3], x[2], x[1]);
    if (!slopes)
        return x[2] * usp_gap(means) + usp_shape_gap(shape);
    slopes[0] = usp_shape_gap_by_from(shape) + x[2] / x[0] * means.excess;
    slopes[1] = -x[2] * means.excess / x[1];
    slopes[2] = usp_shape_gap_by_to(shape) - means.log;
    slopes[3] = x[2] * means.excess / x[3];
    return 0;
}

/* ---- Dirichlet: Gamma's divergence for each part, less that of their sum ---- */

static usp_total total_of(const double *x, size_t k)
{
    for (size_t i = 0; i < k; i++)
        if (!(x[i] > 0))
            return (usp_total){ NAN, NAN };
    return usp_total_of(x, k);
}

/* A part's mean under a, over that under b. */
static usp_ratio ratio_of_means(double a, usp_total all_a, double b, usp_total all_b)
{
    usp_ratio r = usp_ratio_of_products(a, all_b.high, b, all_a.high);
    double lost = all_b.low / all_b.high - all_a.low / all_a.high;
    if (fabs(r.excess) < 1)
        r = (usp_ratio){ r.excess + lost * (1 + r.excess), r.log + lost };
    return r;
}

static double dirichlet(const double *a, const double *b, size_t k)
{
    usp_total all_a = total_of(a, k), all_b = total_of(b, k);
    size_t top = 0;
    for (size_t i = 1; i < k; i++)
        top = a[i] > a[top] ? i : top;

    double sum = 0;
    usp_change rest = { 0, 0, 0 };
    for (size_t i = 0; i < k; i++) {
        usp_change part = usp_change_of(a[i], b[i]);
        sum += b[i] * usp_gap(ratio_of_means(a[i], all_a, b[i], all_b));
        if (i == top)
            continue;
        sum += usp_shape_gap(part);
        rest = (usp_change){ rest.from + part.from, rest.to + part.to, rest.by + part.by };
    }
    return k ? sum - usp_shape_gap_growth(usp_change_of(a[top], b[top]), rest) : 0;
}

static void dirichlet_slopes(const double *a, const double *b, size_t k, double *by_a, double *by_b)
{
    usp_total all_a = total_of(a, k), all_b = total_of(b, k);
    usp_change all = { all_a.high, all_b.high,
                       (all_b.high - all_a.high) + (all_b.low - all_a.low) };
    double all_by_a = usp_shape_gap_by_from(all), all_by_b = usp_shape_gap_by_to(all);
    for (size_t i = 0; i < k; i++) {
        usp_change part = usp_change_of(a[i], b[i]);
        usp_ratio means = ratio_of_means(a[i], all_a, b[i], all_b);
        by_a[i] = (usp_shape_gap_by_from(part) - all_by_a) + b[i] / a[i] * means.excess;
        by_b[i] = (usp_shape_gap_by_to(part) - all_by_b) - means.log;
    }
}

static double beta(const double *x, double *slopes)
{
    if (!slopes)
        return dirichlet(x, x + 2, 2);
    dirichlet_slopes(x, x + 2, 2, slopes, slopes + 2);
    return 0;
}

/* ---- Bernoulli ---- */

typedef struct coin {
    double p[2], log[2]; /* of 0 and of 1 */
} coin;

static coin coin_of(double x, bool is_logit)
{
    if (!is_logit)
        return (coin){ { 1 - x, x }, { log1p(-x), log(x) } };
    double odds = exp(-fabs(x)), likely = -log1p(odds);
    coin c;
    c.p[x > 0] = 1 / (1 + odds);
    c.p[!(x > 0)] = odds / (1 + odds);
    c.log[x > 0] = likely;
    c.log[!(x > 0)] = likely - fabs(x);
    return c;
}

/* x[2] and x[3] say whether x[0] and x[1] are logits. */
static double bernoulli(const double *x, double *slopes)
{
    bool a_is_logit = x[2] != 0, b_is_logit = x[3] != 0;
    coin a = coin_of(x[0], a_is_logit), b = coin_of(x[1], b_is_logit);
    double rise = a.p[1] < 0.5 ? b.p[1] - a.p[1] : a.p[0] - b.p[0];
    if (a_is_logit && b_is_logit && fabs(x[1] - x[0]) < 1)
        rise = a.p[1] * b.p[0] * expm1(x[1] - x[0]);
    if (isnan(a.log[0] + a.log[1] + b.log[0] + b.log[1]))
        rise = NAN;

    double sum = 0, logs[2]; /* of b's probabilities over a's */
    for (int side = 0; side < 2; side++) {
        double p = a.p[side], change = side ? rise : -rise;
        bool near = fabs(change) < p / 2;
        logs[side] = near                         ? log1p(change / p)
                     : a.log[side] == b.log[side] ? 0
                                                  : b.log[side] - a.log[side];
        if (near)
            sum -= p * usp_log1p_minus(change / p);
        else if (logs[side] == -INFINITY)
            sum += INFINITY;
        else
            sum += p > 0 ? change - p * logs[side] : change;
    }
    if (slopes) {
        double variance = a.p[0] * a.p[1], by_p = logs[0] - logs[1];
        slopes[0] = !a_is_logit ? by_p : variance == 0 ? 0 : variance * by_p;
        slopes[1] = b_is_logit    ? rise
                    : a.p[1] == 0 ? 1 / b.p[0]
                    : a.p[0] == 0 ? -1 / b.p[1]
                                  : rise / (b.p[0] * b.p[1]);
    }
    return sum;
}

/* ---- The ops ---- */

static void map(const usp_points *points, formula *f, bool want_slopes)
{
    for (size_t i = 0; i < points->count; i++) {
        double x[4], slopes[4] = { 0 };
        for (int k = 0; k < 4; k++)
            x[k] = points->in[k][i];
        points->out[0][i] = f(x, want_slopes ? slopes : NULL);
        for (int k = 0; want_slopes && k < 4; k++)
            points->out[k][i] = slopes[k];
    }
}

#define KERNELS(f)                                   \
    static void f##_value(const usp_points *points)  \
    {                                                \
        map(points, f, false);                       \
    }                                                \
    static void f##_slopes(const usp_points *points) \
    {                                                \
        map(points, f, true);                        \
    }

KERNELS(normal)
KERNELS(gamma_pair)
KERNELS(beta)
KERNELS(bernoulli)

/* Dirichlet's two ops take float64. The second also takes the gradient that flows in. */
static usp_status dirichlet_shape(const usp_call *call, usp_error *err)
{
    if (!usp_types_fit(call->in[0], call->in[1]) || call->in[0]->rank < 1)
        return usp_mismatch("takes vectors of one shape", call->in[0], call->in[1], err);
    usp_tensor batch = *call->in[0];
    batch.shape[--batch.rank] = 0;
    if (call->in_count > 2 && !usp_types_fit(&batch, call->in[2]))
        return usp_mismatch("the gradient does not fit", &batch, call->in[2], err);
    for (size_t i = 0; i < call->out_count; i++)
        call->out[i] = call->in_count > 2 ? *call->in[0] : batch;
    return USP_OK;
}

static usp_status dirichlet_run(usp_call *call, usp_error *err)
{
    (void)err;
    const double *a = call->in[0]->data, *b = call->in[1]->data;
    size_t k = (size_t)call->in[0]->shape[call->in[0]->rank - 1],
           rows = usp_tensor_count(call->out);
    for (size_t row = 0; row < rows; row++)
        ((double *)call->out->data)[row] = k ? dirichlet(a + row * k, b + row * k, k) : 0;
    return USP_OK;
}

static usp_status dirichlet_grad_run(usp_call *call, usp_error *err)
{
    (void)err;
    const double *a = call->in[0]->data, *b = call->in[1]->data, *dy = call->in[2]->data;
    double *by_a = call->out[0].data, *by_b = call->out[1].data;
    size_t k = (size_t)call->in[0]->shape[call->in[0]->rank - 1],
           count = usp_tensor_count(call->out);
    for (size_t at = 0; at < count; at += k, dy++) {
        dirichlet_slopes(a + at, b + at, k, by_a + at, by_b + at);
        for (size_t i = at; i < at + k; i++) {
            by_a[i] = *dy == 0 ? 0 : *dy * by_a[i]; /* masked padding may be NaN */
            by_b[i] = *dy == 0 ? 0 : *dy * by_b[i];
        }
    }
    return USP_OK;
}

static void dirichlet_grad(const usp_grad_call *call)
{
    usp_value *const *in = call->node->inputs;
    usp_value *first = usp_node_add(&(usp_node_spec){ .op = &usp_divergence_ops[DIRICHLET_GRAD],
                                                      .inputs = USP_LIST(in[0], in[1], call->dy[0]),
                                                      .output_count = 2 });
    for (size_t i = 0; first && i < 2; i++)
        call->dx[i] = usp_output(first->node, i);
}

const usp_op usp_divergence_ops[] = {
    [NORMAL] = USP_POINTWISE_ROW("normal_kl", normal_value, normal_slopes),
    [GAMMA] = USP_POINTWISE_ROW("gamma_kl", gamma_pair_value, gamma_pair_slopes),
    [BETA] = USP_POINTWISE_ROW("beta_kl", beta_value, beta_slopes),
    [BERNOULLI] = USP_POINTWISE_ROW("bernoulli_kl", bernoulli_value, bernoulli_slopes),
    [DIRICHLET] = { .name = "dirichlet_kl",
                    .flags = USP_OP_PURE,
                    .shape = dirichlet_shape,
                    .run = dirichlet_run,
                    .grad = dirichlet_grad },
    [DIRICHLET_GRAD] = { .name = "dirichlet_kl_grad",
                         .flags = USP_OP_PURE | USP_OP_BACKWARD,
                         .shape = dirichlet_shape,
                         .run = dirichlet_grad_run },
    { 0 },
};

usp_value *usp_normal_kl(usp_value *mu_a, usp_value *sigma_a, usp_value *mu_b, usp_value *sigma_b)
{
    return usp_apply(&usp_divergence_ops[NORMAL], USP_LIST(mu_a, sigma_a, mu_b, sigma_b));
}

usp_value *usp_gamma_kl(usp_value *alpha_a, usp_value *beta_a, usp_value *alpha_b,
                        usp_value *beta_b)
{
    return usp_apply(&usp_divergence_ops[GAMMA], USP_LIST(alpha_a, beta_a, alpha_b, beta_b));
}

usp_value *usp_beta_kl(usp_value *a_a, usp_value *b_a, usp_value *a_b, usp_value *b_b)
{
    return usp_apply(&usp_divergence_ops[BETA], USP_LIST(a_a, b_a, a_b, b_b));
}

usp_value *usp_bernoulli_kl(usp_value *a, bool a_is_logit, usp_value *b, bool b_is_logit)
{
    return usp_apply(&usp_divergence_ops[BERNOULLI], USP_LIST(a, b, usp_scalar_like(a, a_is_logit),
                                                              usp_scalar_like(a, b_is_logit)));
}

usp_value *usp_dirichlet_kl(usp_value *alpha_a, usp_value *alpha_b)
{
    usp_value *wide =
        usp_apply(&usp_divergence_ops[DIRICHLET],
                  USP_LIST(usp_cast(alpha_a, USP_FLOAT64), usp_cast(alpha_b, USP_FLOAT64)));
    return wide ? usp_cast(wide, alpha_a->type.dtype) : NULL;
}
