/* The textbook formulas subtract terms that grow with the parameters, to leave a result that does
 * not. Here each log Gamma is Stirling's formula plus its error, and the large terms cancel on
 * paper. A is the sum of alpha, and N that of the counts. */
#include <math.h>

#include "ops/probability/special.h"
#include "ops/probability/vectorwise.h"

#define LOG_2_PI 1.8378770664093454836
#define LARGE 30 /* below this the plain terms are small enough */

static double rest_of(usp_total t, double part)
{
    return t.high - part + t.low;
}

/* NaN outside the domain. */
static usp_total total_of_alpha(const usp_vectors *v)
{
    bool valid = v->k > 0;
    for (size_t i = 0; i < v->k; i++)
        valid = valid && v->in[0][i] > 0 && isfinite(v->in[0][i]);
    return valid ? usp_total_of(v->in[0], v->k) : (usp_total){ NAN, NAN };
}

static usp_total total_of_x(const usp_vectors *v)
{
    bool valid = true;
    for (size_t i = 0; i < v->k; i++)
        valid = valid && v->in[1][i] >= 0 && isfinite(v->in[1][i]);
    return valid ? usp_total_of(v->in[1], v->k) : (usp_total){ NAN, NAN };
}

/* log(a / b), though the quotient may be out of range. */
static double log_ratio(double a, double b)
{
    return isnormal(a / b) ? log(a / b) : log(a) - log(b);
}

/* digamma(a) - log a */
static double digamma_less_log(double a)
{
    return usp_stirling_error_slope(a) - 0.5 / a;
}

/* ---- Dirichlet ---- */

/* x A - alpha, which is small near the mean. */
static double excess(double alpha, double x, usp_total a)
{
    return fma(x, a.high, -alpha) + x * a.low;
}

static double log_normaliser(const usp_vectors *v, usp_total a)
{
    const double *alpha = v->in[0];
    size_t top = 0;
    for (size_t i = 0; i < v->k; i++)
        top = alpha[i] > alpha[top] ? i : top;
    double sum = 0, rest = rest_of(a, alpha[top]);
    if (rest < LARGE) {
        for (size_t i = 0; i < v->k; i++)
            sum -= i == top ? 0 : usp_log_gamma_of(alpha[i]);
        return sum + usp_log_gamma_ratio(alpha[top], rest);
    }
    for (size_t i = 0; i < v->k; i++)
        sum += 0.5 * (log(alpha[i]) - LOG_2_PI) - usp_stirling_error(alpha[i]);
    return sum - 0.5 * (log(a.high) - LOG_2_PI) + usp_stirling_error(a.high);
}

static bool has_large_rest(const usp_vectors *v, usp_total a)
{
    for (size_t i = 0; i < v->k; i++)
        if (rest_of(a, v->in[0][i]) < LARGE)
            return false;
    return true;
}

static double dirichlet_value(usp_vectors *v)
{
    if (!v->same) {
        usp_total a = total_of_alpha(v);
        v->memo[0] = a.high;
        v->memo[1] = a.low;
        v->memo[2] = isnan(a.high) ? NAN : log_normaliser(v, a);
    }
    const usp_total a = { v->memo[0], v->memo[1] }, whole = total_of_x(v);
    if (isnan(a.high) || isnan(whole.high))
        return NAN;
    const bool large = has_large_rest(v, a);

    /* Each large term is alpha log(x A / alpha), less its excess. The excesses sum to this. */
    double sum = large ? a.high * rest_of(whole, 1) : 0;
    for (size_t i = 0; i < v->k; i++) {
        double alpha = v->in[0][i], x = v->in[1][i], more = excess(alpha, x, a);
        if (large && fabs(more) < 0.5 * alpha) {
            sum += alpha * usp_log1p_minus(more / alpha) - log(x);
            continue;
        }
        sum += alpha == 1 ? 0 : (alpha - 1) * log(x);
        sum += large ? alpha * log_ratio(a.high, alpha) - more : 0;
    }
    return sum + v->memo[2];
}

static void dirichlet_alpha_slopes(const usp_vectors *v, double *out)
{
    const usp_total a = total_of_alpha(v);
    for (size_t i = 0; i < v->k; i++) {
        double alpha = v->in[0][i], x = v->in[1][i], more = excess(alpha, x, a);
        double rest = rest_of(a, alpha);
        if (alpha < LARGE || !(fabs(more) < 0.5 * alpha))
            out[i] = log(x) + usp_digamma_difference(alpha, rest);
        else
            out[i] = log1p(more / alpha) + 0.5 * rest / a.high / alpha +
                     (usp_stirling_error_slope(a.high) - usp_stirling_error_slope(alpha));
    }
}

static void dirichlet_x_slopes(const usp_vectors *v, double *out)
{
    for (size_t i = 0; i < v->k; i++)
        out[i] = v->in[0][i] == 1 ? 0 : (v->in[0][i] - 1) / fabs(v->in[1][i]);
}

const usp_vectorwise usp_dirichlet_log_prob_kernels = {
    dirichlet_value, { dirichlet_alpha_slopes, dirichlet_x_slopes }
};

/* The entropy of Gamma(a, 1), and its slope. */
static double gamma_entropy(double a)
{
    if (a < LARGE)
        return usp_log_gamma_of(a) - (a - 1) * usp_digamma_of(a) + a;
    return 0.5 * (LOG_2_PI + log(a)) + usp_stirling_error(a) - (a - 1) * digamma_less_log(a);
}

static double gamma_entropy_slope(double a)
{
    if (a < LARGE)
        return 1 - (a - 1) * usp_trigamma_of(a);
    double r = 1 / a, s = r * r;
    double series = 1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * (5.0 / 66))));
    return r * (1 - (1 - r) * (0.5 + r * series));
}

