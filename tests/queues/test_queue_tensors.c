/* What goes through a queue: tuples of every dtype and shape, padding, and what is refused. */
#include "tests/queues/numbers.h"
#include "tests/queues/values.h"

enum { MAX_PARTS = 3, MAX_ITEMS = 12 };

static usp_queue *tuple_queue(usp_queue_kind kind, const usp_component *components, size_t count)
{
    usp_queue_options options = number_options(kind, 0);
    options.components = components;
    options.component_count = count;
    return queue_of(options);
}

/* The element of `item` at a flat index into the larger `shape`, or NULL for padding. */
static const void *element_at(const usp_tensor *item, const int64_t *shape, size_t flat)
{
    size_t index = 0, stride = 1;
    for (int axis = item->rank - 1; axis >= 0; axis--) {
        size_t at = flat % (size_t)shape[axis];
        if (at >= (size_t)item->shape[axis])
            return NULL;
        flat /= (size_t)shape[axis];
        index += at * stride;
        stride *= (size_t)item->shape[axis];
    }
    return (const char *)item->data + index * usp_dtype_size(item->dtype);
}

static void expect_stack(const usp_tensor *got, const usp_tensor *items, size_t count)
{
    assert_int_equal(got->dtype, items->dtype);
    assert_int_equal(got->rank, items->rank + 1);
    assert_int_equal(got->shape[0], count);
    size_t row = 1, size = usp_dtype_size(got->dtype);
    for (int axis = 0; axis < items->rank; axis++) {
        int64_t largest = 0;
        for (size_t i = 0; i < count; i++)
            largest = items[i].shape[axis] > largest ? items[i].shape[axis] : largest;
        assert_int_equal(got->shape[axis + 1], largest);
        row *= (size_t)largest;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < row; k++)
            assert_true(elements_match(got->dtype, (const char *)got->data + (i * row + k) * size,
                                       element_at(&items[i], got->shape + 1, k), 1));
}

static void expect_same(const usp_tensor *got, const usp_tensor *want)
{
    assert_int_equal(got->dtype, want->dtype);
    assert_int_equal(got->rank, want->rank);
    assert_memory_equal(got->shape, want->shape, (size_t)want->rank * sizeof(int64_t));
    assert_true(elements_match(want->dtype, got->data, want->data, usp_tensor_count(want)));
}

static usp_component random_component(test_rng *rng, bool padded)
{
    usp_component c = { .dtype = random_dtype(rng), .rank = (int)rng_below(rng, 5) };
    for (int axis = 0; axis < c.rank; axis++)
        c.shape[axis] = padded && rng_below(rng, 2) ? USP_ANY : 1 + (int64_t)rng_below(rng, 3);
    return c;
}

static usp_tensor random_part(test_rng *rng, const usp_component *c)
{
    int64_t shape[USP_MAX_RANK] = { 0 };
    for (int axis = 0; axis < c->rank; axis++)
        shape[axis] = c->shape[axis] == USP_ANY ? (int64_t)rng_below(rng, 4) : c->shape[axis];
    return random_tensor(rng, c->dtype, c->rank, shape);
}

/* Single items in, one out alone and the rest as a batch; then that batch goes round again. */
static void round_trip(test_rng *rng, bool padded)
{
    size_t parts = 1 + rng_below(rng, MAX_PARTS), count = 2 + rng_below(rng, MAX_ITEMS - 1);
    usp_component components[MAX_PARTS] = { 0 };
    for (size_t p = 0; p < parts; p++)
        components[p] = random_component(rng, padded);
    usp_queue *queue =
        tuple_queue(padded ? USP_QUEUE_PADDING_FIFO : USP_QUEUE_FIFO, components, parts);

    usp_tensor items[MAX_PARTS][MAX_ITEMS] = { 0 }, one[MAX_PARTS] = { 0 };
    for (size_t i = 0; i < count; i++) {
        for (size_t p = 0; p < parts; p++) {
            items[p][i] = random_part(rng, &components[p]);
            assert_ok(usp_tensor_copy(&items[p][i], &one[p], &test_err));
        }
        assert_ok(usp_queue_enqueue(queue, one, 0, &test_err));
        for (size_t p = 0; p < parts; p++)
            spoil_tensor(&one[p]);
    }

    usp_tensor batch[MAX_PARTS], again[MAX_PARTS];
    assert_ok(usp_queue_dequeue(queue, 0, one, &test_err));
    assert_ok(usp_queue_dequeue_many(queue, (int64_t)count - 1, 0, batch, &test_err));
    assert_ok(usp_queue_enqueue_many(queue, batch, 0, NULL, &test_err));
    assert_ok(usp_queue_dequeue_up_to(queue, (int64_t)count - 1, 0, again, &test_err));
    usp_queue_free(queue);

    for (size_t p = 0; p < parts; p++) {
        expect_same(&one[p], &items[p][0]);
        expect_stack(&batch[p], &items[p][1], count - 1);
        expect_same(&again[p], &batch[p]);
        usp_tensor_free(&one[p]);
        usp_tensor_free(&batch[p]);
        usp_tensor_free(&again[p]);
        for (size_t i = 0; i < count; i++)
            usp_tensor_free(&items[p][i]);
    }
}

static void tuples_of_every_dtype_come_back_unchanged(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++)
        round_trip(&(test_rng){ .seed = seed }, false);
}

static void padding_grows_each_axis_to_the_largest_in_the_batch(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 400; seed++)
        round_trip(&(test_rng){ .seed = seed }, true);
}

