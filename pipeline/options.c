#include "pipeline/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "readers/records.h"
#include "src/core/error.h"
#include "src/core/size.h"
#include "src/core/sized.h"

typedef enum option_type { COUNT, SIZE, SEED, SWITCH, TEXT, BYTE } option_type;

typedef struct choice {
    const char *name;
    int64_t value;
} choice;

typedef struct option {
    usp_option_info info;
    size_t offset;
    option_type type;
    int64_t initial;
    int64_t least, most;   /* of the numbers it takes; none if both are 0 */
    const choice *choices; /* the names it takes */
} option;

static const choice splits[] = { { "line", USP_SPLIT_LINE },
                                 { "paragraph", USP_SPLIT_PARAGRAPH },
                                 { "file", USP_SPLIT_FILE },
                                 { 0 } };
static const choice tokenizers[] = { { "bytes", USP_TOKENS_BYTES },
                                     { "chars", USP_TOKENS_CHARS },
                                     { "words", USP_TOKENS_WORDS },
                                     { "ints", USP_TOKENS_INTS },
                                     { "floats", USP_TOKENS_FLOATS },
                                     { "bpe", USP_TOKENS_BPE },
                                     { "uint16", USP_TOKENS_UINT16 },
                                     { "uint32", USP_TOKENS_UINT32 },
                                     { "npy", USP_TOKENS_NPY },
                                     { "custom", USP_TOKENS_CUSTOM },
                                     { 0 } };
static const choice policies[] = { { "stop", USP_ON_ERROR_STOP },
                                   { "skip", USP_ON_ERROR_SKIP },
                                   { "replace", USP_ON_ERROR_REPLACE },
                                   { 0 } };
static const choice automatic[] = { { "auto", USP_RANK_AUTO }, { 0 } };
static const choice no_token[] = { { "", USP_NO_TOKEN }, { 0 } };
static const choice escapes[] = { { "\\n", '\n' },
                                  { "\\r", '\r' },
                                  { "\\t", '\t' },
                                  { "\\0", 0 },
                                  { "\\f", '\f' },
                                  { "\\v", '\v' },
                                  { 0 } };
static const choice truths[] = { { "true", 1 }, { "false", 0 }, { 0 } };

#define AT(field) offsetof(usp_options, field)
#define MIB (INT64_C(1) << 20)

/* clang-format off */
static const option table[] = {
    { { "batch-size", "N", "rows in a batch, of all ranks together", true },
      AT(batch_size), COUNT, 32, 1, INT32_MAX, NULL },
    { { "unroll", "N", "steps in each row of a batch", true },
      AT(unroll), COUNT, 64, 1, INT32_MAX, NULL },
    { { "split", "line|paragraph|file|SIZE", "what one sequence is; a size such as 16K is a run of lines", true },
      AT(split), SIZE, USP_SPLIT_LINE, 1, 1024 * MIB, splits },
    { { "field", "NAME", "read JSON Lines, and take this string as the record; dots for nesting", true },
      AT(field), TEXT, 0, 0, 0, NULL },
    { { "tokens", "bytes|chars|words|bpe|ints|floats|uint16|uint32|npy", "what one step is; the last three read flat token files", true },
      AT(tokens), COUNT, USP_TOKENS_BYTES, 0, 0, tokenizers },
    { { "vocab", "FILE", "one token a line, for chars and words; a tokenizer.json, for bpe", true },
      AT(vocab), TEXT, 0, 0, 0, NULL },
    { { "values", "N", "numbers in one step of floats", true },
      AT(values), COUNT, 1, 1, 1 << 16, NULL },
    { { "targets", NULL, "add next-step targets, with an end token around each record", true },
      AT(targets), SWITCH, 0, 0, 0, truths },
    { { "end-token", "ID", "the end token for bpe, ints and token files", true },
      AT(end_token), COUNT, USP_NO_TOKEN, INT32_MIN, INT32_MAX, no_token },
    { { "pack", NULL, "start each sequence on the step after the last, with no padding", true },
      AT(pack), SWITCH, 0, 0, 0, truths },
    { { "shuffle", NULL, "give the sequences in another order each epoch", true },
      AT(shuffle), SWITCH, 0, 0, 0, truths },
    { { "seed", "N", "decides the shuffled order", true },
      AT(seed), SEED, 0, 0, 0, NULL },
    { { "shuffle-window", "SIZE", "text held in memory and mixed at a time", true },
      AT(shuffle_window), SIZE, 64 * MIB, 1, MIB * MIB, NULL },
    { { "epochs", "N", "passes over the files; 0 never ends", false },
      AT(epochs), COUNT, 1, 0, INT32_MAX, NULL },
    { { "encoding", "NAME", "of the files, as iconv names it; raw takes bytes unchecked", true },
      AT(encoding), TEXT, 0, 0, 0, NULL },
    { { "delimiter", "C", "the byte that ends a line: a character, \\r, \\t, \\0 or \\xNN", true },
      AT(delimiter), BYTE, '\n', 0, UINT8_MAX, escapes },
    { { "skip-header", "N", "lines to leave out at the top of each file", true },
      AT(skip_header), COUNT, 0, 0, INT64_MAX, NULL },
    { { "on-error", "stop|skip|replace", "what to do with a bad record", false },
      AT(on_error), COUNT, USP_ON_ERROR_STOP, 0, 0, policies },
    { { "max-record", "SIZE", "a longer record is a bad one", false },
      AT(max_record), SIZE, 256 * MIB, 1, USP_RECORD_LIMIT, NULL },
    { { "threads", "N", "reader threads; 0 chooses by the number of cores", false },
      AT(threads), COUNT, 0, 0, 1024, NULL },
    { { "shards", "N", "independent parts of the rows and the input, for ranks to share", true },
      AT(shards), COUNT, 1, 1, MIB, NULL },
    { { "rank", "N|auto", "this process, from 0; auto takes it and --world from torchrun, MPI or Slurm", false },
      AT(rank), COUNT, 0, 0, MIB - 1, automatic },
    { { "world", "N", "the number of ranks, which divides --shards", false },
      AT(world), COUNT, 1, 1, MIB, NULL },
};
/* clang-format on */

