#include "pipeline/faults.h"

#include <inttypes.h>
#include <stdio.h>

#include "readers/json_field.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"

/* A record that is known by its offset has its line counted now, once. */
static void name_place(const usp_corpus *corpus, size_t file, uint64_t number, uint32_t further,
                       char *out, size_t capacity)
{
    usp_plain_file plain = { 0 };
    uint64_t lines = number - 1;
    if (usp_corpus_by_offset(corpus, file) &&
        (usp_corpus_enter(corpus, file, &plain, NULL) != USP_OK ||
         usp_plain_lines_before(&plain, corpus->recipe->rules.delimiter, number, &lines, NULL) !=
             USP_OK))
        (void)snprintf(out, capacity, "@%" PRIu64, number);
    else
        (void)snprintf(out, capacity, ":%" PRIu64, lines + 1 + further);
    usp_corpus_leave(&plain);
}

static void explain_byte(const usp_recipe *recipe, const usp_fault *fault, usp_error *cause)
{
    if (!fault->byte)
        usp_error_set(cause, USP_ERECORD,
                      "NUL at byte %u of the line; name the file's --encoding (such as utf-16, or "
                      "raw for any bytes) or its --delimiter",
                      fault->at + 1);
    else if (recipe->conversion)
        usp_error_set(cause, USP_ERECORD, "invalid %s text; name another --encoding",
                      recipe->conversion);
    else
        usp_error_set(cause, USP_ERECORD,
                      "invalid UTF-8 (0x%02X at byte %u of the line); name the file's --encoding "
                      "(such as cp1252, utf-16, or raw for any bytes)",
                      fault->byte, fault->at + 1);
}

static const char *number_advice(const char *text)
{
    if (!strchr("+-.0123456789", text[0]))
        return "; use --skip-header for a header";
    return strpbrk(text, ",;") ? "; write numbers with white space between them and no commas" : "";
}

void usp_fault_explain(const usp_recipe *recipe, const usp_records *records, const usp_fault *fault,
                       usp_error *cause)
{
    char text[USP_CULPRIT_SHOWN + sizeof "..."] = "";
    if (fault->kind != USP_FAULT_BAD_BYTE && fault->byte)
        (void)snprintf(text, sizeof text, "%.*s%s", fault->byte,
                       (const char *)records->culprits.data + fault->at,
                       fault->byte == USP_CULPRIT_SHOWN ? "..." : "");
    switch (fault->kind) {
    case USP_FAULT_TOO_LONG:
        usp_options_get(&recipe->options, "max-record", text, sizeof text);
        usp_error_set(cause, USP_ERECORD, "the record is longer than --max-record %s; raise that%s",
                      text, recipe->options.field ? "" : ", cut it with --split SIZE");
        break;
    case USP_FAULT_BAD_BYTE:
        explain_byte(recipe, fault, cause);
        break;
    case USP_FAULT_MARKS:
        usp_error_set(cause, USP_ERECORD, "over %d combining marks in a row; use --tokens bytes",
                      USP_MOST_MARKS);
        break;
    case USP_FAULT_UNKNOWN:
        usp_error_set(cause, USP_ERECORD,
                      "'%s' is not in the vocabulary %s, which has no " USP_UNK "; add one", text,
                      recipe->options.vocab);
        break;
    case USP_FAULT_REFUSED:
        usp_error_set(cause, USP_ERECORD, "the tokenizer failed: %.*s; mend that", fault->byte,
                      (const char *)records->culprits.data + fault->at);
        break;
    case USP_FAULT_NO_EOS:
        usp_error_set(cause, USP_ERECORD,
                      "a line end inside a record needs " USP_EOS
                      ", which is not in the vocabulary %s; add it, or use --split line",
                      recipe->options.vocab);
        break;
    case USP_FAULT_JSON_NOT_OBJECT:
        usp_error_set(
            cause, USP_ERECORD,
            "not a JSON object; --field needs one object on each line, as `jq -c` writes");
        break;
    case USP_FAULT_JSON_BOM:
        usp_error_set(cause, USP_ERECORD,
                      "a byte order mark starts the line, as where files were joined; remove it");
        break;
    case USP_FAULT_JSON_BROKEN:
        usp_error_set(cause, USP_ERECORD, "invalid JSON at byte %u of the line; mend that",
                      fault->at + 1);
        break;
    case USP_FAULT_JSON_CUT:
        usp_error_set(
            cause, USP_ERECORD,
            "the line ends inside its JSON object; --field needs each one whole on a line");
        break;
    case USP_FAULT_JSON_DEEP:
        usp_error_set(cause, USP_ERECORD, "JSON nested over %d deep; flatten it", USP_JSON_DEEPEST);
        break;
    case USP_FAULT_JSON_MISSING:
        usp_error_set(cause, USP_ERECORD, "no field '%s'; name another --field%s",
                      recipe->options.field,
                      strchr(recipe->options.field, '.') ? " (a dot in a key is \\.)" : "");
        break;
    case USP_FAULT_JSON_NOT_STRING:
        usp_error_set(cause, USP_ERECORD, "the field '%s' is not a string; name another --field",
                      recipe->options.field);
        break;
    case USP_FAULT_JSON_ESCAPE:
        usp_error_set(
            cause, USP_ERECORD,
            "the escape at byte %u of the line is NUL or half a surrogate pair; mend that",
            fault->at + 1);
        break;
    case USP_FAULT_PART_OF_STEP:
        usp_error_set(cause, USP_ERECORD,
                      "the line has %u number%s, but a step has %" PRId64 "; name other --values",
                      fault->at, fault->at == 1 ? "" : "s", recipe->options.values);
        break;
    case USP_FAULT_CUT_IN_LINE:
        usp_error_set(cause, USP_ERECORD,
                      "--split cuts this line, and so may cut a step of --values; raise it");
        break;
    case USP_FAULT_WIDE_ID:
        usp_error_set(cause, USP_ERECORD,
                      "an id does not fit a signed 32-bit integer; check that --tokens names the "
                      "file's width");
        break;
    default:
        usp_error_set(cause, USP_ERECORD, "'%s' is not %s%s", text, usp_number_wanted(fault->kind),
                      number_advice(text));
    }
}

