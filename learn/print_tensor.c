/* PrintTensor: fetched values as one line of text. */
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "learn/monitor.h"
#include "ops/family.h"
#include "src/core/sized.h"
#include "src/core/wire.h"

/* A tensor with more elements than this shows only the ends of each axis. */
enum { MOST_ELEMENTS = 1000, END_ITEMS = 3 };

typedef struct printer {
    usp_value **values;
    char **labels;
    size_t count;
    void (*print)(void *context, const char *line);
    void *context;
    locale_t c_locale;
    usp_writer line;
} printer;

static void put(usp_writer *line, const char *text)
{
    usp_put_raw(line, text, strlen(text));
}

static void put_escaped(usp_writer *line, const char *text, size_t size)
{
    usp_buffer *buffer = &line->buffer;
    line->failed = line->failed || !usp_buffer_reserve(buffer, 4 * size + 1);
    if (!line->failed)
        buffer->size += usp_escape(text, size, (char *)buffer->data + buffer->size, 4 * size + 1);
}

/* With no more digits than it takes to read the same number back. */
static void put_real(usp_writer *line, double x, bool single)
{
    char text[40] = "nan";
    for (int digits = single ? FLT_DIG : DBL_DIG; !isnan(x); digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, x);
        if (digits >= DBL_DECIMAL_DIG || (single ? strtof(text, NULL) : strtod(text, NULL)) == x)
            break;
    }
    put(line, text);
}

static void put_element(usp_writer *line, usp_dtype dtype, void *at)
{
    if (dtype == USP_STRING) {
        put_escaped(line, ((usp_string *)at)->data, ((usp_string *)at)->size);
    } else if (dtype == USP_BOOL) {
        put(line, *(uint8_t *)at ? "true" : "false");
    } else if (usp_is_float(dtype)) {
        put_real(line, dtype == USP_FLOAT32 ? *(float *)at : *(double *)at, dtype == USP_FLOAT32);
    } else {
        int64_t whole = 0;
        char text[24];
        usp_cast_tensor(&(usp_tensor){ .dtype = dtype, .data = at },
                        &(usp_tensor){ .dtype = USP_INT64, .data = &whole });
        (void)snprintf(text, sizeof text, "%" PRId64, whole);
        put(line, text);
    }
}

/* `row` counts along all the axes before this one. */
static void put_axis(usp_writer *line, const usp_tensor *x, int axis, int64_t row, bool shorten)
{
    if (axis == x->rank) {
        put_element(line, x->dtype, (char *)x->data + (size_t)row * usp_dtype_size(x->dtype));
        return;
    }
    int64_t size = x->shape[axis];
    put(line, "[");
    for (int64_t i = 0; i < size; i++) {
        if (shorten && i == END_ITEMS && size > 2 * END_ITEMS) {
            put(line, " ...");
            i = size - END_ITEMS;
        }
        put(line, i ? " " : "");
        put_axis(line, x, axis + 1, row * size + i, shorten);
    }
    put(line, "]");
}

static usp_status step_begin(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)step, (void)err;
    const printer *p = self;
    *fetches = (usp_list){ p->values, p->count };
    return USP_OK;
}

static usp_status step_end(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                           usp_error *err)
{
    (void)stop;
    printer *p = self;
    usp_writer *line = &p->line;
    for (size_t i = 0; i < p->count; i++) {
        usp_status st = usp_tensor_check(p->labels[i], &outputs[i], err);
        if (st != USP_OK)
            return st;
    }
    char start[32];
    (void)snprintf(start, sizeof start, "Step %" PRId64 ": ", step);
    line->buffer.size = 0;
    line->failed = false;
    locale_t users = uselocale(p->c_locale);
    for (size_t i = 0; i < p->count; i++) {
        size_t count = usp_tensor_count(&outputs[i]);
        put(line, i ? ", " : start);
        put_escaped(line, p->labels[i], strlen(p->labels[i]));
        put(line, count ? " = " : " = []");
        if (count)
            put_axis(line, &outputs[i], 0, 0, count > MOST_ELEMENTS);
    }
    uselocale(users);
    usp_put_u8(line, '\0');
    if (line->failed)
        return usp_no_memory(err);
    p->print(p->context, (const char *)line->buffer.data);
    return USP_OK;
}

static void printer_free(void *self)
{
    printer *p = self;
    for (size_t i = 0; i < p->count; i++)
        free(p->labels[i]);
    if (p->c_locale)
        freelocale(p->c_locale);
    usp_buffer_clear(&p->line.buffer);
    free(p->labels);
    free(p->values);
    free(p);
}

static usp_status check_options(const usp_print_tensor_options *options, usp_error *err)
{
    if (!options->print || !options->values.count || !options->values.items)
        return usp_fail(err, USP_EINVAL, "PrintTensor needs values and a print callback");
    for (size_t i = 0; i < options->values.count; i++)
        if (!options->values.items[i] || !usp_is_tensor(options->values.items[i]))
            return usp_fail(err, USP_EINVAL, "PrintTensor: value %zu is NULL or not a tensor", i);
    return USP_OK;
}

usp_status usp_print_tensor_new(const usp_print_tensor_options *given, usp_monitor **out,
                                usp_error *err)
{
    static const usp_monitor_hooks hooks = {
        .name = "PrintTensor", .step_begin = step_begin, .step_end = step_end, .free = printer_free
    };
    *out = NULL;
    usp_print_tensor_options options = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_print_tensor_options, context, given, &options, err);
    if (st != USP_OK)
        return st;
    st = check_options(&options, err);
    if (st != USP_OK)
        return st;
    printer *p = calloc(1, sizeof *p);
    if (!p)
        return usp_no_memory(err);
    p->print = options.print;
    p->context = options.context;
    p->values = calloc(options.values.count, sizeof(usp_value *));
    p->labels = calloc(options.values.count, sizeof(char *));
    p->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    bool ok = p->values && p->labels && p->c_locale;
    for (size_t i = 0; ok && i < options.values.count; i++, p->count++) {
        const char *label = options.labels ? options.labels[i] : NULL;
        p->values[i] = options.values.items[i];
        p->labels[i] = strdup(label ? label : usp_value_name(p->values[i]));
        ok = p->labels[i] != NULL;
    }
    if (!ok) {
        printer_free(p);
        return usp_no_memory(err);
    }
    int64_t first_n = options.first_n ? options.first_n : 1;
    return usp_every_n_new(&hooks, p, usp_schedule_of(options.every_n, first_n), out, err);
}
