/* unspool state: shows a checkpoint. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unspool/checkpoint.h>
#include <unspool/ingest.h>

#include "cli/args.h"
#include "cli/numbers.h"
#include "cli/output.h"
#include "cli/report.h"
#include "ingest/front_end.h"

enum { FLAG_ALL, FLAG_OUTPUT };
enum { SHORT_LIST = 10 };

static void print_text(const char *text)
{
    output_escaped(text, strlen(text));
}

static void print_progress(const usp_checkpoint *checkpoint)
{
    const usp_progress *progress = usp_checkpoint_progress(checkpoint);
    output_printf("version    %d\n"
                  "steps      %" PRId64 "\n"
                  "sequences  %" PRId64 "\n"
                  "tokens     %" PRId64 "\n"
                  "skipped    %" PRId64 "\n"
                  "replaced   %" PRId64 "\n",
                  usp_checkpoint_version(checkpoint), progress->steps, progress->sequences,
                  progress->tokens, progress->skipped, progress->replaced);
    const usp_options *options = usp_checkpoint_get_options(checkpoint);
    if (options->world > 1)
        output_printf("rank       %" PRId64 " of %" PRId64 "\n", options->rank, options->world);
    if (usp_checkpoint_drained(checkpoint))
        output_printf("input      all read\n");
    else if (progress->bytes_total > 0)
        output_printf("input      epoch %" PRId64 ", about %.0f%% read\n", progress->epoch,
                      100 * (double)progress->bytes_read / (double)progress->bytes_total);
    else
        output_printf("input      epoch %" PRId64 "\n", progress->epoch);
}

static void print_options(const usp_options *options)
{
    output_printf("\noptions:\n");
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        char value[PATH_MAX];
        bool saved = option->shapes_stream || strcmp(option->name, "epochs") == 0;
        if (!saved || !usp_options_get(options, option->name, value, sizeof value))
            continue;
        output_printf("  --%-16s", option->name);
        print_text(value);
        output_printf("\n");
    }
}

static void print_left_out(size_t count)
{
    if (count)
        output_printf("  ... and %zu more (--all lists them)\n", count);
}

/* A short list has the first few files, and the first few of those being read. */
static void print_files(const usp_checkpoint *checkpoint, size_t limit)
{
    const usp_checkpoint_file *file;
    size_t count = 0, shown = 0, open = 0;
    double bytes = 0;
    for (; (file = usp_checkpoint_file_at(checkpoint, count)); count++)
        bytes += (double)file->size;
    output_printf("\nfiles: %zu, %s\n  %7s  %14s  name\n", count, numbers_size(bytes).text, "index",
                  "bytes");

    for (size_t i = 0; (file = usp_checkpoint_file_at(checkpoint, i)); i++) {
        open += file->open;
        if (i >= limit && !(file->open && open <= limit))
            continue;
        output_printf("  %7zu  %14" PRId64 "  ", i, file->size);
        print_text(file->name);
        output_printf("%s\n", file->open ? "  (open)" : "");
        shown++;
    }
    print_left_out(count - shown);
}

static void print_row(const usp_checkpoint *checkpoint, size_t index, const usp_checkpoint_row *row)
{
    output_printf("  %7zu  %14" PRId64 "  %5" PRId32 "  %10" PRId32 "  %10" PRId32 "  ", index,
                  row->insertion_index, row->epoch, row->done, row->total_length);
    const usp_checkpoint_file *file = usp_checkpoint_file_at(checkpoint, row->file);
    if (file)
        print_text(file->name);
    if (row->line >= 0)
        output_printf(":%" PRId64, row->line);
    else if (row->offset >= 0)
        output_printf("@%" PRId64, row->offset);
    output_printf("\n");
}

static void print_rows(const usp_checkpoint *checkpoint, size_t limit)
{
    const usp_checkpoint_row *row;
    size_t count = 0, busy = 0, shown = 0;
    for (; (row = usp_checkpoint_row_at(checkpoint, count)); count++)
        busy += row->insertion_index >= 0;
    output_printf("\nrows: %zu, %zu in the middle of a sequence\n", count, busy);
    if (busy)
        output_printf("  %7s  %14s  %5s  %10s  %10s  record\n", "row", "sequence", "epoch", "done",
                      "length");

    for (size_t i = 0; shown < limit && (row = usp_checkpoint_row_at(checkpoint, i)); i++) {
        if (row->insertion_index < 0)
            continue;
        print_row(checkpoint, i, row);
        shown++;
    }
    print_left_out(busy - shown);
}

static void print_states(const usp_checkpoint *checkpoint)
{
    const usp_tensor *state;
    const char *name;
    for (size_t i = 0; (state = usp_checkpoint_state_at(checkpoint, i, &name)); i++) {
        output_printf("%s  ", i ? "" : "\nstates:\n");
        print_text(name);
        output_printf("  %s [", usp_dtype_name(state->dtype));
        for (int axis = 0; axis < state->rank; axis++)
            output_printf("%s%" PRId64, axis ? ", " : "", state->shape[axis]);
        output_printf("]\n");
    }
}

