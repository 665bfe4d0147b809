#include "cli/report.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/signals.h"

enum { MAX_STATUS = 160, MAX_LINE = 2048 };

static int status_width;

void report_status(const char *text)
{
    if (!*text && !status_width)
        return;
    struct winsize window;
    int room = MAX_STATUS;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col && window.ws_col <= room)
        room = window.ws_col - 1;

    char line[MAX_STATUS + sizeof "\r\r"];
    int wipe = status_width < room ? status_width : room;
    int size = snprintf(line, sizeof line, "\r%-*.*s%s", wipe, room, text, *text ? "" : "\r");
    (void)output_write(STDERR_FILENO, line, (size_t)size);
    status_width = (int)strnlen(text, (size_t)room);
}

void report_line(const char *format, ...)
{
    char text[MAX_LINE], line[MAX_LINE] = "unspool: ";
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);

    size_t size = strlen(line);
    usp_escape(text, strlen(text), line + size, sizeof line - size);
    size = strlen(line);
    line[size++] = '\n';
    report_status("");
    (void)output_write(STDERR_FILENO, line, size);
}

void report_warning(void *context, const char *message)
{
    (void)context;
    report_line("warning: %s", message);
}

void report_count(int64_t made, const char *one, const char *many, const usp_progress *totals,
                  const char *note)
{
    report_line("%" PRId64 " %s, %" PRId64 " sequence%s, %" PRId64 " token%s, %" PRId64
                " record%s skipped, %" PRId64 " replaced%s",
                made, made == 1 ? one : many, totals->sequences, report_plural(totals->sequences),
                totals->tokens, report_plural(totals->tokens), totals->skipped,
                report_plural(totals->skipped), totals->replaced, note);
}

report_note report_run_note(int64_t first_step)
{
    char resumed[48] = "";
    if (first_step)
        (void)snprintf(resumed, sizeof resumed, "; resumed at step %" PRId64, first_step);
    int number = signals_caught();
    report_note note;
    (void)snprintf(note.text, sizeof note.text, "%s%s%s", resumed, number ? "; stopped by " : "",
                   number ? number == SIGINT ? "SIGINT" : "SIGTERM" : "");
    return note;
}
