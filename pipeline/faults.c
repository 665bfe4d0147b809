#include "pipeline/faults.h"

#include <inttypes.h>
#include <stdio.h>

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
        usp_error_set(
            cause, USP_ERECORD,
            "the record is longer than --max-record %s; raise that, cut it with --split SIZE",
            text);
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
    default:
        usp_error_set(cause, USP_ERECORD, "'%s' is not %s; use --skip-header for a header", text,
                      fault->kind == USP_FAULT_NOT_INT ? "an integer that fits 32 bits"
                                                       : "a finite decimal number");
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
    const char *way_on =
        fault->kind == USP_FAULT_BAD_BYTE ? ", or go on with --on-error skip or replace"
        : fault->kind == USP_FAULT_NO_EOS ? ""
                                          : ", or leave such records out with --on-error skip";
    return usp_fail(err, USP_ERECORD, "%s%s: %s%s", corpus->inputs[file].path, place, cause.message,
                    way_on);
}
