#include "learn/train_options.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/sized.h"

typedef enum option_type { WHOLE, REAL, CHOICE, PATH } option_type;

typedef struct option {
    usp_option_info info; /* a choice's value is its place in `argument` */
    size_t offset;
    option_type type;
    double initial, least, most;
} option;

#define AT(field) offsetof(usp_train_options, field)
#define ADAM_RATE 0.005
#define SGD_RATE 4

/* clang-format off */
static const option table[] = {
    { { "cell", "lstm|gru", "the kind of recurrent layer", true },
      AT(cell), CHOICE, USP_CELL_LSTM, 0, USP_CELL_GRU },
    { { "layers", "N", "recurrent layers", true },
      AT(layers), WHOLE, 1, 1, USP_MAX_LAYERS },
    { { "hidden", "N", "units in each layer", true },
      AT(hidden), WHOLE, 256, 1, 16384 },
    { { "embed", "N", "numbers in a token's embedding", true },
      AT(embed), WHOLE, 64, 1, 16384 },
    { { "vocab-size", "N", "the most entries of a vocabulary that is built, or the number of ids for ints; 0 is all that the text has", true },
      AT(vocab_size), WHOLE, 0, 0, USP_MAX_CLASSES },
    { { "init", "X", "draw all weights from -X to X; 0 scales each as PyTorch does", true },
      AT(init), REAL, 0, 0, 100 },
    { { "dropout", "X", "the share to drop of the embedding and of each layer's output", true },
      AT(dropout), REAL, 0, 0, 0.99 },
    { { "optimizer", "adam|sgd", "how gradients change the weights", true },
      AT(optimizer), CHOICE, USP_OPTIMIZER_ADAM, 0, USP_OPTIMIZER_SGD },
    { { "lr", "X", "the learning rate, for a loss per token; 0 is 0.005 for adam and 4 for sgd", true },
      AT(lr), REAL, 0, 0, 1e300 },
    { { "clip", "X", "the limit on the gradients' global norm; 0 is none", true },
      AT(clip), REAL, 1, 0, 1e300 },
    { { "decay", "X", "multiplies the rate at the start of each epoch after --decay-after", true },
      AT(decay), REAL, 1, 0.001, 1 },
    { { "decay-after", "N", "epochs at the full rate", true },
      AT(decay_after), WHOLE, 1, 1, INT32_MAX },
    { { "valid", "FILE", "held-out text; the model that does best on it is kept in DIR/best", true },
      AT(valid), PATH, 0, 0, 0 },
    { { "valid-every", "N", "steps from one validation to the next", true },
      AT(valid_every), WHOLE, 1000, 1, INT32_MAX },
    { { "patience", "N", "stop after N validations with no gain; 0 never stops early", true },
      AT(patience), WHOLE, 0, 0, INT32_MAX },
};
/* clang-format on */

#define OPTION_COUNT (sizeof table / sizeof *table)

const usp_option_info *usp_train_option_at(size_t index)
{
    return index < OPTION_COUNT ? &table[index].info : NULL;
}

/* A program from before an option was added has no field for it. */
static const option *find(const usp_train_options *options, const char *name)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (strcmp(table[i].info.name, name) == 0)
            return table[i].offset < options->size ? &table[i] : NULL;
    return NULL;
}

static double load(const usp_train_options *options, const option *row)
{
    const void *field = (const char *)options + row->offset;
    return row->type == REAL ? *(const double *)field : (double)*(const int64_t *)field;
}

static void store(usp_train_options *options, const option *row, double value)
{
    void *field = (char *)options + row->offset;
    if (row->type == REAL)
        *(double *)field = value;
    else
        *(int64_t *)field = (int64_t)value;
}

void usp_train_options_init(usp_train_options *options, size_t size)
{
    usp_train_options all = { .size = size };
    for (const option *row = table; row < table + OPTION_COUNT; row++)
        if (row->type != PATH)
            store(&all, row, row->initial);
    memset(options, 0, size);
    memcpy(options, &all, size < sizeof all ? size : sizeof all);
}

static bool in_range(const option *row, double value)
{
    return value >= row->least && value <= row->most &&
           (row->type == REAL || value == floor(value));
}

/* Stored settings must not depend on the caller's locale. glibc's "C" is static, and never fails.
 */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t callers)
{
    freelocale(uselocale(callers));
}

static int print_value(const option *row, double value, char *out, size_t capacity)
{
    if (row->type == CHOICE && in_range(row, value)) {
        const char *name = row->info.argument;
        for (int skip = (int)value; skip > 0; skip--)
            name += strcspn(name, "|") + 1;
        return snprintf(out, capacity, "%.*s", (int)strcspn(name, "|"), name);
    }
    locale_t callers = enter_c_locale();
    int length = snprintf(out, capacity, "%.15g", value);
    leave_c_locale(callers);
    return length;
}

static double parse_value(const option *row, const char *text)
{
    if (row->type == CHOICE) {
        char name[32];
        for (int value = 0; in_range(row, value); value++)
            if (print_value(row, value, name, sizeof name) > 0 && strcmp(name, text) == 0)
                return value;
        return NAN;
    }
    char *end;
    locale_t callers = enter_c_locale();
    double value = strtod(text, &end);
    leave_c_locale(callers);
    return end == text || *end ? NAN : value + 0; /* with no minus on a zero */
}

static usp_status refuse(const option *row, const char *value, usp_error *err)
{
    char least[32], most[32];
    print_value(row, row->least, least, sizeof least);
    print_value(row, row->most, most, sizeof most);
    if (row->type == CHOICE)
        return usp_fail(err, USP_EINVAL, "--%s takes one of %s, not '%s'", row->info.name,
                        row->info.argument, value);
    return usp_fail(err, USP_EINVAL, "--%s takes a %snumber from %s to %s, not '%s'",
                    row->info.name, row->type == WHOLE ? "whole " : "", least, most, value);
}

usp_status usp_train_options_set(usp_train_options *options, const char *name, const char *value,
                                 usp_error *err)
{
    const option *row = find(options, name);
    if (!row)
        return usp_fail(err, USP_EINVAL, "there is no option --%s", name);
    if (row->type == PATH) {
        options->valid = value[0] ? value : NULL;
        return USP_OK;
    }
    double number = parse_value(row, value);
    if (!in_range(row, number))
        return refuse(row, value, err);
    store(options, row, number);
    return USP_OK;
}

size_t usp_train_options_get(const usp_train_options *options, const char *name, char *out,
                             size_t capacity)
{
    const option *row = find(options, name);
    if (row && row->type != PATH)
        return (size_t)print_value(row, load(options, row), out, capacity);
    return (size_t)snprintf(out, capacity, "%s", row && options->valid ? options->valid : "");
}

usp_status usp_train_options_take(const usp_train_options *given, usp_train_options *out,
                                  usp_error *err)
{
    usp_train_options_init(out, sizeof *out);
    usp_status st = USP_TAKE_INITIALISED(usp_train_options, context, given, out, err);
    if (st != USP_OK)
        return st;
    for (const option *row = table; row < table + OPTION_COUNT; row++) {
        if (row->type != PATH && !in_range(row, load(out, row))) {
            char text[32];
            print_value(row, load(out, row), text, sizeof text);
            return refuse(row, text, err);
        }
    }
    if (out->patience && !out->valid)
        return usp_fail(err, USP_EINVAL, "--patience needs --valid FILE");
    if (out->lr == 0)
        out->lr = out->optimizer == USP_OPTIMIZER_SGD ? SGD_RATE : ADAM_RATE;
    return USP_OK;
}
