/* Standard output. Text gathers in memory and leaves only when the caller says, which is at the
 * end of a line. The first failure sticks, and nothing is written after it. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <string.h>
#include <unspool/base.h>

/* Room for `size` more bytes, or NULL after a failure. Commit the end of what you filled. */
char *output_reserve(size_t size);
void output_commit(const char *end);

void output_bytes(const char *data, size_t size);
void output_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline void output_text(const char *text)
{
    output_bytes(text, strlen(text));
}

/* Text from the user, made safe for a terminal, and the columns that it takes there. */
void output_escaped(const char *text, size_t size);
size_t output_width(const char *text, size_t size);

/* Write out all that has gathered: always, or only if it is enough to be worth a system call. */
usp_status output_flush(usp_error *err);
usp_status output_flush_if_full(usp_error *err);

/* Takes all that has gathered, in place of writing it. It lasts until more is gathered. */
usp_status output_take(usp_string *taken, usp_error *err);

/* Flushes, and then writes whole lines from where they lie. */
usp_status output_at_once(const char *data, size_t size, usp_error *err);

/* Fails the output because a part of the line could not be made. */
void output_out_of_memory(void);

/* Whether the failure was that the reader went away, as head(1) does. */
bool output_reader_left(void);

void output_free(void);

/* Writes everything to any descriptor, unbuffered. Returns 0 or an errno. */
int output_write(int fd, const char *data, size_t size);

#endif
