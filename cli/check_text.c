#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/check_print.h"
#include "cli/numbers.h"
#include "cli/output.h"

enum { BAR_WIDTH = 36, EIGHTHS = 8 };

static int width_of(int64_t value)
{
    return (int)strlen(numbers_grouped(value).text);
}

static void print_count(int64_t count, const char *thing, const char *after)
{
    output_printf("%s %s%s%s", numbers_grouped(count).text, thing, count == 1 ? "" : "s", after);
}

static void print_totals(const usp_check_report *report)
{
    bool batches = report->unroll_count > 0;
    print_count(report->files, "file", ", ");
    output_printf("%s: ", numbers_size((double)report->bytes).text);
    print_count(report->sequences, batches ? "sequence" : "record", ", ");
    print_count(report->tokens, batches ? "token" : "byte", "\n");
    if (!report->bad_files && !report->bad_records) {
        output_printf("No bad file and no bad record.\n");
        return;
    }
    print_count(report->bad_files, "bad file", ", ");
    print_count(report->bad_records, "bad record", "");
    if (report->replaced)
        output_printf(" (%s replaced)", numbers_grouped(report->replaced).text);
    output_printf("\n");
}

/* A bin that is not empty always shows. */
static void print_bar(int64_t count, int64_t tallest)
{
    static const char *const parts[EIGHTHS] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
    int size = 1 + (int)((double)count / (double)tallest * (BAR_WIDTH * EIGHTHS - 1));
    output_printf("  ");
    for (; size >= EIGHTHS; size -= EIGHTHS)
        output_printf("█");
    output_printf("%s", parts[size]);
}

static void print_bins(const usp_check_report *report)
{
    const usp_length_bin *last = &report->bins[report->bin_count - 1];
    int64_t tallest = 0;
    for (const usp_length_bin *bin = report->bins; bin <= last; bin++)
        tallest = bin->count > tallest ? bin->count : tallest;
    for (const usp_length_bin *bin = report->bins; bin <= last; bin++) {
        bool range = bin->least < bin->most;
        output_printf("  %*s %s %*s  %*s  %5.1f%%", width_of(last->least),
                      range ? numbers_grouped(bin->least).text : "", range ? "-" : " ",
                      width_of(last->most), numbers_grouped(bin->most).text, width_of(tallest),
                      numbers_grouped(bin->count).text,
                      100 * (double)bin->count / (double)report->sequences);
        if (bin->count)
            print_bar(bin->count, tallest);
        output_printf("\n");
    }
}

static void print_lengths(const usp_check_report *report)
{
    output_printf("\n%s:\n",
                  report->unroll_count ? "Sequence lengths, in steps" : "Record lengths, in bytes");
    print_bins(report);
    output_printf("  shortest %s, mean %.1f, median %s, 90%% up to %s, 99%% up to %s\n",
                  numbers_grouped(report->shortest).text,
                  (double)report->tokens / (double)report->sequences,
                  numbers_grouped(report->median).text, numbers_grouped(report->p90).text,
                  numbers_grouped(report->p99).text);
    output_printf("  longest %s, at ", numbers_grouped(report->longest).text);
    output_escaped(report->longest_file, strlen(report->longest_file));
    if (report->longest_line >= 0)
        output_printf(":%" PRId64, report->longest_line);
    else if (report->longest_offset >= 0)
        output_printf("@%" PRId64, report->longest_offset);
    output_printf("\n");
}

static void print_padding(const usp_check_report *report, const usp_options *options)
{
    output_printf("\nPadding in one unshuffled epoch%s, with --batch-size %" PRId64 ":\n",
                  options->shards > 1 ? " without shards" : "", report->batch_size);
    output_printf("  %8s  %15s  %7s  %15s  %7s\n", "unroll", "padded batches", "wasted",
                  "packed batches", "wasted");
    for (size_t i = 0; i < report->unroll_count; i++) {
        const usp_unroll_cost *cost = &report->unrolls[i];
        output_printf("  %8" PRId64 "  %15s  %6.1f%%  %15s  %6.1f%%%s\n", cost->unroll,
                      numbers_grouped(cost->padded.batches).text, 100 * cost->padded.waste,
                      numbers_grouped(cost->packed.batches).text, 100 * cost->packed.waste,
                      cost->unroll == options->unroll ? "  <- --unroll" : "");
    }
}

void check_print_text(const usp_check_report *report, const usp_options *options)
{
    print_totals(report);
    if (report->sequences)
        print_lengths(report);
    if (report->sequences && report->unroll_count)
        print_padding(report, options);
}
