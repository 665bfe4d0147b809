/* A queue's items: checking and copying tensors in, and stacking them on the way out. */
#ifndef USP_QUEUES_QUEUE_ITEM_H
#define USP_QUEUES_QUEUE_ITEM_H

#include <unspool/queue.h>

/* One allocation, which also holds the elements and the bytes of the strings. */
typedef struct usp_item {
    struct usp_item *next; /* a list, while on its way in or out */
    int64_t priority;
    uint64_t arrival;
    usp_tensor parts[];
} usp_item;

/* `spec` always has a name. */
usp_status usp_components_check(const usp_queue_options *spec, usp_error *err);

/* Whether `count` items can be stacked. */
usp_status usp_components_check_batch(const usp_queue_options *spec, int64_t count, usp_error *err);

/* A caller's tensors: one item or, with `many`, items along the first axis. */
usp_status usp_items_check(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                           usp_error *err);

/* Copies `count` items, from number `first`, out of checked tensors. NULL on failure. */
usp_status usp_items_new(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                         size_t first, size_t count, usp_item **list, usp_error *err);
void usp_items_free(usp_item *list);

/* Copies out the only item or, with `many`, the stack of all. `out` is empty before the call, and
 * after one that fails. */
usp_status usp_items_export(const usp_queue_options *spec, const usp_item *list, bool many,
                            usp_tensor *out, usp_error *err);

#endif
