/* A reader's options: from text, checked, and in a saved state. */
#include <inttypes.h>
#include <stdlib.h>

#include "readers/cutter.h"
#include "readers/record_file.h"
#include "src/core/error.h"
#include "src/core/size.h"
#include "src/core/sized.h"

#define DEFAULT_MAX_RECORD ((int64_t)256 << 20)
#define LARGEST_SIZE ((int64_t)1 << 60) /* so that a few can be added to an offset */

enum { KINDS = USP_READER_FILE + 1, COMPRESSIONS = USP_COMPRESSION_ZLIB + 1 };

static const char *const kind_names[KINDS] = { "lines", "tfrecord", "fixed", "file" };
static const char *const compression_names[COMPRESSIONS] = { "default", "auto", "none", "gzip",
                                                             "lz4",     "zstd", "zlib" };

/* The numbers that belong to one kind. */
typedef struct number {
    const char *name;
    const char *word; /* in a flag's value */
    size_t offset;
    usp_reader_kind kind;
    int64_t most;
} number;

static const number numbers[] = {
    { "skip_header_lines", "header=", offsetof(usp_reader_options, skip_header_lines),
      USP_READER_LINES, INT64_MAX },
    { "record_bytes", NULL, offsetof(usp_reader_options, record_bytes), USP_READER_FIXED,
      LARGEST_SIZE },
    { "header_bytes", "header=", offsetof(usp_reader_options, header_bytes), USP_READER_FIXED,
      LARGEST_SIZE },
    { "footer_bytes", "footer=", offsetof(usp_reader_options, footer_bytes), USP_READER_FIXED,
      LARGEST_SIZE },
    { "hop_bytes", "hop=", offsetof(usp_reader_options, hop_bytes), USP_READER_FIXED,
      LARGEST_SIZE },
};

enum { NUMBERS = sizeof numbers / sizeof *numbers };

static int64_t value_of(const usp_reader_options *options, const number *row)
{
    return *(const int64_t *)((const char *)options + row->offset);
}

/* Each of these moves *at past what it has recognised. */
static bool eat(const char **at, const char *word)
{
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static int eat_name(const char **at, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (eat(at, names[i]))
            return i;
    return -1;
}

static bool eat_setting(const char **at, usp_reader_options *options)
{
    if (eat(at, "compression=")) {
        int found = eat_name(at, compression_names, COMPRESSIONS);
        options->compression = found < 0 ? USP_COMPRESSION_DEFAULT : (usp_compression)found;
        return found >= 0;
    }
    for (const number *row = numbers; row < numbers + NUMBERS; row++)
        if (row->kind == options->kind && row->word && eat(at, row->word))
            return usp_size_parse(at, (int64_t *)((char *)options + row->offset));
    return false;
}

usp_status usp_reader_options_parse(usp_reader_options *options, const char *text, usp_error *err)
{
    static const char *const settings[KINDS] = { "header=LINES or ", "",
                                                 "header=N, footer=N, hop=N or ", "" };
    usp_reader_options parsed = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_reader_options, hop_bytes, options, &parsed, err);
    if (st != USP_OK)
        return st;
    const char *at = text;
    int kind = eat_name(&at, kind_names, KINDS);
    bool known =
        kind == USP_READER_FIXED
            ? eat(&at, ":") && usp_size_parse(&at, &parsed.record_bytes) && parsed.record_bytes
            : kind >= 0;
    if (!known || (*at && *at != ','))
        return usp_fail(err, USP_EINVAL,
                        "a reader is lines, tfrecord, fixed:N (with N from 1) or file, not '%s'",
                        text);
    parsed.kind = (usp_reader_kind)kind;
    while (eat(&at, ",")) {
        const char *setting = at;
        if (!eat_setting(&at, &parsed) || (*at && *at != ','))
            return usp_fail(err, USP_EINVAL,
                            "the %s reader takes %scompression=auto|none|gzip|zlib|lz4|zstd, not "
                            "'%.*s'",
                            kind_names[kind], settings[kind], (int)strcspn(setting, ","), setting);
    }
    parsed.size = options->size;
    memcpy(options, &parsed, parsed.size ? parsed.size : USP_END_OF(usp_reader_options, hop_bytes));
    return USP_OK;
}