static double entropy_value(usp_vectors *v)
{
    const double a = total_of_alpha(v).high;
    double sum = 0;
    for (size_t i = 0; i < v->k; i++)
        sum += gamma_entropy(v->in[0][i]);
    return sum - gamma_entropy(a) - (v->k == 1 ? 0 : (double)(v->k - 1) * usp_digamma_of(a));
}

static void entropy_slopes(const usp_vectors *v, double *out)
{
    const double a = total_of_alpha(v).high, of_sum = gamma_entropy_slope(a);
    const double shared = (double)(v->k - 1) * usp_trigamma_of(a);
    for (size_t i = 0; i < v->k; i++)
        out[i] = gamma_entropy_slope(v->in[0][i]) - of_sum - shared;
}

const usp_vectorwise usp_dirichlet_entropy_kernels = { entropy_value, { entropy_slopes } };

/* ---- DirichletMultinomial ----
 *
 * Alpha and the counts are the rows of a table. The large terms sum to the deviance of its cells
 * from what its margins would give. */

/* What the margins would give a cell of alpha, less that cell: (x A - alpha N) / (A + N). */
static double shift(double alpha, double x, usp_total a, usp_total n)
{
    int exponent = 0; /* so that no product overflows */
    const double all = frexp(a.high + n.high, &exponent);
    alpha = ldexp(alpha, -exponent);
    a = (usp_total){ ldexp(a.high, -exponent), ldexp(a.low, -exponent) };
    const double product = alpha * n.high, lost = fma(alpha, n.high, -product);
    return (fma(x, a.high, -product) - lost + (x * a.low - alpha * n.low)) / all;
}

/* cell log(cell / expected) + more, where `expected` is cell + more, and also column * row / all.
 */
static double deviance(double cell, double more, double column, double row, double all)
{
    if (fabs(more) < 0.5 * cell)
        return -cell * usp_log1p_minus(more / cell);
    return cell == 0 ? more : cell * (log_ratio(cell, column) - log_ratio(row, all)) + more;
}

/* log(Gamma(alpha + x) / Gamma(alpha) / x!) less its large terms. */
static double small_terms(double alpha, double x)
{
    if (x == 0)
        return 0;
    return 0.5 * (log_ratio(alpha, alpha + x) - log(x) - LOG_2_PI) + usp_stirling_error(alpha + x) -
           usp_stirling_error(alpha) - usp_stirling_error(x);
}

/* Of all `n` counts falling to one class, where that is so near certain that the small terms too
 * would cancel. Recurrence raises alpha until one term of Stirling's error is enough. */
static double log_of_near_certainty(double alpha, double rest, double n)
{
    double sum = 0;
    for (int steps = 0; steps < 1000 && alpha < 1000; steps++) {
        sum += log1p(-n / (alpha + n) * (rest / (alpha + rest)));
        alpha++;
    }
    const double a = alpha + rest, all = a + n, more = n / all * rest;
    sum -= deviance(alpha, more, alpha + n, a, all) + deviance(n, -more, alpha + n, n, all) +
           deviance(rest, -more, rest, a, all) + more;
    const double share = n / (alpha + n) * (rest / a);
    return sum + 0.5 * log1p(-share) - share * (1 + alpha / all) / (12 * alpha);
}

static double multinomial_value(usp_vectors *v)
{
    const usp_total a = total_of_alpha(v), n = total_of_x(v);
    const double all = a.high + n.high;
    if (isnan(all) || n.high == 0)
        return all - all;
    double sum = -small_terms(a.high, n.high), only = 0;
    for (size_t i = 0; i < v->k; i++) {
        double alpha = v->in[0][i], x = v->in[1][i], more = shift(alpha, x, a, n);
        sum += small_terms(alpha, x) - deviance(alpha, more, alpha + x, a.high, all) -
               deviance(x, -more, alpha + x, n.high, all);
        only = rest_of(n, x) == 0 ? alpha : only;
    }
    return only > 0 && sum > -1e-3 ? log_of_near_certainty(only, rest_of(a, only), n.high) : sum;
}

/* digamma_less_log(a + x) - digamma_less_log(a) */
static double small_slope(double a, double x)
{
    return 0.5 * x / (a + x) / a + (usp_stirling_error_slope(a + x) - usp_stirling_error_slope(a));
}

static void multinomial_alpha_slopes(const usp_vectors *v, double *out)
{
    const usp_total a = total_of_alpha(v), n = total_of_x(v);
    const double of_sum = usp_digamma_difference(a.high, n.high);
    for (size_t i = 0; i < v->k; i++) {
        double alpha = v->in[0][i], x = v->in[1][i], more = shift(alpha, x, a, n);
        double rest = rest_of(a, alpha), others = rest_of(n, x);
        if (alpha >= LARGE && fabs(more) < 0.5 * alpha)
            out[i] = log1p(more / alpha) + (small_slope(alpha, x) - small_slope(a.high, n.high));
        else if (rest + others < x)
            out[i] = usp_digamma_difference(alpha, rest) -
                     usp_digamma_difference(alpha + x, rest + others);
        else
            out[i] = usp_digamma_difference(alpha, x) - of_sum;
    }
}

static void multinomial_x_slopes(const usp_vectors *v, double *out)
{
    const usp_total a = total_of_alpha(v), n = total_of_x(v);
    for (size_t i = 0; i < v->k; i++) {
        double alpha = v->in[0][i], x = v->in[1][i], others = rest_of(n, x);
        out[i] = usp_digamma_difference(x + 1, others) -
                 usp_digamma_difference(alpha + x, rest_of(a, alpha) + others);
    }
}

const usp_vectorwise usp_dirichlet_multinomial_kernels = {
    multinomial_value, { multinomial_alpha_slopes, multinomial_x_slopes }
};
