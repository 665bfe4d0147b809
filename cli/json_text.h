/* Users' text in JSON that a terminal may show. */
#ifndef CLI_JSON_TEXT_H
#define CLI_JSON_TEXT_H

#include <jansson.h>
#include <stdbool.h>

/* False if the text is not UTF-8. Otherwise `out` is its string, or NULL when out of memory. */
bool json_text_if_unicode(const char *text, size_t size, json_t **out);

/* JSON holds only Unicode, so a path that is not UTF-8 is spelled as in messages. NULL when out of
 * memory. */
json_t *json_text_of_path(const char *path, size_t size);

/* As json_dumps(), but in printable ASCII alone. It frees the value, which may be NULL. */
char *json_text_dump(json_t *value, size_t flags);

#endif
