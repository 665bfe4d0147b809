/* Queues of single int64 numbers. */
#ifndef USP_TESTS_QUEUES_NUMBERS_H
#define USP_TESTS_QUEUES_NUMBERS_H

#include <unspool/queue.h>

#include "tests/support/support.h"

static const usp_queue_kind all_kinds[] = { USP_QUEUE_FIFO, USP_QUEUE_RANDOM_SHUFFLE,
                                            USP_QUEUE_PADDING_FIFO, USP_QUEUE_PRIORITY };
#define KIND_COUNT (sizeof all_kinds / sizeof *all_kinds)

static inline usp_queue_options number_options(usp_queue_kind kind, int64_t capacity)
{
    static const usp_component number = { .dtype = USP_INT64 };
    return (usp_queue_options){ .size = sizeof(usp_queue_options),
                                .kind = kind,
                                .capacity = capacity,
                                .components = &number,
                                .component_count = 1 };
}

static inline usp_queue *queue_of(usp_queue_options options)
{
    usp_queue *queue = NULL;
    assert_ok(usp_queue_new(&options, &queue, &test_err));
    return queue;
}

static inline usp_queue *number_queue(usp_queue_kind kind, int64_t capacity)
{
    return queue_of(number_options(kind, capacity));
}

static inline usp_status put(usp_queue *queue, int64_t value, int64_t timeout_ms, usp_error *err)
{
    usp_tensor item = { .dtype = USP_INT64, .data = &value };
    return usp_queue_enqueue(queue, &item, timeout_ms, err);
}

/* One enqueue_many of first, first + 1, ... */
static inline usp_status put_range(usp_queue *queue, int64_t first, int64_t count,
                                   int64_t timeout_ms, int64_t *added, usp_error *err)
{
    usp_tensor items;
    usp_status st = usp_tensor_new(USP_INT64, 1, &count, &items, err);
    if (st != USP_OK)
        return st;
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)items.data)[i] = first + i;
    st = usp_queue_enqueue_many(queue, &items, timeout_ms, added, err);
    usp_tensor_free(&items);
    return st;
}

static inline usp_status get(usp_queue *queue, int64_t timeout_ms, int64_t *value, usp_error *err)
{
    usp_tensor item;
    usp_status st = usp_queue_dequeue(queue, timeout_ms, &item, err);
    if (st == USP_OK)
        *value = *(const int64_t *)item.data;
    usp_tensor_free(&item);
    return st;
}

static inline int64_t must_get(usp_queue *queue)
{
    int64_t value = -1;
    assert_ok(get(queue, USP_FOREVER, &value, &test_err));
    return value;
}

static inline int compare_numbers(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* Checks that a batch is first, first + 1, ..., in any order if it is shuffled, and frees it. */
static inline void expect_range(usp_queue *queue, usp_tensor *batch, int64_t first, int64_t count)
{
    assert_int_equal(batch->rank, 1);
    assert_int_equal(batch->shape[0], count);
    if (usp_queue_get_options(queue)->kind == USP_QUEUE_RANDOM_SHUFFLE)
        qsort(batch->data, (size_t)count, sizeof(int64_t), compare_numbers);
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(((const int64_t *)batch->data)[i], first + i);
    usp_tensor_free(batch);
}

#endif
