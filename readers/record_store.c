#include "readers/record_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/core/tfrecord.h"

usp_record_store *usp_record_list_begin(usp_record_list *list)
{
    usp_record_store *store = list->owner ? list->owner : calloc(1, sizeof *store);
    *list = (usp_record_list){ .owner = store };
    if (store)
        store->name.size = store->bytes.size = store->values.size = 0;
    return store;
}

void usp_record_list_publish(usp_record_list *list)
{
    usp_record_store *store = list->owner;
    size_t count = usp_record_store_count(store);
    if (count == 0)
        return;
    usp_string *values = (usp_string *)store->values.data;
    list->count = count;
    list->values = values;
    list->name = (char *)store->name.data;

    char *at = (char *)store->bytes.data;
    at[store->bytes.size] = '\n'; /* in the slack, for a last record that has nothing after it */
    for (size_t i = 0; i < count; i++) {
        char *end = at + values[i].size;
        values[i].data = at;
        at = end + (*end == '\r' ? 2 : 1);
        *end = '\0';
    }
}

void usp_record_list_free(usp_record_list *list)
{
    if (!list)
        return;
    usp_record_store *store = list->owner;
    if (store) {
        usp_buffer_clear(&store->name);
        usp_buffer_clear(&store->bytes);
        usp_buffer_clear(&store->values);
        free(store);
    }
    *list = (usp_record_list){ 0 };
}

int64_t usp_record_list_place(const usp_record_list *list, size_t index)
{
    const usp_record_store *store = list->owner;
    if (index >= list->count || store->kind == USP_READER_FILE)
        return -1;
    if (store->kind != USP_READER_TFRECORD)
        return store->first_place + (int64_t)index;
    int64_t payloads = list->values[index].data - list->values[0].data - (int64_t)index;
    return store->first_place + payloads + (int64_t)index * USP_TFRECORD_OVERHEAD;
}

size_t usp_record_list_key(const usp_record_list *list, size_t index, char *out, size_t capacity)
{
    int64_t place = usp_record_list_place(list, index);
    if (place < 0)
        return (size_t)snprintf(out, capacity, "%s", index < list->count ? list->name : "");
    return (size_t)snprintf(out, capacity, "%s:%" PRId64, list->name, place);
}
