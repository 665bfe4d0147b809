#include "src/graph/attrs.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct header {
    alignas(max_align_t) atomic_size_t users;
    size_t size;
} header;

void *usp_attrs_new(const void *bytes, size_t size)
{
    header *h = malloc(sizeof *h + size);
    if (!h)
        return NULL;
    atomic_init(&h->users, 1);
    h->size = size;
    memcpy(h + 1, bytes, size);
    return h + 1;
}

void *usp_attrs_share(void *attrs)
{
    if (attrs)
        ((header *)attrs - 1)->users++;
    return attrs;
}

void usp_attrs_drop(void *attrs, void (*free_attrs)(void *attrs))
{
    if (!attrs || --((header *)attrs - 1)->users)
        return;
    if (free_attrs)
        free_attrs(attrs);
    free((header *)attrs - 1);
}

size_t usp_attrs_size(const void *attrs)
{
    return attrs ? ((const header *)attrs - 1)->size : 0;
}
