/* Checks in a graph. A node's input 0 is the condition, and the others are what its error shows. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/assertions.h>

#include "ops/gradient.h"
#include "src/core/buffer.h"
#include "src/core/sized.h"

#define SHOWN_BY_DEFAULT 3
#define LONGEST_STRING 64 /* bytes that are shown of an element */

enum {
    ASSERT,
    EQUAL,
    NONE_EQUAL,
    LESS,
    LESS_EQUAL,
    GREATER,
    GREATER_EQUAL,
    NEGATIVE,
    NON_POSITIVE,
    POSITIVE,
    NON_NEGATIVE,
};

typedef struct comparison {
    const char *sign;
    usp_value *(*build)(usp_value *x, usp_value *y);
} comparison;

typedef struct report {
    size_t shown;
    size_t operands; /* that are shown by name; 0 if the inputs are the user's data */
    char texts[];    /* the message, then those names, each with its NUL */
} report;

/* Leaves room in an error for the node's name. */
typedef struct line {
    char text[800];
    size_t size;
} line;

static bool is_full(const line *l)
{
    return l->size == sizeof l->text - 1;
}

static __attribute__((format(printf, 2, 3))) void say(line *l, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(l->text + l->size, sizeof l->text - l->size, format, args);
    va_end(args);
    l->size += strlen(l->text + l->size);
}

/* With as many digits as tell it from its neighbours. */
static void say_real(line *l, double x, bool single)
{
    char text[32];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, x);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == x)
            break;
    }
    say(l, "%s", text);
}

static void say_element(line *l, const usp_tensor *x, size_t i)
{
    usp_tensor element = { x->dtype, .data = (char *)x->data + i * usp_dtype_size(x->dtype) };
    if (x->dtype == USP_STRING) {
        const usp_string *s = element.data;
        char text[4 * LONGEST_STRING + 1];
        bool cut = s->size > LONGEST_STRING;
        usp_escape(s->data, cut ? LONGEST_STRING : s->size, text, sizeof text);
        say(l, "\"%s%s\"", text, cut ? "..." : "");
    } else if (x->dtype == USP_BOOL) {
        say(l, "%s", *(const uint8_t *)element.data ? "true" : "false");
    } else if (usp_is_float(x->dtype)) {
        say_real(l, usp_real_of(&element), x->dtype == USP_FLOAT32);
    } else {
        int64_t whole = 0;
        usp_cast_tensor(&element, &(usp_tensor){ .dtype = USP_INT64, .data = &whole });
        say(l, "%" PRId64, whole);
    }
}

static void say_tensor(line *l, const usp_tensor *x, size_t shown)
{
    size_t count = usp_tensor_count(x);
    say(l, "[");
    for (size_t i = 0; i < count && i < shown && !is_full(l); i++) {
        say(l, "%s", i ? " " : "");
        say_element(l, x, i);
    }
    say(l, "%s]", count > shown ? "..." : "");
}

/* The element of `x` that is broadcast to element `i` of `whole`. */
static size_t source_of(const usp_tensor *x, const usp_tensor *whole, size_t i)
{
    size_t at = 0, stride = 1;
    for (int back = 1; back <= x->rank; back++) {
        size_t size = (size_t)whole->shape[whole->rank - back];
        size_t own = (size_t)x->shape[x->rank - back];
        at += i % size % own * stride;
        stride *= own;
        i /= size;
    }
    return at;
}

static usp_status complain(const usp_call *call, size_t failed, usp_error *err)
{
    const report *r = call->attrs;
    const comparison *c = call->node->op->detail;
    const char *text = r->texts;
    line l = { .size = 0 };
    say(&l, "%s%s", text, *text ? ": " : "");
    /* The condition may have been fed, and then says nothing about operands that are empty. */
    if (c && r->operands && usp_tensor_count(call->in[1]) && usp_tensor_count(call->in[2])) {
        say_element(&l, call->in[1], source_of(call->in[1], call->in[0], failed));
        say(&l, " %s ", c->sign);
        say_element(&l, call->in[2], source_of(call->in[2], call->in[0], failed));
    } else {
        say(&l, "the condition");
    }
    say(&l, " does not hold at element %zu", failed);
    for (size_t i = 1; i < (r->operands ? r->operands + 1 : call->in_count); i++) {
        say(&l, "; ");
        if (r->operands) {
            text += strlen(text) + 1;
            say(&l, "'%s' is ", text);
        }
        say_tensor(&l, call->in[i], r->shown);
    }
    return usp_fail(err, USP_EINVAL, "%s%s", l.text, is_full(&l) ? "..." : "");
}

static usp_status assert_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != USP_BOOL)
        return usp_wrong_type("a bool condition", call->in[0], err);
    return USP_OK;
}

static usp_status assert_run(usp_call *call, usp_error *err)
{
    const char *holds = call->in[0]->data;
    size_t count = usp_tensor_count(call->in[0]);
    const char *failed = count ? memchr(holds, 0, count) : NULL;
    return failed ? complain(call, (size_t)(failed - holds), err) : USP_OK;
}

#define CHECKS .flags = USP_OP_NO_GRAD, .shape = assert_shape, .run = assert_run
#define COMPARES(sign, build)             \
    CHECKS, .detail = &(const comparison) \
    {                                     \
        sign, build                       \
    }

