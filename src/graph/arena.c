#include "src/graph/arena.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/pool.h"

/* Lies just before the memory that is handed out. */
typedef struct usp_arena_block {
    struct usp_arena_block *next, *previous;
    void *allocation;
    size_t size_class;
} block;

/* Four sizes for each power of two, so that at most a fifth is wasted. */
static size_t class_of(size_t bytes)
{
    size_t last = bytes < USP_TENSOR_ALIGN ? USP_TENSOR_ALIGN - 1 : bytes - 1;
    size_t shift = 61 - (size_t)__builtin_clzll(last);
    return 4 * shift + (last >> shift & 3);
}

static size_t size_of(size_t size_class)
{
    return (size_class % 4 + 5) << size_class / 4;
}

usp_status usp_call_alloc(const usp_call *call, size_t bytes, void **out, usp_error *err)
{
    usp_arena *arena = call->run->arena;
    *out = NULL;
    if (bytes > PTRDIFF_MAX / 2)
        return usp_no_memory(err);
    size_t size_class = class_of(bytes);
    block *b = arena->spare[size_class];
    if (b) {
        arena->spare[size_class] = b->next;
    } else {
        char *start = malloc(sizeof *b + USP_TENSOR_ALIGN + size_of(size_class) + USP_TENSOR_SLACK);
        if (!start)
            return usp_no_memory(err);
        b = (block *)(start + -(uintptr_t)(start + sizeof *b) % USP_TENSOR_ALIGN);
        b->allocation = start;
        b->size_class = size_class;
    }
    b->previous = NULL;
    b->next = arena->used;
    if (arena->used)
        arena->used->previous = b;
    arena->used = b;
    *out = b + 1;
    return USP_OK;
}

static void put_back(usp_arena *arena, block *b)
{
    *(b->previous ? &b->previous->next : &arena->used) = b->next;
    if (b->next)
        b->next->previous = b->previous;
    b->next = arena->spare[b->size_class];
    arena->spare[b->size_class] = b;
}

void usp_call_free(const usp_call *call, void *memory)
{
    if (memory)
        put_back(call->run->arena, (block *)memory - 1);
}

size_t usp_call_room(const void *memory)
{
    return size_of(((const block *)memory - 1)->size_class);
}

usp_status usp_call_copy(const usp_call *call, const usp_tensor *from, usp_tensor *to,
                         usp_error *err)
{
    const usp_string *strings = from->data;
    size_t bytes = usp_tensor_bytes(from), all = bytes;
    size_t string_count = from->dtype == USP_STRING ? usp_tensor_count(from) : 0;
    for (size_t i = 0; i < string_count; i++)
        if (__builtin_add_overflow(all, strings[i].size + 1, &all))
            return usp_no_memory(err);
    usp_tensor copy = *from;
    copy.owner = NULL;
    usp_status st = usp_call_alloc(call, all, &copy.data, err);
    if (st != USP_OK)
        return st;
    if (bytes)
        memcpy(copy.data, from->data, bytes);
    char *text = (char *)copy.data + bytes;
    for (size_t i = 0; i < string_count; i++) {
        ((usp_string *)copy.data)[i].data = text;
        if (strings[i].size)
            text = mempcpy(text, strings[i].data, strings[i].size);
        *text++ = '\0';
    }
    *to = copy;
    return USP_OK;
}

void usp_arena_reclaim(usp_arena *arena)
{
    while (arena->used)
        put_back(arena, arena->used);
}

void usp_arena_clear(usp_arena *arena)
{
    usp_arena_reclaim(arena);
    for (size_t i = 0; i < USP_ARENA_CLASSES; i++) {
        for (block *b = arena->spare[i], *next; b; b = next) {
            next = b->next;
            free(b->allocation);
        }
        arena->spare[i] = NULL;
    }
}
