/* Ops that yield their input after checking it. The attrs are the start of the message. */
#include <math.h>
#include <stdio.h>

#include "ops/probability/distribution.h"
#include "ops/sizes.h"

enum { IN_DOMAIN, DEMAND };

typedef struct rule {
    usp_domain domain;
    char text[188];
} rule;

static const char *const demands[] = {
    [USP_NUMBER] = "a number",
    [USP_FINITE] = "finite",
    [USP_POSITIVE] = "above 0 and finite",
    [USP_NON_NEGATIVE] = "at least 0",
    [USP_UNIT_INTERVAL] = "from 0 to 1",
    [USP_WHOLE] = "a whole number",
    [USP_COUNT] = "a whole number, at least 0",
    [USP_BIT] = "0 or 1",
};

static bool is_in(usp_domain domain, double x)
{
    switch (domain) {
    case USP_NUMBER:
        return !isnan(x);
    case USP_FINITE:
        return isfinite(x);
    case USP_POSITIVE:
        return x > 0 && isfinite(x);
    case USP_NON_NEGATIVE:
        return x >= 0;
    case USP_UNIT_INTERVAL:
        return x >= 0 && x <= 1;
    case USP_WHOLE:
        return isfinite(x) && floor(x) == x;
    case USP_COUNT:
        return x >= 0 && is_in(USP_WHOLE, x);
    case USP_BIT:
        return x == 0 || x == 1;
    default:
        return true;
    }
}

static usp_status complain(const usp_call *call, const usp_tensor *shown, size_t i, usp_error *err)
{
    const rule *r = call->attrs;
    const double x = usp_real_at(shown, i);
    const int digits = shown->dtype == USP_FLOAT32 ? 8 : 16;
    if (!shown->rank)
        return usp_fail(err, USP_EINVAL, "%s, but is %.*g", r->text, digits, isnan(x) ? NAN : x);
    return usp_fail(err, USP_EINVAL, "%s, but element %zu is %.*g", r->text, i, digits,
                    isnan(x) ? NAN : x);
}

static usp_status in_domain_run(usp_call *call, usp_error *err)
{
    const usp_domain domain = ((const rule *)call->attrs)->domain;
    const size_t count = usp_tensor_count(call->in[0]);
    for (size_t i = 0; i < count; i++)
        if (!is_in(domain, usp_real_at(call->in[0], i)))
            return complain(call, call->in[0], i, err);
    return USP_OK;
}

static usp_status in_domain_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    return usp_shape_of_input(call, err);
}

static usp_status demand_shape(const usp_call *call, usp_error *err)
{
    usp_tensor holds = *call->in[1];
    holds.dtype = call->in[2]->dtype;
    if (call->in[1]->dtype != USP_BOOL || !usp_is_float(holds.dtype) ||
        !usp_types_fit(&holds, call->in[2]))
        return usp_mismatch("takes bools and floats of one shape", call->in[1], call->in[2], err);
    return usp_shape_of_input(call, err);
}

static usp_status demand_run(usp_call *call, usp_error *err)
{
    const char *holds = call->in[1]->data;
    const size_t count = usp_tensor_count(call->in[1]);
    const char *failed = count ? memchr(holds, 0, count) : NULL;
    return failed ? complain(call, call->in[2], (size_t)(failed - holds), err) : USP_OK;
}

static void demand_grad(const usp_grad_call *call)
{
    call->dx[0] = call->dy[0];
    call->dx[2] = &usp_no_gradient;
}

const usp_op usp_domain_ops[] = {
    [IN_DOMAIN] = { .name = "in_domain",
                    .flags = USP_OP_PURE | USP_OP_VIEW | USP_OP_ANONYMOUS,
                    .shape = in_domain_shape,
                    .run = in_domain_run,
                    .grad = usp_grad_unchanged },
    [DEMAND] = { .name = "demand",
                 .flags = USP_OP_PURE | USP_OP_VIEW | USP_OP_ANONYMOUS,
                 .shape = demand_shape,
                 .run = demand_run,
                 .grad = demand_grad },
    { 0 },
};

static usp_value *add_check(const usp_distribution *d, usp_list inputs, usp_domain domain,
                            const char *name, const char *demand)
{
    rule r = { .domain = domain };
    snprintf(r.text, sizeof r.text, "%s: %s must be %s", d->row.name, name, demand);
    return usp_node_add(&(usp_node_spec){ .op = &usp_domain_ops[domain ? IN_DOMAIN : DEMAND],
                                          .inputs = inputs,
                                          .attrs = &r,
                                          .attrs_size = sizeof r });
}

usp_value *usp_in_domain(const usp_distribution *d, usp_value *x, const char *name,
                         usp_domain domain)
{
    if (!domain || !(d->flags & USP_VALIDATE_ARGS))
        return x;
    return add_check(d, USP_LIST(x), domain, name, demands[domain]);
}

usp_value *usp_demand(const usp_distribution *d, usp_value *x, usp_value *holds, usp_value *shown,
                      const char *name, const char *demand)
{
    shown = usp_broadcast_to(usp_stop_gradient(shown), usp_leading_sizes(holds, 0));
    return add_check(d, USP_LIST(x, holds, shown), USP_UNCHECKED, name, demand);
}
