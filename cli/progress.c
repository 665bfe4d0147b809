#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/numbers.h"
#include "cli/report.h"
#include "cli/signals.h"

static const double FIRST_SECONDS = 0.5, REDRAW_SECONDS = 0.2;

progress_meter progress_start(const usp_progress *first, int64_t epochs, int64_t last_step)
{
    double now = signals_now();
    return (progress_meter){ .visible = isatty(STDERR_FILENO),
                             .label = "",
                             .epochs = epochs,
                             .last_step = last_step,
                             .first = *first,
                             .started_at = now,
                             .due_at = now + FIRST_SECONDS };
}

static double bytes_so_far(const usp_progress *progress, int64_t bytes_per_epoch)
{
    return (double)progress->bytes_read +
           (bytes_per_epoch > 0 ? (double)progress->epoch * (double)bytes_per_epoch : 0);
}

typedef struct estimate {
    double share;        /* of the job that is done, or negative if its end is unknown */
    double seconds_left; /* negative if unknown */
} estimate;

/* The job ends at whichever of its limits comes first. */
static void add_limit(estimate *best, double first, double now, double last, double seconds)
{
    if (now > last)
        now = last;
    if (now / last > best->share)
        best->share = now / last;
    if (now <= first)
        return;
    double left = (last - now) * seconds / (now - first);
    if (best->seconds_left < 0 || left < best->seconds_left)
        best->seconds_left = left;
}

static void format_time_left(double seconds, char *out, size_t capacity)
{
    if (seconds >= 100 * 3600.0) {
        (void)snprintf(out, capacity, ", %.0f days left", seconds / 86400);
        return;
    }
    int whole = (int)(seconds + 0.5);
    if (whole >= 3600)
        (void)snprintf(out, capacity, ", %d:%02d:%02d left", whole / 3600, whole / 60 % 60,
                       whole % 60);
    else
        (void)snprintf(out, capacity, ", %d:%02d left", whole / 60, whole % 60);
}

static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void progress_update(progress_meter *meter, const usp_progress *now)
{
    progress_update_with(meter, now, now->epoch, NULL);
}

void progress_update_with(progress_meter *meter, const usp_progress *now, int64_t epoch_shown,
                          const char *pace)
{
    double time = signals_now();
    if (!meter->visible || time < meter->due_at || in_background())
        return;
    meter->due_at = time + REDRAW_SECONDS;

    double seconds = time - meter->started_at;
    double first_bytes = bytes_so_far(&meter->first, now->bytes_total);
    double bytes = bytes_so_far(now, now->bytes_total);
    estimate end = { -1, -1 };
    /* Bytes are read a block at a time, which may be minutes of training, so the work is counted
     * in tokens, and the bytes only tell how many there will be. */
    if (meter->epochs > 0 && now->bytes_total > 0 && bytes > 0) {
        double all_bytes = (double)meter->epochs * (double)now->bytes_total;
        double tokens_read = (double)(now->tokens + now->tokens_held);
        if (now->tokens)
            add_limit(&end, (double)meter->first.tokens, (double)now->tokens,
                      tokens_read * all_bytes / bytes, seconds);
        else
            add_limit(&end, first_bytes, bytes, all_bytes, seconds);
    }
    if (meter->last_step > 0 && meter->last_step < INT64_MAX)
        add_limit(&end, (double)meter->first.steps, (double)now->steps, (double)meter->last_step,
                  seconds);

    char share[16] = "", epoch[32] = "", step[32] = "", left[48] = "", line[256];
    if (end.share >= 0)
        (void)snprintf(share, sizeof share, "%d%%, ", (int)(100 * end.share));
    if (meter->epochs != 1)
        (void)snprintf(epoch, sizeof epoch, "epoch %" PRId64 ", ", epoch_shown);
    if (now->steps)
        (void)snprintf(step, sizeof step, "step %" PRId64 ", ", now->steps);
    if (end.seconds_left >= 0)
        format_time_left(end.seconds_left, left, sizeof left);
    double rate = bytes > first_bytes ? (bytes - first_bytes) / seconds : 0;
    char reading[80];
    (void)snprintf(reading, sizeof reading, "%s, %s/s", numbers_size(bytes).text,
                   numbers_size(rate).text);
    (void)snprintf(line, sizeof line, "%s%s%s%s%s%s", meter->label, share, epoch, step,
                   pace ? pace : reading, left);
    report_status(line);
}
