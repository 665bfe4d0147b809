#include <stdlib.h>
#include <string.h>

#include "cli/check_print.h"
#include "cli/json_text.h"
#include "cli/output.h"

#define OPENING "{\"problems\":["

/* Frees the value. */
static void put_json(json_t *value, size_t flags)
{
    char *text = json_text_dump(value, flags | JSON_COMPACT | JSON_REAL_PRECISION(15));
    if (text)
        output_text(text);
    else
        output_out_of_memory();
    free(text);
}

static json_t *path_of(const char *path)
{
    return json_text_of_path(path, strlen(path));
}

static json_t *if_known(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static const char *kind_of(const usp_problem *problem)
{
    switch (problem->status) {
    case USP_ERECORD:
        return "record";
    case USP_ENOTFOUND:
        return "missing";
    case USP_EIO:
        return "unreadable";
    default:
        return "damaged";
    }
}

void check_json_problem(const usp_problem *problem, bool first)
{
    output_text(first ? OPENING "\n" : ",\n");
    put_json(json_pack("{ss so so so ss sb}", "kind", kind_of(problem), "file",
                       path_of(problem->file), "line", if_known(problem->line), "offset",
                       if_known(problem->offset), "cause", problem->cause, "replaced",
                       problem->replaced),
             0);
}

/* NULL, which json_pack() passes on, when out of memory. */
static json_t *appended(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *lengths_of(const usp_check_report *report)
{
    if (!report->sequences)
        return json_null();
    json_t *bins = json_array();
    for (const usp_length_bin *bin = report->bins; bin < report->bins + report->bin_count; bin++)
        bins = appended(bins, json_pack("{sI sI sI}", "least", (json_int_t)bin->least, "most",
                                        (json_int_t)bin->most, "count", (json_int_t)bin->count));
    return json_pack("{sI sf sI sI sI sI s{so so so} so}", "shortest", (json_int_t)report->shortest,
                     "mean", (double)report->tokens / (double)report->sequences, "median",
                     (json_int_t)report->median, "p90", (json_int_t)report->p90, "p99",
                     (json_int_t)report->p99, "longest", (json_int_t)report->longest, "longest_at",
                     "file", path_of(report->longest_file), "line", if_known(report->longest_line),
                     "offset", if_known(report->longest_offset), "bins", bins);
}

static json_t *padding_of(const usp_padding *padding)
{
    return json_pack("{sI sI sf}", "batches", (json_int_t)padding->batches, "padding",
                     (json_int_t)padding->padding, "waste", padding->waste);
}

static json_t *unrolls_of(const usp_check_report *report)
{
    json_t *list = json_array();
    for (size_t i = 0; i < report->unroll_count; i++) {
        const usp_unroll_cost *cost = &report->unrolls[i];
        list = appended(list,
                        json_pack("{sI so so}", "unroll", (json_int_t)cost->unroll, "padded",
                                  padding_of(&cost->padded), "packed", padding_of(&cost->packed)));
    }
    return list;
}

static void put_ending(json_t *members, bool after_problems)
{
    output_text(after_problems ? "\n]," : OPENING "],");
    put_json(members, JSON_EMBED);
    output_text("}\n");
}

void check_json_report(const usp_check_report *report, bool after_problems)
{
    put_ending(json_pack("{sb sI sI sI sI sI sI sI so so so}", "ok",
                         !report->bad_files && !report->bad_records, "files",
                         (json_int_t)report->files, "bytes", (json_int_t)report->bytes, "bad_files",
                         (json_int_t)report->bad_files, "bad_records",
                         (json_int_t)report->bad_records, "replaced", (json_int_t)report->replaced,
                         "sequences", (json_int_t)report->sequences, "tokens",
                         (json_int_t)report->tokens, "lengths", lengths_of(report), "batch_size",
                         if_known(report->unroll_count ? report->batch_size : -1), "unrolls",
                         unrolls_of(report)),
               after_problems);
}

void check_json_failure(const usp_error *failure)
{
    put_ending(json_pack("{sb ss}", "ok", false, "error", failure->message), true);
}