#define OPTION_COUNT (sizeof table / sizeof *table)

const usp_option_info *usp_option_at(size_t index)
{
    return index < OPTION_COUNT ? &table[index].info : NULL;
}

/* A program from before an option was added has no field for it. */
static const option *find(const usp_options *options, const char *name)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (strcmp(table[i].info.name, name) == 0)
            return table[i].offset < options->size ? &table[i] : NULL;
    return NULL;
}

static int64_t load(const usp_options *options, const option *row)
{
    const void *field = (const char *)options + row->offset;
    return row->type == SWITCH ? *(const bool *)field : *(const int64_t *)field;
}

static void store(usp_options *options, const option *row, int64_t value)
{
    void *field = (char *)options + row->offset;
    if (row->type == SWITCH)
        *(bool *)field = value;
    else
        *(int64_t *)field = value;
}

void usp_options_init(usp_options *options, size_t size)
{
    usp_options all = { .size = size };
    for (const option *row = table; row < table + OPTION_COUNT; row++)
        if (row->type != TEXT)
            store(&all, row, row->initial);
    memset(options, 0, size);
    memcpy(options, &all, size < sizeof all ? size : sizeof all);
}

static const char *name_of(const option *row, int64_t value)
{
    for (const choice *at = row->choices; at && at->name; at++)
        if (at->value == value)
            return at->name;
    return NULL;
}

static bool in_range(const option *row, int64_t value)
{
    return row->type == SEED || (row->most && value >= row->least && value <= row->most);
}

static int print_value(const option *row, int64_t value, char *out, size_t capacity)
{
    const char *name = name_of(row, value);
    if (name)
        return snprintf(out, capacity, "%s", name);
    if (row->type == BYTE)
        return snprintf(out, capacity, value > ' ' && value < 0x7F ? "%c" : "\\x%02x", (int)value);
    if (row->type == SEED)
        return snprintf(out, capacity, "%" PRIu64, (uint64_t)value);
    char unit[2] = "";
    for (const char *at = USP_SIZE_UNITS; row->type == SIZE && *at && value && value % 1024 == 0;
         at++) {
        value /= 1024;
        unit[0] = *at;
    }
    return snprintf(out, capacity, "%" PRId64 "%s", value, unit);
}

static usp_status refuse(const option *row, const char *value, usp_error *err)
{
    char least[32], most[32], wanted[160];
    print_value(row, row->least, least, sizeof least);
    print_value(row, row->type == SEED ? -1 : row->most, most, sizeof most);
    if (row->type == BYTE)
        (void)snprintf(wanted, sizeof wanted, "one ASCII character, \\r, \\t, \\0 or \\xNN");
    else if (row->type == SIZE)
        (void)snprintf(wanted, sizeof wanted, "%sa size from %s to %s, such as 16K",
                       row->choices ? "line, paragraph, file or " : "", least, most);
    else if (row->most || row->type == SEED)
        (void)snprintf(wanted, sizeof wanted, "%sa whole number from %s to %s",
                       row->choices == automatic ? "auto or " : "", least, most);
    else
        (void)snprintf(wanted, sizeof wanted, "one of %s",
                       row->info.argument ? row->info.argument : "true|false");
    return usp_fail(err, USP_EINVAL, "--%s takes %s, not '%s'", row->info.name, wanted, value);
}

