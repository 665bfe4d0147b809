#include "cli/exporting.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "cli/args.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

usp_status exporting_save_every(const cli_args *args, size_t flag, int64_t *ms, usp_error *err)
{
    static const double NEVER = 1e12;
    double seconds = 0;
    usp_status st = args_number(args, flag, &seconds, err);
    *ms = (int64_t)(1000 * (seconds < NEVER ? seconds : NEVER));
    return st;
}

static void report_totals(usp_exporter *exporter, const usp_progress *first)
{
    const usp_exporter_options *to = usp_exporter_get_options(exporter);
    const usp_progress *all = usp_exporter_progress(exporter);
    if (to->format != USP_EXPORT_TOKENS) {
        report_count(all->steps, "batch", "batches", all, report_run_note(first->steps).text);
        return;
    }
    report_line("%" PRId64 " token%s as uint%d, %" PRId64 " sequence%s, %" PRId64
                " record%s skipped, %" PRId64 " replaced%s%.0" PRId64 "%s",
                all->tokens, report_plural(all->tokens), to->token_bits, all->sequences,
                report_plural(all->sequences), all->skipped, report_plural(all->skipped),
                all->replaced, first->tokens ? "; resumed at token " : "", first->tokens,
                report_run_note(0).text);
}

usp_status exporting_run(const cli_args *args, const usp_exporter_options *to, usp_error *err)
{
    usp_exporter *exporter;
    usp_status st =
        usp_exporter_open(args->files, args->file_count, &args->options, to, &exporter, err);
    if (st != USP_OK)
        return st;
    /* A pipe may block for good, and has no header or state to bring up to date. */
    struct stat info;
    if (stat(usp_exporter_get_options(exporter)->output, &info) == 0 &&
        (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
        signals_defer();

    progress_meter meter = progress_start(usp_exporter_progress(exporter), args->options.epochs,
                                          to->steps < 0 ? INT64_MAX : to->steps);
    while ((st = usp_exporter_run(exporter, SIGNALS_TICK_MS, err)) == USP_ETIMEOUT) {
        if (signals_caught()) {
            st = usp_exporter_commit(exporter, err);
            break;
        }
        usp_progress now = *usp_exporter_progress(exporter);
        if (to->format == USP_EXPORT_TOKENS)
            now.steps = 0; /* they mean nothing to the user */
        progress_update(&meter, &now);
    }
    report_status("");
    if (st == USP_OK)
        report_totals(exporter, &meter.first);
    usp_exporter_free(exporter);
    return st;
}
