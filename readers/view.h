/* A growing stretch of a file's decoded bytes, and the search for record boundaries in it. Both
 * ways of cutting share these, which is why they agree on every record. */
#ifndef USP_READERS_VIEW_H
#define USP_READERS_VIEW_H

#include "readers/cutter.h"

#define USP_NOWHERE UINT64_MAX
#define USP_LOOK_AHEAD ((size_t)1024) /* past a chunk's limit; most records end within it */

typedef struct usp_view usp_view;
struct usp_view {
    usp_buffer *buffer;
    size_t head;     /* where in the buffer `offset` lies */
    uint64_t offset; /* the view holds [offset, end) */
    uint64_t end;
    bool ended;        /* no more will come, because the file is over or because of `failure` */
    usp_error failure; /* its status is USP_OK if there is none */
    /* Reads 1 to `capacity` bytes at `end`, or returns USP_END. */
    usp_status (*read)(usp_view *view, uint8_t *to, size_t capacity, size_t *size);
    void *context;
    const usp_flat *flat; /* NULL for text */
};

static inline uint8_t *usp_view_at(const usp_view *view, uint64_t offset)
{
    return view->buffer->data + view->head + (offset - view->offset);
}

/* Empties the view and puts it at `offset`, in `buffer`. A failure ends it. */
void usp_view_start(usp_view *view, usp_buffer *buffer, uint64_t offset);

/* Reads until the view reaches `end` or is ended. It takes `spare` more if they come at once. */
void usp_view_need(usp_view *view, uint64_t end, size_t spare);

void usp_view_fail(usp_view *view, usp_status status);

/* Looks through the bytes [from, until) for one after which a record may start, and returns the
 * offset after it, or USP_NOWHERE. `mode` describes the line at `from`, and is kept up to date. In
 * a token file, the view must have the whole id that `from` lies in. */
uint64_t usp_view_find(usp_view *view, int64_t split, uint8_t delimiter, uint64_t from,
                       uint64_t until, usp_cursor_mode *mode);

/* Cut `index` (1 or more) of a size split: USP_NOWHERE if there is none, or, with `last` set, the
 * view's end. The view must start at or before the id or byte that is byte index * size - 1. */
uint64_t usp_view_cut(usp_view *view, const usp_cut_rules *rules, uint64_t index, bool *last);

/* Fills in the chunk that begins at the cursor and holds the records that start before `limit`,
 * and moves the cursor past it. The chunk points into the view. */
void usp_view_take(usp_view *view, const usp_cut_rules *rules, usp_cursor *cursor, uint64_t limit,
                   usp_chunk *chunk);

#endif
