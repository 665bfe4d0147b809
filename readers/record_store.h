/* The memory behind a usp_record_list, and how a reader fills it. */
#ifndef USP_READERS_RECORD_STORE_H
#define USP_READERS_RECORD_STORE_H

#include <unspool/reader.h>

#include "src/core/buffer.h"

typedef struct usp_record_store {
    usp_buffer name;
    usp_buffer bytes;  /* lines with their line ends, or other records with one byte after each */
    usp_buffer values; /* usp_string, with only the sizes set while `bytes` may still move */
    usp_reader_kind kind;
    int64_t first_place;
    size_t most, most_bytes;
} usp_record_store;

static inline size_t usp_record_store_count(const usp_record_store *store)
{
    return store->values.size / sizeof(usp_string);
}

static inline bool usp_record_store_has_room(const usp_record_store *store)
{
    return usp_record_store_count(store) < store->most && store->bytes.size < store->most_bytes;
}

/* Counts a record whose bytes the caller adds. False if out of memory. */
static inline bool usp_record_store_note(usp_record_store *store, size_t size)
{
    if (!usp_buffer_reserve(&store->values, sizeof(usp_string)))
        return false;
    ((usp_string *)store->values.data)[usp_record_store_count(store)].size = size;
    store->values.size += sizeof(usp_string);
    return true;
}

/* Empties the list and returns its store, or NULL if out of memory. */
usp_record_store *usp_record_list_begin(usp_record_list *list);

/* Makes the records in the store visible, if there are any. */
void usp_record_list_publish(usp_record_list *list);

#endif