static void print_outputs(const usp_checkpoint *checkpoint)
{
    const usp_checkpoint_output *output;
    for (size_t i = 0; (output = usp_checkpoint_output_at(checkpoint, i)); i++) {
        if (!i) {
            output_printf("\noutput: ");
            print_text(output->format);
            output_printf("\n  %14s  name\n", "bytes");
        }
        output_printf("  %14" PRId64 "  ", output->size);
        print_text(output->name);
        output_printf("\n");
    }
}

static void print_ingest_files(const usp_ingest *ingest, size_t limit)
{
    usp_ingest_file file;
    size_t count = 0, unfinished = 0, shown = 0;
    for (; usp_ingest_file_at(ingest, count, &file); count++)
        unfinished += !file.finished;
    output_printf("\nfiles: %zu, %zu not read to the end\n  %14s  %14s  name\n", count, unfinished,
                  "bytes", "read");
    unfinished = 0;
    for (size_t i = 0; usp_ingest_file_at(ingest, i, &file); i++) {
        unfinished += !file.finished;
        if (i >= limit && (file.finished || unfinished > limit))
            continue;
        output_printf("  %14" PRId64 "  %14" PRId64 "  ", file.size, file.passed);
        print_text(file.path);
        output_printf("%s\n", file.finished ? "" : "  (unfinished)");
        shown++;
    }
    print_left_out(count - shown);
}

static void print_ingest(usp_ingest *ingest, size_t limit)
{
    usp_ingest_totals totals = *usp_ingest_progress(ingest);
    output_printf("kind       ingestion, as by unspool cat\n"
                  "records    %" PRId64 "\n"
                  "skipped    %" PRId64 "\n"
                  "replaced   %" PRId64 "\n"
                  "amended    %" PRId64 "\n",
                  totals.records, totals.skipped, totals.replaced, totals.amended);
    if (totals.output_size >= 0)
        output_printf("output     %" PRId64 " bytes\n", totals.output_size);
    output_printf("\noptions:\n");
    const char *name, *value;
    for (size_t i = 0; usp_ingest_setting_at(ingest, i, &name, &value); i++) {
        if (!*value)
            continue;
        output_printf("  --");
        print_text(name);
        output_printf("%*s", 16 - (int)strnlen(name, 15), "");
        print_text(value);
        output_printf("\n");
    }
    print_ingest_files(ingest, limit);
}

static usp_status merge(const char *const *paths, size_t count, const char *output, usp_error *err)
{
    if (!count || !output || strcmp(output, "-") == 0)
        return usp_error_set(err, USP_EINVAL,
                             "state merge needs the ranks' checkpoints, and -o FILE");
    usp_status st = usp_checkpoint_merge_files(paths, count, output, err);
    if (st == USP_OK)
        report_line("%s: merged from %zu rank%s", output, count, count == 1 ? "" : "s");
    return st;
}

static usp_status run(cli_args *args, usp_error *err)
{
    if (strcmp(args->files[0], "merge") == 0)
        return merge(args->files + 1, args->file_count - 1, args->values[FLAG_OUTPUT], err);
    if (args->values[FLAG_OUTPUT])
        return usp_error_set(err, USP_EINVAL, "-o is for state merge");
    if (args->file_count != 1)
        return usp_error_set(err, USP_EINVAL, "state takes one FILE, not %zu", args->file_count);
    size_t limit = args->values[FLAG_ALL] ? SIZE_MAX : SHORT_LIST;
    usp_ingest *ingest;
    usp_status st = usp_ingest_inspect(args->files[0], &ingest, err);
    if (st == USP_OK)
        print_ingest(ingest, limit);
    usp_ingest_free(ingest);
    if (st != USP_EMISMATCH)
        return st;

    usp_checkpoint *checkpoint;
    st = usp_checkpoint_load(args->files[0], &checkpoint, err);
    const char *slash = strrchr(args->files[0], '/');
    if (st == USP_EDATA && strcmp(slash ? slash + 1 : args->files[0], "checkpoint") == 0)
        return usp_error_set(err, st, "%s; if it is train's, state cannot show it", err->message);
    if (st != USP_OK)
        return st;

    print_progress(checkpoint);
    print_outputs(checkpoint);
    print_options(usp_checkpoint_get_options(checkpoint));
    print_files(checkpoint, limit);
    print_rows(checkpoint, limit);
    print_states(checkpoint);
    usp_checkpoint_free(checkpoint);
    return USP_OK;
}

const cli_command cli_state = {
    .name = "state",
    .summary = "show what a checkpoint holds, or merge those of several ranks",
    .usage = "FILE [--all]\n       unspool state merge FILE... -o FILE",
    .description = "Shows a checkpoint: how far its job got, the options and files that a resume\n"
                   "needs, the rows in the middle of a sequence, and the saved states. The text\n"
                   "files are not read. The state of unspool cat is shown too.\n\n"
"merge joins the checkpoints of all ranks of a sharded job into one, from which\n"
"any number of ranks that divides --shards can resume.",
    .example = "unspool state job.state",
    .subcommand = "merge",
    .flags = { [FLAG_ALL] = { "all", 0, NULL, NULL, "list every file and row, not just ten" },
[FLAG_OUTPUT] = { "output", 'o', "FILE", NULL, "where merge writes" }, },
    .run = run,
};