static bool parse_byte(const char *text, int64_t *value)
{
    bool hex = strlen(text) == 4 && strncmp(text, "\\x", 2) == 0 &&
               strspn(text + 2, "0123456789abcdefABCDEF") == 2;
    *value = hex ? strtol(text + 2, NULL, 16) : (uint8_t)text[0];
    return hex || strlen(text) == 1;
}

static bool parse_number(const option *row, const char *text, int64_t *value)
{
    if (row->type == SIZE)
        return usp_size_parse(&text, value) && !*text;
    const char *digits = text + (text[0] == '-' && row->least < 0);
    char *end;
    if (*digits < '0' || *digits > '9')
        return false;
    errno = 0;
    *value = row->type == SEED ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    return !errno && !*end;
}

usp_status usp_options_set(usp_options *options, const char *name, const char *value,
                           usp_error *err)
{
    const option *row = find(options, name);
    if (!row)
        return usp_fail(err, USP_EINVAL, "there is no option --%s", name);
    if (row->type == TEXT) {
        *(const char **)((char *)options + row->offset) = value[0] ? value : NULL;
        return USP_OK;
    }
    for (const choice *at = row->choices; at && at->name; at++) {
        if (strcmp(at->name, value) == 0) {
            store(options, row, at->value);
            return USP_OK;
        }
    }
    int64_t number;
    if (!(row->type == BYTE ? parse_byte(value, &number) : parse_number(row, value, &number)) ||
        !in_range(row, number))
        return refuse(row, value, err);
    store(options, row, number);
    return USP_OK;
}

size_t usp_options_get(const usp_options *options, const char *name, char *out, size_t capacity)
{
    const option *row = find(options, name);
    if (row && row->type != TEXT)
        return (size_t)print_value(row, load(options, row), out, capacity);
    const char *text = row ? *(const char *const *)((const char *)options + row->offset) : NULL;
    return (size_t)snprintf(out, capacity, "%s", text ? text : "");
}

bool usp_options_raw(const usp_options *options)
{
    return options->encoding && strcasecmp(options->encoding, "raw") == 0;
}

size_t usp_options_step_size(const usp_options *options)
{
    return usp_step_size(options->tokens) * (size_t)options->values;
}

const char *usp_options_conversion(const usp_options *options)
{
    const char *name = options->encoding;
    bool none = !name || !name[0] || usp_options_raw(options) || strcasecmp(name, "utf-8") == 0 ||
                strcasecmp(name, "utf8") == 0;
    return none ? NULL : name;
}

usp_status usp_options_take(const usp_options *given, usp_options *out, usp_error *err)
{
    usp_options_init(out, sizeof *out);
    usp_status st = USP_TAKE_INITIALISED(usp_options, warn_context, given, out, err);
    if (st != USP_OK)
        return st;
    for (const option *row = table; row < table + OPTION_COUNT; row++) {
        int64_t value = row->type == TEXT ? 0 : load(out, row);
        if (row->type != TEXT && !name_of(row, value) && !in_range(row, value)) {
            char text[32];
            (void)snprintf(text, sizeof text, "%" PRId64, value);
            return refuse(row, text, err);
        }
    }
    if (!usp_options_conversion(out) && !usp_options_raw(out))
        out->encoding = NULL;
    if (out->field && !out->field[0])
        out->field = NULL;
    return USP_OK;
}

usp_status usp_options_compare(const usp_options *saved, const char *name, const usp_options *other,
                               const char *other_name, usp_error *err)
{
    for (const option *row = table; row < table + OPTION_COUNT; row++) {
        const char *flag = row->info.name;
        char then[512], now[512];
        usp_options_get(saved, flag, then, sizeof then);
        usp_options_get(other, flag, now, sizeof now);
        bool encoding = row->offset == AT(encoding);
        if (!row->info.shapes_stream || row->offset == AT(vocab) ||
            (encoding ? strcasecmp(then, now) : strcmp(then, now)) == 0)
            continue;
        const char *unset = encoding ? "utf-8" : "unset";
        return usp_fail(err, USP_EMISMATCH, "%s: saved with --%s %s, but %s has --%s %s", name,
                        flag, then[0] ? then : unset, other_name, flag, now[0] ? now : unset);
    }
    return USP_OK;
}