static void a_batch_of_none_has_the_known_sizes(void **state)
{
    (void)state;
    usp_queue *queue =
        tuple_queue(USP_QUEUE_PADDING_FIFO, &(usp_component){ USP_STRING, 2, { USP_ANY, 3 } }, 1);
    usp_tensor batch;
    assert_ok(usp_queue_dequeue_many(queue, 0, USP_FOREVER, &batch, &test_err));
    expect_same(&batch, &(usp_tensor){ .dtype = USP_STRING, .rank = 3, .shape = { 0, 0, 3 } });
    usp_tensor_free(&batch);
    usp_queue_free(queue);
}

static void items_of_any_rank_pass_one_by_one(void **state)
{
    (void)state;
    usp_queue *queue =
        tuple_queue(USP_QUEUE_FIFO, &(usp_component){ .dtype = USP_INT16, .rank = USP_ANY }, 1);
    test_rng rng = { .seed = 3 };
    for (int rank = 0; rank <= USP_MAX_RANK; rank++) {
        usp_tensor in = random_tensor(&rng, USP_INT16, rank, (int64_t[]){ 2, 1, 3, 1, 2, 1, 1, 2 });
        usp_tensor out;
        assert_ok(usp_queue_enqueue(queue, &in, 0, &test_err));
        assert_fails(usp_queue_dequeue_many(queue, 1, USP_FOREVER, &out, &test_err), USP_EINVAL,
                     "int16[...] cannot be batched");
        assert_ok(usp_queue_dequeue(queue, 0, &out, &test_err));
        expect_same(&out, &in);
        usp_tensor_free(&in);
        usp_tensor_free(&out);
    }
    usp_queue_free(queue);
}

static void a_batch_that_could_never_be_made_is_refused_at_once(void **state)
{
    (void)state;
    static const struct {
        usp_component component;
        int64_t count;
        const char *text;
    } cases[] = {
        { { USP_INT32, 1, { USP_ANY } }, 2, "int32[?] cannot be batched" },
        { { USP_INT32, 8, { 1, 1, 1, 1, 1, 1, 1, 1 } }, 2, "its batch: rank 9" },
        { { USP_INT32, 1, { 4 } }, INT64_MAX, "too large" },
        { { USP_INT32, 1, { 4 } }, -1, "cannot dequeue -1 items" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_queue *queue = tuple_queue(USP_QUEUE_FIFO, &cases[i].component, 1);
        usp_tensor out;
        assert_fails(usp_queue_dequeue_many(queue, cases[i].count, USP_FOREVER, &out, &test_err),
                     USP_EINVAL, cases[i].text);
        usp_queue_free(queue);
    }
}

static void wrong_items_are_named_and_change_nothing(void **state)
{
    (void)state;
    usp_queue *queue = tuple_queue(
        USP_QUEUE_FIFO, (usp_component[]){ { USP_STRING, 0, { 0 } }, { USP_INT32, 1, { 2 } } }, 2);
    usp_string words[] = { { "a", 1 }, { NULL, 1 } };
    int32_t numbers[6] = { 0 };
    usp_tensor item[] = { { .dtype = USP_STRING, .data = words },
                          { .dtype = USP_INT32, .rank = 1, .shape = { 3 }, .data = numbers } };
    assert_fails(usp_queue_enqueue(queue, item, 0, &test_err), USP_EINVAL,
                 "queue: component 1: wanted int32[2], got int32[3]");
    item[1].shape[0] = 2;
    item[1].dtype = USP_FLOAT32;
    assert_fails(usp_queue_enqueue(queue, item, 0, &test_err), USP_EINVAL, "got float32[2]");
    item[1] = (usp_tensor){ .dtype = USP_INT32, .rank = 1, .shape = { 2 } };
    assert_fails(usp_queue_enqueue(queue, item, 0, &test_err), USP_EINVAL,
                 "queue: component 1: int32[2] has no data");
    assert_fails(usp_queue_enqueue(queue, NULL, 0, &test_err), USP_EINVAL, "no tensors");
    assert_fails(usp_queue_dequeue(queue, 0, NULL, &test_err), USP_EINVAL, "no tensors");

    assert_fails(usp_queue_enqueue_many(queue, item, 0, NULL, &test_err), USP_EINVAL,
                 "wanted a stack of string[], got string[]");
    item[0] = (usp_tensor){ .dtype = USP_STRING, .rank = 1, .shape = { 2 }, .data = words };
    item[1] = (usp_tensor){ .dtype = USP_INT32, .rank = 2, .shape = { 3, 2 }, .data = numbers };
    assert_fails(usp_queue_enqueue_many(queue, item, 0, NULL, &test_err), USP_EINVAL,
                 "component 1 has 3 items, but component 0 has 2");
    item[1].shape[0] = 2;
    assert_fails(usp_queue_enqueue_many(queue, item, 0, NULL, &test_err), USP_EINVAL,
                 "a string has no data");
    assert_int_equal(usp_queue_size(queue), 0);
    usp_queue_free(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tuples_of_every_dtype_come_back_unchanged),
        cmocka_unit_test(padding_grows_each_axis_to_the_largest_in_the_batch),
        cmocka_unit_test(a_batch_of_none_has_the_known_sizes),
        cmocka_unit_test(items_of_any_rank_pass_one_by_one),
        cmocka_unit_test(a_batch_that_could_never_be_made_is_refused_at_once),
        cmocka_unit_test(wrong_items_are_named_and_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