usp_status usp_fault_describe(const usp_corpus *corpus, const usp_parcel *parcel,
                              const usp_fault *fault, usp_error *err)
{
    size_t file = usp_parcel_file(parcel, fault->record);
    char place[32];
    usp_error cause;
    name_place(corpus, file, parcel->number_base + usp_parcel_spans(parcel)[fault->record].number,
               fault->line, place, sizeof place);
    usp_fault_explain(corpus->recipe, &parcel->records, fault, &cause);
    const char *way_on = fault->kind == USP_FAULT_BAD_BYTE || fault->kind == USP_FAULT_JSON_ESCAPE
                             ? ", or go on with --on-error skip or replace"
                         : fault->kind == USP_FAULT_NO_EOS
                             ? ""
                             : ", or leave such records out with --on-error skip";
    return usp_fail(err, USP_ERECORD, "%s%s: %s%s", corpus->inputs[file].path, place, cause.message,
                    way_on);
}

usp_status usp_fault_check_ids(const usp_corpus *corpus, const usp_parcel *parcel, size_t first,
                               size_t count, usp_error *err)
{
    uint32_t largest = (uint32_t)corpus->recipe->largest_id;
    for (size_t record = first; record < first + count; record++) {
        const usp_span span = usp_parcel_spans(parcel)[record];
        const int32_t *ids = (const int32_t *)parcel->records.steps.data + span.start + 1;
        size_t i = 0;
        while (i < span.length && (uint32_t)ids[i] <= largest)
            i++;
        if (i == span.length)
            continue;
        char place[32];
        size_t file = usp_parcel_file(parcel, record);
        name_place(corpus, file, parcel->number_base + span.number, 0, place, sizeof place);
        return usp_fail(err, USP_EDATA, "%s%s: the id %" PRId32 " does not fit %s",
                        corpus->inputs[file].path, place, ids[i],
                        ids[i] < 0 ? "a token file, which has no negative ids"
                                   : "uint16; start again with --dtype uint32");
    }
    return USP_OK;
}
