#include "ingest/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "ingest/front_end.h"
#include "src/core/error.h"

/* The first few decide the records. */
static const char *const taken[] = { "split",       "field",    "encoding",  "delimiter",
                                     "skip-header", "on-error", "max-record" };
enum { SHAPING = 5, FOR_LINES = 6, TAKEN = sizeof taken / sizeof *taken };

bool usp_ingest_takes(const char *option)
{
    for (size_t i = 0; i < TAKEN; i++)
        if (strcmp(option, taken[i]) == 0)
            return true;
    return false;
}

static usp_status check_no_text(const usp_options *text, const char *reader, usp_error *err)
{
    usp_options defaults;
    usp_options_init(&defaults, sizeof defaults);
    for (size_t i = 0; i < FOR_LINES; i++) {
        char usual[64], now[64];
        usp_options_get(&defaults, taken[i], usual, sizeof usual);
        usp_options_get(text, taken[i], now, sizeof now);
        if (strcmp(usual, now) != 0)
            return usp_fail(err, USP_EINVAL, "--%s is for text, not for --reader %s", taken[i],
                            reader);
    }
    return USP_OK;
}

usp_status usp_settings_make(usp_settings *settings, const usp_options *text,
                             const usp_ingest_options *options, usp_error *err)
{
    usp_options given, own;
    usp_reader_options reader = { 0 };
    usp_status st = usp_options_take(text, &given, err);
    if (st == USP_OK && options->reader)
        st = usp_reader_options_parse(&reader, options->reader, err);
    if (st == USP_OK && reader.kind != USP_READER_LINES)
        st = check_no_text(&given, options->reader, err);
    if (st == USP_OK && reader.skip_header_lines && given.skip_header)
        st = usp_fail(err, USP_EINVAL, "give --skip-header or the reader's header=, not both");
    if (st != USP_OK)
        return st;

    usp_options_init(&own, sizeof own);
    own.split = given.split;
    own.field = given.field;
    own.encoding = given.encoding;
    own.delimiter = given.delimiter;
    own.skip_header = given.skip_header + reader.skip_header_lines;
    own.on_error = given.on_error;
    own.max_record = reader.max_record = given.max_record;
    own.warn = given.warn;
    own.warn_context = given.warn_context;
    st = usp_recipe_make(&settings->recipe, &own, USP_BLOCK_SIZE, err);
    if (st == USP_OK)
        st = usp_record_rules_init(&settings->reader, &reader, err);
    settings->reader.holds_back = options->follow || options->hold_back;
    settings->reader.take_bytes = USP_BLOCK_SIZE;
    return st;
}

/* One spelling for each reader. */
static void name_reader(const usp_reader_options *reader, char *out, size_t capacity)
{
    static const char *const kinds[] = { "lines", "tfrecord", "fixed", "file" };
    static const char *const codecs[] = { "", "auto", "none", "gzip", "lz4", "zstd", "zlib" };
    char sizes[128] = "";
    if (reader->kind == USP_READER_FIXED)
        (void)snprintf(
            sizes, sizeof sizes, ":%" PRId64 ",header=%" PRId64 ",footer=%" PRId64 ",hop=%" PRId64,
            reader->record_bytes, reader->header_bytes, reader->footer_bytes, reader->hop_bytes);
    bool usual =
        reader->compression ==
        (reader->kind <= USP_READER_TFRECORD ? USP_COMPRESSION_AUTO : USP_COMPRESSION_NONE);
    (void)snprintf(out, capacity, "%s%s%s%s", kinds[reader->kind], sizes,
                   usual ? "" : ",compression=", usual ? "" : codecs[reader->compression]);
}

static bool list_settings(const usp_settings *settings, const usp_ingest_options *options,
                          usp_ledger *list)
{
    const usp_options *text = &settings->recipe.options;
    char value[256];
    name_reader(&settings->reader.options, value, sizeof value);
    bool ok = usp_ledger_add_setting(list, "reader", value);
    for (size_t i = 0; ok && i < SHAPING; i++) {
        usp_options_get(text, taken[i], value, sizeof value);
        bool is_field = text->field && strcmp(taken[i], "field") == 0; /* of any length */
        ok = usp_ledger_add_setting(list, taken[i], is_field ? text->field : value);
    }
    const char *format = options->output && options->output_format ? options->output_format : "";
    return ok && usp_ledger_add_setting(list, "format", format);
}

static usp_status compare(const usp_ledger *saved, const usp_ledger *now, const char *state,
                          usp_error *err)
{
    const char *name, *value, *saved_name, *then;
    for (size_t i = 0; usp_ledger_setting_at(now, i, &name, &value); i++) {
        if (!usp_ledger_setting_at(saved, i, &saved_name, &then) || strcmp(name, saved_name) != 0)
            return usp_fail(err, USP_EDATA, "%s: damaged ingestion state: it lacks --%s", state,
                            name);
        bool encoding = strcmp(name, "encoding") == 0;
        const char *unset = encoding ? "utf-8" : "unset";
        if ((encoding ? strcasecmp(then, value) : strcmp(then, value)) != 0)
            return usp_fail(err, USP_EMISMATCH, "%s: saved with --%s %s, but this run has --%s %s",
                            state, name, *then ? then : unset, name, *value ? value : unset);
    }
    return USP_OK;
}

usp_status usp_settings_apply(const usp_settings *settings, const usp_ingest_options *options,
                              usp_ledger *ledger, const char *name, usp_error *err)
{
    usp_ledger now = { 0 };
    usp_status st = list_settings(settings, options, &now) ? USP_OK : usp_no_memory(err);
    /* A job that has got nowhere, as after a first record in another encoding, may change. */
    bool begun = ledger->records || ledger->skipped || ledger->output.size;
    if (st == USP_OK && begun && ledger->has_output != (options->output != NULL))
        st = usp_fail(err, USP_EMISMATCH, "%s: saved %s an output file, but this run has %s", name,
                      ledger->has_output ? "with" : "without", ledger->has_output ? "none" : "one");
    if (st == USP_OK && begun)
        st = compare(ledger, &now, name, err);
    if (st == USP_OK && !begun &&
        (ledger->has_output != (options->output != NULL) ||
         compare(ledger, &now, name, NULL) != USP_OK)) {
        usp_ledger_clear(ledger);
        *ledger = now;
        return USP_OK;
    }
    usp_ledger_clear(&now);
    return st;
}