static usp_status check_numbers(const usp_reader_options *options, usp_error *err)
{
    for (const number *row = numbers; row < numbers + NUMBERS; row++) {
        int64_t value = value_of(options, row);
        if (value && row->kind != options->kind)
            return usp_fail(err, USP_EINVAL, "%s is for the %s reader, not the %s reader",
                            row->name, kind_names[row->kind], kind_names[options->kind]);
        if (value < 0 || value > row->most)
            return usp_fail(err, USP_EINVAL, "%s must not be %s, but is %" PRId64, row->name,
                            value < 0 ? "negative" : "over 2^60", value);
    }
    if (options->kind != USP_READER_FIXED)
        return USP_OK;
    if (options->record_bytes < 1 || options->record_bytes > options->max_record)
        return usp_fail(err, USP_EINVAL,
                        "record_bytes must be from 1 to max_record (%" PRId64 "), not %" PRId64,
                        options->max_record, options->record_bytes);
    if (options->footer_bytes > options->max_record)
        return usp_fail(err, USP_EINVAL,
                        "footer_bytes must be at most max_record (%" PRId64 "), not %" PRId64,
                        options->max_record, options->footer_bytes);
    return USP_OK;
}

usp_status usp_record_rules_init(usp_record_rules *rules, const usp_reader_options *options,
                                 usp_error *err)
{
    usp_reader_options o = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_reader_options, hop_bytes, options, &o, err);
    if (st != USP_OK)
        return st;
    if ((unsigned)o.kind >= KINDS)
        return usp_fail(err, USP_EINVAL, "%d is not a kind of reader", (int)o.kind);
    if ((unsigned)o.compression >= COMPRESSIONS)
        return usp_fail(err, USP_EINVAL, "%d is not a compression", (int)o.compression);
    if (o.max_record < 0 || o.max_record > USP_RECORD_LIMIT)
        return usp_fail(err, USP_EINVAL, "max_record must be from 0 to %" PRId64 ", not %" PRId64,
                        USP_RECORD_LIMIT, o.max_record);
    if (o.encoding && o.kind != USP_READER_LINES)
        return usp_fail(err, USP_EINVAL, "encoding is for the lines reader, not the %s reader",
                        kind_names[o.kind]);
    if (!o.max_record)
        o.max_record = DEFAULT_MAX_RECORD;
    st = check_numbers(&o, err);
    if (st == USP_OK && o.encoding)
        st = usp_encoding_check(o.encoding, err);

    if (!o.hop_bytes)
        o.hop_bytes = o.record_bytes;
    bool any_start = o.kind == USP_READER_FIXED || o.kind == USP_READER_FILE;
    if (o.compression == USP_COMPRESSION_DEFAULT)
        o.compression = any_start ? USP_COMPRESSION_NONE : USP_COMPRESSION_AUTO;
    *rules = (usp_record_rules){ .options = o };
    return st;
}

static const char *encoding_text(const usp_reader_options *options)
{
    return options->encoding ? options->encoding : "";
}

void usp_record_rules_save(const usp_record_rules *rules, usp_writer *out)
{
    usp_put_text(out, kind_names[rules->options.kind]);
    usp_put_text(out, compression_names[rules->options.compression]);
    usp_put_text(out, encoding_text(&rules->options));
    for (const number *row = numbers; row < numbers + NUMBERS; row++)
        usp_put_u64(out, (uint64_t)value_of(&rules->options, row));
}

usp_status usp_record_rules_match(const usp_record_rules *rules, usp_parser *in, usp_error *err)
{
    const usp_reader_options *options = &rules->options;
    const char *const texts[][2] = { { "the reader", kind_names[options->kind] },
                                     { "compression", compression_names[options->compression] },
                                     { "encoding", encoding_text(options) } };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        const char *saved = usp_get_text(in);
        if (!in->failed && strcmp(saved, texts[i][1]) != 0)
            return usp_fail(err, USP_EMISMATCH, "%s is '%s', but the state was saved with '%s'",
                            texts[i][0], texts[i][1], saved);
    }
    for (const number *row = numbers; row < numbers + NUMBERS; row++) {
        int64_t saved = (int64_t)usp_get_at_most(in, (uint64_t)row->most);
        if (!in->failed && saved != value_of(options, row))
            return usp_fail(err, USP_EMISMATCH,
                            "%s is %" PRId64 ", but the state was saved with %" PRId64, row->name,
                            value_of(options, row), saved);
    }
    return USP_OK;
}
