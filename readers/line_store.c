#include "readers/line_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

usp_line_store *usp_lines_begin(usp_lines *lines)
{
    usp_line_store *store = lines->owner ? lines->owner : calloc(1, sizeof *store);
    *lines = (usp_lines){ .owner = store };
    if (store)
        store->text.size = store->values.size = 0;
    return store;
}

void usp_lines_publish(usp_lines *lines)
{
    usp_line_store *store = lines->owner;
    usp_string *values = (usp_string *)store->values.data;
    char *at = (char *)store->text.data;
    lines->count = usp_line_store_count(store);
    lines->values = values;
    lines->name = at;
    lines->first_line = store->first_line;

    store->text.data[store->text.size] = '\n'; /* in the slack, for a last line that has none */
    at += strlen(at) + 1;
    for (size_t i = 0; i < lines->count; i++) {
        char *end = at + values[i].size;
        values[i].data = at;
        at = end + (*end == '\r' ? 2 : 1);
        *end = '\0';
    }
}

void usp_lines_free(usp_lines *lines)
{
    if (!lines)
        return;
    usp_line_store *store = lines->owner;
    if (store) {
        usp_buffer_clear(&store->text);
        usp_buffer_clear(&store->values);
        free(store);
    }
    *lines = (usp_lines){ 0 };
}

size_t usp_lines_key(const usp_lines *lines, size_t index, char *out, size_t capacity)
{
    if (index < lines->count)
        return (size_t)snprintf(out, capacity, "%s:%" PRIu64, lines->name,
                                (uint64_t)lines->first_line + index);
    if (capacity)
        out[0] = '\0';
    return 0;
}
