/* What the continuous families of scalars share. */
#ifndef USP_OPS_PROBABILITY_SCALAR_FAMILY_H
#define USP_OPS_PROBABILITY_SCALAR_FAMILY_H

#include <math.h>
#include <string.h>

#include "ops/probability/densities.h"
#include "ops/probability/draws.h"
#include "ops/probability/tails.h"

static inline usp_value *plus(const usp_distribution *d, usp_value *x, double number)
{
    return usp_add(x, usp_real(d, number));
}

static inline usp_value *times(const usp_distribution *d, usp_value *x, double number)
{
    return usp_mul(x, usp_real(d, number));
}

static inline usp_value *above(const usp_distribution *d, usp_value *x, double number)
{
    return usp_greater(x, usp_real(d, number));
}

static inline usp_value *or_else(const usp_distribution *d, usp_value *holds, usp_value *x,
                                 double number)
{
    return usp_select(holds, x, usp_real(d, number));
}

/* a / b where `holds`. Elsewhere nothing is divided by 0, which would make the gradient NaN. */
static inline usp_value *ratio_or_else(const usp_distribution *d, usp_value *holds, usp_value *a,
                                       usp_value *b, double number)
{
    return or_else(d, holds, usp_div(a, or_else(d, holds, b, 1)), number);
}

/* The softplus of a very negative number is 0. */
static inline bool take_softplus(usp_distribution *d)
{
    for (int i = 0; i < 2; i++) {
        usp_value *raw = d->p[i];
        d->p[i] = usp_softplus(raw);
        if (d->flags & USP_VALIDATE_ARGS)
            d->p[i] = usp_demand(d, d->p[i], above(d, d->p[i], 0), raw, d->row.params[i].name,
                                 "large enough to have a positive softplus");
    }
    return d->p[0] && d->p[1];
}

#endif
