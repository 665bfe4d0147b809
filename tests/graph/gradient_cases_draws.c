#include "ops/probability/draws.h"
#include "tests/graph/gradient_cases.h"

static usp_draw fixed_draw(void)
{
    return (usp_draw){ usp_sizes(graph, USP_SHAPE(4, 2, 3)),
                       usp_draw_key(graph, 7, usp_scalar(graph, USP_INT32, 3)) };
}

static usp_value *above_one(usp_value *x)
{
    return usp_add(x, usp_scalar(graph, USP_FLOAT64, 2));
}

static usp_value *normal_case(usp_value **x)
{
    return usp_draw_normal(fixed_draw(), x[0], above_one(x[1]));
}

static usp_value *uniform_case(usp_value **x)
{
    return usp_draw_uniform(fixed_draw(), x[0], above_one(x[1]));
}

const gradient_case draw_gradient_cases[] = {
    { "draw_normal", normal_case, 2, { { 2, { 2, 1 } }, { 1, { 3 } } } },
    { "draw_uniform", uniform_case, 2, { { 1, { 3 } }, { 2, { 2, 1 } } } },
    { 0 },
};
