/* Runs recorded from TensorFlow 1.14. It keeps rows oldest first and drops idle ones; we keep each
 * sequence in its row. Otherwise the batches must be the same. */
#include <jansson.h>
#include <stdio.h>

#include "tests/queues/tokens.h"

enum { MOST = 64 };

static int64_t integer(const json_t *object, const char *name)
{
    assert_true(json_is_integer(json_object_get(object, name)));
    return json_integer_value(json_object_get(object, name));
}

static void insert_recorded(usp_saver *saver, const json_t *recorded, int64_t multiple)
{
    const json_t *tokens = json_object_get(recorded, "tokens");
    int32_t values[MOST] = { 0 };
    int64_t length = (int64_t)json_array_size(tokens);
    int64_t padding = (multiple - length % multiple) % multiple;
    assert_in_range(length + padding, 1, MOST);
    for (int64_t i = 0; i < length; i++)
        values[i] = (int32_t)json_integer_value(json_array_get(tokens, (size_t)i));
    usp_tensor tensor = {
        .dtype = USP_INT32, .rank = 1, .shape = { length + padding }, .data = values
    };
    usp_sequence sequence = { .key = json_string_value(json_object_get(recorded, "key")),
                              .sequences = &tensor,
                              .padding = padding };
    assert_ok(usp_saver_insert(saver, &sequence, 0, &test_err));
}

static void append(json_t *object, const char *name, json_t *value)
{
    if (!json_object_get(object, name))
        assert_int_equal(json_object_set_new(object, name, json_array()), 0);
    assert_int_equal(json_array_append_new(json_object_get(object, name), value), 0);
}

static void append_row(json_t *out, usp_batch *batch, int64_t row)
{
    const usp_string *keys = NULL, *next_keys = NULL;
    assert_ok(usp_batch_key(batch, &keys, &test_err));
    assert_ok(usp_batch_next_key(batch, &next_keys, &test_err));
    append(out, "key", json_stringn(keys[row].data, keys[row].size));
    append(out, "next_key", json_stringn(next_keys[row].data, next_keys[row].size));
    append(out, "sequence", json_integer(usp_batch_sequence(batch)[row]));
    append(out, "sequence_count", json_integer(usp_batch_sequence_count(batch)[row]));
    append(out, "length", json_integer(usp_batch_length(batch)[row]));
    append(out, "total_length", json_integer(usp_batch_total_length(batch)[row]));
    const int64_t *sums = usp_batch_state(batch, "sum")->data;
    append(out, "state_in", json_integer(sums[row]));

    const int32_t *tokens = usp_batch_sequences(batch, "tokens")->data;
    json_t *list = json_array();
    for (int64_t i = 0, unroll = usp_batch_num_unroll(batch); i < unroll; i++)
        assert_int_equal(json_array_append_new(list, json_integer(tokens[row * unroll + i])), 0);
    append(out, "tokens", list);
}

static void expect_batch(usp_batch *batch, int64_t inserted, const json_t *recorded,
                         const char *name)
{
    json_t *got = json_object();
    for (int64_t index = 0; index < inserted; index++)
        for (int64_t row = 0; row < usp_batch_size(batch); row++)
            if (usp_batch_insertion_index(batch)[row] == index)
                append_row(got, batch, row);
    if (!json_equal(got, recorded)) {
        json_dumpf(got, stderr, 0);
        fail_msg("%s: batch %d differs", name, (int)usp_batch_step(batch));
    }
    json_decref(got);
}

static void replay(const json_t *trace, bool own_padding)
{
    const json_t *sequences = json_object_get(trace, "sequences");
    const json_t *batches = json_object_get(trace, "batches");
    int64_t unroll = integer(trace, "num_unroll");
    usp_saver *saver = token_saver(integer(trace, "batch_size"), unroll, 0);
    for (size_t i = 0; i < json_array_size(sequences); i++)
        insert_recorded(saver, json_array_get(sequences, i), own_padding ? unroll : 1);
    usp_saver_close(saver);

    usp_batch *batch = NULL;
    assert_true(json_array_size(batches) > 0);
    for (size_t i = 0; i < json_array_size(batches); i++) {
        assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
        expect_batch(batch, (int64_t)json_array_size(sequences), json_array_get(batches, i),
                     json_string_value(json_object_get(trace, "name")));
        assert_ok(save_sums(batch, &test_err));
        usp_batch_release(batch);
    }
    assert_fails(usp_saver_next(saver, 0, &batch, &test_err), USP_END, "");
    usp_saver_free(saver);
}

static void batches_equal_tensorflows(void **state)
{
    (void)state;
    char path[4096];
    const char *root = getenv("srcdir"); /* set by make check */
    snprintf(path, sizeof path, "%s/tests/queues/saver-traces.json", root ? root : ".");
    json_error_t error;
    json_t *file = json_load_file(path, 0, &error);
    if (!file)
        fail_msg("%s", error.text);

    const json_t *traces = json_object_get(file, "cases");
    assert_int_equal(json_array_size(traces), 8);
    for (size_t i = 0; i < json_array_size(traces); i++) {
        replay(json_array_get(traces, i), false);
        replay(json_array_get(traces, i), true);
    }
    json_decref(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(batches_equal_tensorflows) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
