#include "src/core/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/base.h>

#include "src/core/size.h"

/* Jansson does not check that its buffer for a token grew, and may crash at the token's end. So it
 * reads ["   ", TEXT], whose first string is longer than any token of the text, and is stopped
 * inside that string if memory ran out. */
typedef struct feed {
    usp_string parts[5];
    size_t next;
} feed;

static size_t longest_between_quotes(const char *text, size_t size)
{
    size_t longest = 0, start = 0;
    for (size_t i = 0; i < size; i += text[i] == '\\' ? 2 : 1) {
        if (text[i] == '"') {
            longest = i - start > longest ? i - start : longest;
            start = i;
        }
    }
    return size - start > longest ? size - start : longest;
}

static size_t give_piece(void *buffer, size_t capacity, void *context)
{
    feed *from = context;
    if (from->next == sizeof from->parts / sizeof *from->parts || errno == ENOMEM)
        return 0;
    usp_string *part = &from->parts[from->next];
    size_t size = usp_least(part->size, capacity);
    if (part->data) {
        memcpy(buffer, part->data, size);
        part->data += size;
    } else {
        memset(buffer, ' ', size);
    }
    part->size -= size;
    from->next += !part->size;
    return size;
}

json_t *usp_json_parse(const char *text, size_t size, size_t flags, json_error_t *error,
                       bool *no_memory)
{
    /* The buffer doubles from 16 bytes. A length just past a doubling ends without another. */
    size_t room = 16;
    for (size_t longest = longest_between_quotes(text, size) + 4; 2 * room < longest;)
        room *= 2;
    feed from = { { { "[\"", 2 }, { NULL, room }, { "\",", 2 }, { text, size }, { "]", 1 } }, 0 };
    errno = 0; /* malloc() sets it, and Jansson has no other word for a lack of memory */
    json_t *both = json_load_callback(give_piece, &from, flags, error);
    json_t *root = json_array_size(both) == 2 ? json_array_get(both, 1) : NULL;
    root = json_is_object(root) ? json_incref(root) : NULL;
    json_decref(both);
    if (!root && errno != ENOMEM)
        root = json_loadb(text, size, flags, error); /* for the words and the place of its error */
    *no_memory = !root && errno == ENOMEM;
    return root;
}

/* Into room that is measured first, so that no piece of the output can fail. */
char *usp_json_print(const json_t *value, size_t flags)
{
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? malloc(size + 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size) {
        text[size] = '\0';
        return text;
    }
    free(text);
    return NULL;
}
