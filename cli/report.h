/* Standard error: messages of one line, and a status line that they wipe first. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <unspool/pipeline.h>

/* Prints "unspool: " and the text, escaped. */
void report_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *report_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* For usp_options.warn. */
void report_warning(void *context, const char *message);

/* The closing count: `made` things, named by `one` or `many`, then the totals and `note`. */
void report_count(int64_t made, const char *one, const char *many, const usp_progress *totals,
                  const char *note);

typedef struct report_note {
    char text[96];
} report_note;

/* For the closing count: "; resumed at step 5; stopped by SIGINT", as far as either is so. */
report_note report_run_note(int64_t first_step);

/* Replaces the status line with this ASCII text, cut to the terminal's width. "" removes it. */
void report_status(const char *text);

#endif
