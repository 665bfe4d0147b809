/* The cases of loops, branches and arrays. */
#include <unspool/control.h>
#include <unspool/nn.h>
#include <unspool/tensor_array.h>

#include "tests/graph/gradient_cases.h"

#define S USP_SHAPE
#define INT(number) usp_scalar(graph, USP_INT32, number)
#define INTS(...) \
    usp_constant(graph, TENSOR(USP_INT32, S(USP_COUNT_OF(int, __VA_ARGS__)), __VA_ARGS__))
#define BODY(name) static void name(void *context, usp_list in, usp_value **out)
#define X(i) (((usp_value **)context)[i])
#define IN(i) (in.items[i])

BODY(thrice)
{
    (void)context;
    out[0] = usp_less(IN(0), INT(3));
}

/* The two swap places, and the second has no gradient until the first has taken its place. */
BODY(swap)
{
    out[0] = usp_add(IN(0), INT(1));
    out[1] = usp_mul(IN(2), X(1));
    out[2] = usp_tanh(usp_add(IN(1), usp_gather(X(2), IN(0))));
}

static usp_value *swap_case(usp_value **x)
{
    usp_value *out[3];
    usp_while_loop(thrice, swap, x, USP_LIST(INT(0), x[0], usp_zeros_like(x[0])), out);
    return usp_add(out[1], out[2]);
}

/* One weight has two products, a sparse term and a dense one. */
BODY(weigh)
{
    usp_value *h = usp_linear(usp_matmul(IN(1), X(1)), X(1), usp_gather(X(1), IN(0)));
    out[0] = usp_add(IN(0), INT(1));
    out[1] = usp_tanh(usp_mul(h, usp_reduce_mean(X(1), 0)));
}

static usp_value *weigh_case(usp_value **x)
{
    usp_value *out[2];
    usp_while_loop(thrice, weigh, x, USP_LIST(INT(0), x[0]), out);
    return out[1];
}

BODY(grow)
{
    out[0] = usp_add(IN(0), INT(1));
    out[1] = usp_concat(USP_LIST(usp_mul(IN(1), X(1)), IN(1)), 0);
}

static usp_value *grow_case(usp_value **x)
{
    usp_value *out[2];
    usp_while_loop(thrice, grow, x, USP_LIST(INT(0), usp_with_shape(x[0], S(USP_ANY, USP_ANY))),
                   out);
    return out[1];
}

BODY(product)
{
    (void)in;
    out[0] = usp_matmul(X(2), X(1));
}

BODY(rows)
{
    (void)in;
    out[0] = usp_mul(usp_gather(X(1), INTS(2, 2)), X(2));
}

BODY(branch)
{
    usp_value *values[] = { X(0), X(1), IN(1) };
    out[0] = usp_add(IN(0), INT(1));
    usp_cond(usp_equal(IN(0), INT(1)), product, rows, values, 1, out + 1);
}

BODY(until_outer)
{
    out[0] = usp_less(IN(0), X(2));
}

/* The first inner loop has no iteration. */
BODY(outer)
{
    usp_value *values[] = { X(0), X(1), IN(0) }, *inner[2];
    usp_while_loop(until_outer, branch, values, USP_LIST(INT(0), IN(1)), inner);
    out[0] = usp_add(IN(0), INT(1));
    out[1] = usp_add(inner[1], X(0));
}

static usp_value *nested_case(usp_value **x)
{
    usp_value *out[2];
    usp_while_loop(thrice, outer, x, USP_LIST(INT(0), x[0]), out);
    return out[1];
}

static usp_tensor_array array_of(int size, int rank, unsigned flags)
{
    return usp_tensor_array_new(INT(size), USP_FLOAT64, (usp_shape){ rank, { USP_ANY, USP_ANY } },
                                flags);
}

static usp_value *write_case(usp_value **x)
{
    usp_tensor_array a = usp_tensor_array_write(array_of(3, 1, 0), INT(2), x[0]);
    usp_value *first = usp_tensor_array_read(a, INT(2));
    a = usp_tensor_array_write(usp_tensor_array_write(a, INT(0), usp_mul(first, x[1])), INT(1),
                               x[1]);
    return usp_mul(usp_tensor_array_read(a, INT(0)), usp_tensor_array_read(a, INT(2)));
}

static usp_value *scatter_case(usp_value **x)
{
    usp_tensor_array a = usp_tensor_array_scatter(array_of(4, 1, 0), INTS(3, 0, 1), x[0]);
    return usp_tensor_array_gather(a, INTS(3, 1, 3));
}

static usp_value *unstack_case(usp_value **x)
{
    usp_tensor_array a = usp_tensor_array_unstack(array_of(0, 1, USP_DYNAMIC_SIZE), x[0]);
    return usp_tensor_array_stack(usp_tensor_array_write(a, INT(2), x[1]));
}

static usp_value *split_case(usp_value **x)
{
    usp_tensor_array a =
        usp_tensor_array_split(array_of(0, 2, USP_DYNAMIC_SIZE), x[0], INTS(2, 0, 1));
    return usp_tensor_array_concat(usp_tensor_array_write(a, INT(3), x[1]));
}

BODY(scale)
{
    out[0] = usp_mul(usp_square(IN(0)), X(1));
}

BODY(scale_rows)
{
    usp_map_fn(scale, context, USP_LIST(usp_mul(IN(0), IN(1))), 1, out);
}

static usp_value *map_case(usp_value **x)
{
    usp_value *out;
    usp_map_fn(scale_rows, x, USP_LIST(x[0], x[2]), 1, &out);
    return out;
}

const gradient_case control_gradient_cases[] = {
    { "while_loop", swap_case, 3, { { 1, { 2 } }, { 1, { 2 } }, { 2, { 4, 2 } } } },
    { "while_loop", weigh_case, 2, { { 2, { 2, 3 } }, { 2, { 3, 3 } } } },
    { "with_shape", grow_case, 2, { { 2, { 1, 2 } }, { 1, { 2 } } } },
    { "cond", nested_case, 2, { { 2, { 2, 3 } }, { 2, { 3, 3 } } } },
    { "tensor_array_write", write_case, 2, { { 1, { 2 } }, { 1, { 2 } } } },
    { "tensor_array_scatter", scatter_case, 1, { { 2, { 3, 2 } } } },
    { "tensor_array_gather", scatter_case, 1, { { 2, { 3, 1 } } } },
    { "tensor_array_unstack", unstack_case, 2, { { 2, { 2, 3 } }, { 1, { 3 } } } },
    { "tensor_array_split", split_case, 2, { { 2, { 3, 2 } }, { 2, { 2, 2 } } } },
    { "tensor_array_concat", split_case, 2, { { 2, { 3, 1 } }, { 2, { 4, 1 } } } },
    { "tensor_array_read", map_case, 3, { { 3, { 2, 3, 2 } }, { 1, { 2 } }, { 1, { 2 } } } },
    { "tensor_array_stack", map_case, 3, { { 2, { 3, 1 } }, { 0, { 0 } }, { 1, { 3 } } } },
    { 0 },
};
