#include "src/core/json.h"

#include <errno.h>
#include <stdlib.h>

typedef struct feed {
    const char *at, *end;
    bool no_memory;
} feed;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* malloc() leaves ENOMEM in errno, which Jansson clears once it has read past a number. So a piece
 * ends with each number. */
static size_t give_piece(void *buffer, size_t capacity, void *context)
{
    feed *from = context;
    from->no_memory |= errno == ENOMEM;
    char *to = buffer;
    size_t size = 0;
    while (!from->no_memory && size < capacity && from->at < from->end &&
           !(size && is_digit(to[size - 1]) && !is_digit(*from->at)))
        to[size++] = *from->at++;
    return size;
}

json_t *usp_json_parse(const char *text, size_t size, size_t flags, json_error_t *error,
                       bool *no_memory)
{
    feed from = { text, text + size, false };
    errno = 0;
    json_t *root = json_load_callback(give_piece, &from, flags, error);
    *no_memory = from.no_memory || errno == ENOMEM;
    if (!*no_memory)
        return root;
    json_decref(root);
    return NULL;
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