const usp_op usp_assertion_ops[] = {
    [ASSERT] = { .name = "assert", CHECKS },
    [EQUAL] = { .name = "assert_equal", COMPARES("==", usp_equal) },
    [NONE_EQUAL] = { .name = "assert_none_equal", COMPARES("!=", usp_not_equal) },
    [LESS] = { .name = "assert_less", COMPARES("<", usp_less) },
    [LESS_EQUAL] = { .name = "assert_less_equal", COMPARES("<=", usp_less_equal) },
    [GREATER] = { .name = "assert_greater", COMPARES(">", usp_greater) },
    [GREATER_EQUAL] = { .name = "assert_greater_equal", COMPARES(">=", usp_greater_equal) },
    [NEGATIVE] = { .name = "assert_negative", COMPARES("<", usp_less) },
    [NON_POSITIVE] = { .name = "assert_non_positive", COMPARES("<=", usp_less_equal) },
    [POSITIVE] = { .name = "assert_positive", COMPARES(">", usp_greater) },
    [NON_NEGATIVE] = { .name = "assert_non_negative", COMPARES(">=", usp_greater_equal) },
    { 0 },
};

static bool add_text(usp_buffer *attrs, const char *text)
{
    return usp_buffer_append(attrs, text, strlen(text) + 1);
}

/* The names are taken now, because a loop's body sees an outer value under another. */
static usp_value *check(int row, usp_value *condition, usp_list operands, size_t named,
                        const usp_assert_options *options)
{
    if (!condition)
        return NULL;
    usp_error err;
    usp_assert_options o = { 0 };
    if (USP_TAKE_SIZED(usp_assert_options, summarize, options, &o, &err) != USP_OK)
        return usp_graph_fail(condition->node->graph, usp_assertion_ops[row].name, &err);
    usp_list shown = o.data.count ? o.data : operands;
    report r = { o.summarize ? (size_t)o.summarize : SHOWN_BY_DEFAULT, o.data.count ? 0 : named };
    usp_buffer attrs = { 0 };
    usp_value **inputs = calloc(shown.count + 1, sizeof(usp_value *)), *result = NULL;
    bool ok = inputs && usp_buffer_append(&attrs, &r, sizeof r) &&
              add_text(&attrs, o.message && !o.data.count ? o.message : "");
    for (size_t i = 0; ok && i < r.operands && i < operands.count; i++)
        ok = add_text(&attrs, usp_value_name(operands.items[i]));
    if (ok) {
        inputs[0] = condition;
        for (size_t i = 0; shown.items && i < shown.count; i++)
            inputs[i + 1] = shown.items[i];
        result = usp_node_add(&(usp_node_spec){ .op = &usp_assertion_ops[row],
                                                .inputs = { inputs, shown.count + 1 },
                                                .attrs = attrs.data,
                                                .attrs_size = attrs.size });
    } else {
        usp_graph_no_memory(condition->node->graph, usp_assertion_ops[row].name);
    }
    usp_buffer_clear(&attrs);
    free(inputs);
    return result;
}

static usp_value *compare(int row, usp_value *x, usp_value *y, const usp_assert_options *options)
{
    const comparison *c = usp_assertion_ops[row].detail;
    return check(row, c->build(x, y), USP_LIST(x, y), row < NEGATIVE ? 2 : 1, options);
}

static usp_value *compare_with_zero(int row, usp_value *x, const usp_assert_options *options)
{
    if (x && (!usp_is_tensor(x) || x->type.dtype == USP_BOOL || x->type.dtype == USP_STRING))
        return usp_graph_refuse(x->node->graph, usp_assertion_ops[row].name,
                                "takes numbers, not %s", usp_tensor_text(&x->type).text);
    return compare(row, x, usp_scalar_like(x, 0), options);
}

usp_value *usp_assert(usp_value *condition, const usp_assert_options *options)
{
    return check(ASSERT, condition, (usp_list){ 0 }, 0, options);
}

usp_value *usp_assert_equal(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(EQUAL, x, y, options);
}

usp_value *usp_assert_none_equal(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(NONE_EQUAL, x, y, options);
}

usp_value *usp_assert_less(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(LESS, x, y, options);
}

usp_value *usp_assert_less_equal(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(LESS_EQUAL, x, y, options);
}

usp_value *usp_assert_greater(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(GREATER, x, y, options);
}

usp_value *usp_assert_greater_equal(usp_value *x, usp_value *y, const usp_assert_options *options)
{
    return compare(GREATER_EQUAL, x, y, options);
}

usp_value *usp_assert_negative(usp_value *x, const usp_assert_options *options)
{
    return compare_with_zero(NEGATIVE, x, options);
}

usp_value *usp_assert_non_positive(usp_value *x, const usp_assert_options *options)
{
    return compare_with_zero(NON_POSITIVE, x, options);
}

usp_value *usp_assert_positive(usp_value *x, const usp_assert_options *options)
{
    return compare_with_zero(POSITIVE, x, options);
}

usp_value *usp_assert_non_negative(usp_value *x, const usp_assert_options *options)
{
    return compare_with_zero(NON_NEGATIVE, x, options);
}

static usp_value *require(const char *op, usp_value *x, bool holds, const char *message,
                          const char *wanted)
{
    if (holds && usp_is_tensor(x))
        return usp_group(x->node->graph, (usp_list){ 0 });
    return usp_graph_refuse(x->node->graph, op, "%s%s'%s' must be %s, but is %s",
                            message ? message : "", message ? ": " : "", x->node->name, wanted,
                            usp_is_tensor(x) ? usp_tensor_text(&x->type).text : "not a tensor");
}

usp_value *usp_assert_type(usp_value *x, usp_dtype dtype, const char *message)
{
    return x ? require("assert_type", x, x->type.dtype == dtype, message, usp_dtype_name(dtype))
             : NULL;
}

usp_value *usp_assert_rank(usp_value *x, int rank, const char *message)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, "of rank %d", rank);
    return x ? require("assert_rank", x, x->type.rank == rank, message, wanted) : NULL;
}
