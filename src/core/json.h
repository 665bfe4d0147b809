/* Jansson, made to say when it runs out of memory. By itself it may leave out a byte of the input
 * or a key of the output and go on, or blame the text. */
#ifndef USP_CORE_JSON_H
#define USP_CORE_JSON_H

#include <jansson.h>
#include <stdbool.h>

/* As json_loadb(). After NULL, `no_memory` says whether that, and not the text, is the cause. */
json_t *usp_json_parse(const char *text, size_t size, size_t flags, json_error_t *error,
                       bool *no_memory);

/* As json_dumps(). */
char *usp_json_print(const json_t *value, size_t flags);

#endif
