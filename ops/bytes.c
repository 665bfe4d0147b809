/* Ops on the bytes of strings. glibc does the base64, in the standard alphabet and with padding, so
 * the text passes through a small buffer to become web-safe or standard. */
#include <resolv.h>

#include "ops/axis.h"
#include "src/graph/pool.h"

#define GROUPS 256 /* of three bytes or four digits, that the buffer holds */

enum { ENCODE_BASE64, DECODE_BASE64, DECODE_RAW };

typedef struct raw {
    usp_dtype dtype;
    int reversed;
} raw;

static usp_status strings_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != USP_STRING)
        return usp_wrong_type("strings", call->in[0], err);
    return usp_shape_of_input(call, err);
}

/* Room for each string's groups of `from` bytes to become `to` bytes, and for its NUL. */
static usp_status make_room(usp_call *call, size_t from, size_t to, usp_error *err)
{
    const usp_string *in = call->in[0]->data;
    size_t total = 0, bytes = 0;
    for (size_t i = 0, count = usp_tensor_count(call->out); i < count; i++)
        if (__builtin_mul_overflow(in[i].size / from + 2, to, &bytes) ||
            __builtin_add_overflow(total, bytes, &total))
            return usp_no_memory(err);
    return usp_call_alloc(call, total, &call->held, err);
}

static void free_room(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    usp_call_free(call, call->held);
}

static size_t encode(usp_string bytes, bool pad, char *text)
{
    size_t size = 0;
    for (size_t done = 0; done < bytes.size; done += 3 * GROUPS) {
        size_t count = bytes.size - done < 3 * GROUPS ? bytes.size - done : 3 * GROUPS;
        char digits[4 * GROUPS + 1];
        b64_ntop((const unsigned char *)bytes.data + done, count, digits, sizeof digits);
        for (const char *d = digits; *d && (pad || *d != '='); d++)
            text[size++] = (char)(*d == '+' ? '-' : *d == '/' ? '_' : *d);
    }
    return size;
}

static usp_status encode_run(usp_call *call, usp_error *err)
{
    usp_status st = make_room(call, 3, 4, err);
    const usp_string *in = call->in[0]->data;
    usp_string *out = call->out->data;
    char *at = call->held;
    for (size_t i = 0, count = usp_tensor_count(call->out); st == USP_OK && i < count; i++) {
        out[i] = (usp_string){ at, encode(in[i], *(const bool *)call->attrs, at) };
        at += out[i].size;
        *at++ = '\0';
    }
    return st;
}

static bool is_digit(char c)
{
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_';
}

/* Padding counts only if it completes the last group. */
static size_t digit_count(usp_string text)
{
    size_t count = text.size;
    while (count && text.size % 4 == 0 && text.size - count < 2 && text.data[count - 1] == '=')
        count--;
    return count;
}

static usp_status check_base64(usp_string text, size_t element, usp_error *err)
{
    size_t count = digit_count(text);
    for (size_t i = 0; i < count; i++)
        if (!is_digit(text.data[i])) {
            char shown[8];
            usp_escape(text.data + i, 1, shown, sizeof shown);
            return usp_fail(err, USP_EINVAL,
                            "element %zu is not web-safe base64: byte %zu of %zu is '%s'", element,
                            i, text.size, shown);
        }
    if (count % 4 == 1)
        return usp_fail(err, USP_EINVAL, "element %zu is not base64, which never has %zu digit(s)",
                        element, count);
    return USP_OK;
}

/* The last group is filled with the digit 0, so that its spare bits may be anything. */
static size_t decode(usp_string text, char *bytes)
{
    size_t total = digit_count(text);
    for (size_t done = 0; done < total; done += 4 * GROUPS) {
        size_t count = total - done < 4 * GROUPS ? total - done : 4 * GROUPS, i = 0;
        char digits[4 * GROUPS + 1];
        for (const char *d = text.data + done; i < count; i++)
            digits[i] = (char)(d[i] == '-' ? '+' : d[i] == '_' ? '/' : d[i]);
        while (i % 4)
            digits[i++] = 'A';
        digits[i] = '\0';
        b64_pton(digits, (unsigned char *)bytes + done / 4 * 3, i / 4 * 3);
    }
    return total / 4 * 3 + total % 4 * 3 / 4;
}

