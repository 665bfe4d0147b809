/* Checks one line of JSON and takes one string from it, in one pass and with no allocation. */
#ifndef USP_READERS_JSON_FIELD_H
#define USP_READERS_JSON_FIELD_H

#include "readers/tokenizers/tokenizer.h"
#include "src/core/level.h"

#define USP_JSON_DEEPEST 1024 /* objects and arrays inside one another */
#define USP_FIELD_LONGEST 255 /* bytes */

/* The keys that lead to the field, outermost first. Key i is text[starts[i], starts[i + 1]). */
typedef struct usp_json_path {
    size_t count;
    uint8_t starts[USP_FIELD_LONGEST / 2 + 2];
    uint8_t text[USP_FIELD_LONGEST + 1];
} usp_json_path;

/* Cuts a name at its dots; a backslash takes the next character as it is. False if the name is too
 * long or a key is empty. */
bool usp_json_path_parse(const char *name, usp_json_path *out);

typedef struct usp_json_found {
    uint8_t *text; /* in the line, or in `scratch` if it has escapes */
    size_t size;
    bool wide; /* an escape gave a character outside ASCII */
    size_t at; /* after a fault, its place in the line */
} usp_json_found;

/* The line is valid UTF-8 and is followed by a control character. It lies in a usp_buffer, as does
 * `scratch`, which has room for `size` bytes. After USP_FAULT_JSON_ESCAPE the string is there too,
 * with U+FFFD for each escape that is not text. */
typedef usp_fault_kind usp_json_finder(const usp_json_path *path, uint8_t *line, size_t size,
                                       uint8_t *scratch, usp_json_found *out);

usp_json_finder *usp_json_finder_at(usp_level level);

#endif
