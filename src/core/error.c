#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/base.h>

const char *usp_version(void)
{
    return PACKAGE_VERSION;
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* The file comes first and the cause last, so the middle is what a long message can spare. */
static void keep_both_ends(usp_error *err, const char *text, size_t size)
{
    size_t head = sizeof err->message / 3;
    size_t tail = size - (sizeof err->message - head - sizeof "...");
    while (is_continuation(text[head]))
        head--;
    while (is_continuation(text[tail]))
        tail++;
    memcpy(err->message, text, head);
    memcpy(err->message + head, "...", sizeof "...");
    memcpy(err->message + head + 3, text + tail, size - tail + 1);
}

usp_status usp_error_set(usp_error *err, usp_status status, const char *format, ...)
{
    if (!err)
        return status;

    char text[10 * 1024]; /* two paths of the longest kind, and a cause */
    va_list args;
    va_start(args, format);
    if (vsnprintf(text, sizeof text, format, args) < 0)
        text[0] = '\0';
    va_end(args);

    err->status = status;
    size_t size = usp_escape(text, strlen(text), err->message, sizeof err->message);
    char *whole = size < sizeof err->message ? NULL : malloc(size + 1);
    if (whole) {
        usp_escape(text, strlen(text), whole, size + 1);
        keep_both_ends(err, whole, size);
        free(whole);
    }
    return status;
}

void usp_bytes_free(usp_bytes *bytes)
{
    if (!bytes)
        return;
    free(bytes->data);
    *bytes = (usp_bytes){ 0 };
}
