#include <stdio.h>
#include <string.h>
#include <unspool/base.h>
#include <utf8proc.h>

/* C1 controls, line and paragraph separators, and the characters that reorder a line. */
static bool steers_terminal(int32_t c)
{
    return (c >= 0x80 && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0x061C || c == 0x200E || c == 0x200F;
}

size_t usp_escape(const char *text, size_t size, char *out, size_t capacity)
{
    size_t total = 0, written = 0;
    for (size_t i = 0; i < size;) {
        int32_t c = 0;
        utf8proc_ssize_t used =
            utf8proc_iterate((const uint8_t *)text + i, (utf8proc_ssize_t)(size - i), &c);
        char spelled[16];
        const char *piece = spelled;
        size_t length = 2;
        if (used > 0 && (c == '\n' || c == '\r' || c == '\t')) {
            piece = c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t";
        } else if (used <= 0 || c < 0x20 || c == 0x7F) {
            length = (size_t)snprintf(spelled, sizeof spelled, "\\x%02x", (uint8_t)text[i]);
            used = 1;
        } else if (steers_terminal(c)) {
            length = (size_t)snprintf(spelled, sizeof spelled, "\\u%04x", (unsigned)c);
        } else {
            piece = text + i;
            length = (size_t)used;
        }
        if (total + length < capacity) {
            memcpy(out + total, piece, length);
            written = total + length;
        }
        total += length;
        i += (size_t)used;
    }
    if (capacity)
        out[written] = '\0';
    return total;
}