static usp_status decode_run(usp_call *call, usp_error *err)
{
    const usp_string *in = call->in[0]->data;
    usp_string *out = call->out->data;
    size_t count = usp_tensor_count(call->out);
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < count; i++)
        st = check_base64(in[i], i, err);
    if (st == USP_OK)
        st = make_room(call, 4, 3, err);
    char *at = call->held;
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        out[i] = (usp_string){ at, decode(in[i], at) };
        at += out[i].size;
        *at++ = '\0';
    }
    return st;
}

static usp_status raw_shape(const usp_call *call, usp_error *err)
{
    const raw *r = call->attrs;
    const usp_string *in = call->in[0]->data;
    size_t width = usp_dtype_size(r->dtype), count = call->run ? usp_tensor_count(call->in[0]) : 0;
    if (call->in[0]->dtype != USP_STRING)
        return usp_wrong_type("strings", call->in[0], err);
    if (!width || r->dtype == USP_BOOL || r->dtype == USP_STRING)
        return usp_fail(err, USP_EINVAL, "makes numbers, not %s", usp_dtype_name(r->dtype));
    size_t size = count ? in[0].size : 0;
    for (size_t i = 1; i < count; i++)
        if (in[i].size != size)
            return usp_fail(err, USP_EINVAL, "element %zu has %zu bytes, but the first has %zu", i,
                            in[i].size, size);
    if (size % width)
        return usp_fail(err, USP_EINVAL, "%zu bytes are not a whole number of %s", size,
                        usp_dtype_name(r->dtype));
    usp_status st = usp_add_axis(call->in[0], -1, call->run ? (int64_t)(size / width) : USP_ANY,
                                 call->out, err);
    call->out->dtype = r->dtype;
    return st;
}

static usp_status raw_run(usp_call *call, usp_error *err)
{
    (void)err;
    const raw *r = call->attrs;
    const usp_string *in = call->in[0]->data;
    size_t last = usp_dtype_size(r->dtype) - 1; /* a width is a power of 2 */
    char *at = call->out->data, *end = at + usp_tensor_bytes(call->out);
    for (; at < end; at += in++->size) {
        if (!r->reversed)
            memcpy(at, in->data, in->size);
        else
            for (size_t i = 0; i < in->size; i++)
                at[i] = in->data[i ^ last];
    }
    return USP_OK;
}

#define BASE64 .flags = USP_OP_NO_GRAD, .shape = strings_shape, .release = free_room

const usp_op usp_bytes_ops[] = {
    [ENCODE_BASE64] = { .name = "encode_base64", BASE64, .run = encode_run },
    [DECODE_BASE64] = { .name = "decode_base64", BASE64, .run = decode_run },
    [DECODE_RAW] = { .name = "decode_raw",
                     .flags = USP_OP_NO_GRAD,
                     .shape = raw_shape,
                     .run = raw_run },
    { 0 },
};

usp_value *usp_encode_base64(usp_value *bytes, bool pad)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_bytes_ops[ENCODE_BASE64],
                                          .inputs = USP_LIST(bytes),
                                          .attrs = &pad,
                                          .attrs_size = sizeof pad });
}

usp_value *usp_decode_base64(usp_value *text)
{
    return usp_apply(&usp_bytes_ops[DECODE_BASE64], USP_LIST(text));
}

usp_value *usp_decode_raw(usp_value *bytes, usp_dtype dtype, bool little_endian)
{
    raw r = { dtype, little_endian != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) };
    return usp_node_add(&(usp_node_spec){ .op = &usp_bytes_ops[DECODE_RAW],
                                          .inputs = USP_LIST(bytes),
                                          .attrs = &r,
                                          .attrs_size = sizeof r });
}
