#include "cli/json_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/base.h>

#define DEL "\x7f" /* the one control character that Jansson does not escape */
#define ESCAPED_DEL "\\u007f"

bool json_text_if_unicode(const char *text, size_t size, json_t **out)
{
    errno = 0; /* Jansson gives NULL for both causes */
    *out = json_stringn(text, size);
    return *out || errno == ENOMEM;
}

json_t *json_text_of_path(const char *path, size_t size)
{
    json_t *string;
    if (json_text_if_unicode(path, size, &string))
        return string;
    size_t capacity = 4 * size + 1;
    char *escaped = malloc(capacity);
    if (escaped)
        string = json_stringn(escaped, usp_escape(path, size, escaped, capacity));
    free(escaped);
    return string;
}

char *json_text_dump(json_t *value, size_t flags)
{
    /* json_dumps() leaves out a key for which it has no memory, and goes on. */
    flags |= JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) != size) {
        free(text);
        text = NULL;
    }
    json_decref(value);
    if (!text || !strstr(text, DEL))
        return text;
    char *safe = malloc(strlen(text) * strlen(ESCAPED_DEL) + 1), *to = safe;
    for (char *rest = text; safe && rest;) {
        to = stpcpy(to, strsep(&rest, DEL));
        to = stpcpy(to, rest ? ESCAPED_DEL : "");
    }
    free(text);
    return safe;
}
