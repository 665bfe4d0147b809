/* Writing records and files, and inserting into a saver. */
#include <math.h>
#include <stdio.h>

#include "tests/graph/parsing.h"

#define DATA(key, tensor)        \
    {                            \
        key, .values = *(tensor) \
    }

static void assert_written(usp_bytes *bytes, const char *name, size_t index)
{
    usp_string want = recorded_string(name, index);
    assert_int_equal(bytes->size, want.size);
    assert_memory_equal(bytes->data, want.data, want.size);
    usp_bytes_free(bytes);
}

void records_are_written_as_tensorflow_writes_them(void **state)
{
    (void)state;
    usp_feature_data features[] = {
        { "age", .values = { USP_INT64, .data = &(int64_t){ INT64_MIN } } },
        DATA("box", TENSOR(USP_FLOAT32, S(2, 2), 0.5, -1e30, INFINITY, 0)),
        { "ids", .values = { USP_INT64, 1, { 2 }, .data = (int64_t[]){ 1, INT64_MAX } } },
        { "name", .values = { USP_STRING, .data = &(usp_string){ "a\0\xff", 3 } } },
        DATA("path", TENSOR(USP_FLOAT32, S(2), 1, 2)),
        DATA("tags", STRINGS("", "x", "yz")),
        DATA("text", STRINGS("to", "be")),
    };
    usp_bytes bytes;
    assert_ok(usp_example_serialize(features, 7, &bytes, &test_err));
    assert_written(&bytes, "records", 0);

    usp_feature_data context[] = { DATA("id", STRINGS("first")),
                                   DATA("w", TENSOR(USP_FLOAT32, S(2), 1, 2)) };
    usp_feature_data lists[] = {
        DATA("id", STRINGS("p", "", "q")),
        { "rag", *STRINGS("a", "b", "c"), (int64_t[]){ 2, 0, 1, 0 }, 4 },
        DATA("xy", TENSOR(USP_FLOAT32, S(3, 2), 1, 2, 3, 4, 5, 6)),
    };
    assert_ok(usp_sequence_example_serialize(context, 2, lists, 3, &bytes, &test_err));
    assert_written(&bytes, "sequences", 0);

    /* A list of no steps is there, and an empty feature has its dtype. */
    usp_feature_data empty = { "e", .values = { USP_INT64, .rank = 1 } };
    usp_parsed plain, steps;
    assert_ok(usp_sequence_example_serialize(&empty, 1, &empty, 1, &bytes, &test_err));
    usp_parse_single_sequence_example(string_scalar((usp_string){ bytes.data, bytes.size }), NULL,
                                      ONE("e", USP_FIXED_LEN, USP_INT64, .shape = S(0)), &plain,
                                      ONE("e", USP_FIXED_LEN_SEQUENCE, USP_INT64, .shape = S(2)),
                                      &steps);
    usp_bytes_free(&bytes);
    assert_empty(plain.values, "int64[0]");
    assert_empty(steps.values, "int64[0,2]");
    assert_ok(usp_example_serialize(NULL, 0, &bytes, &test_err));
    assert_written(&bytes, "forms", 0);
}

#define assert_unwritten(text, ...)                                                             \
    assert_fails(usp_sequence_example_serialize(NULL, 0, &(usp_feature_data){ __VA_ARGS__ }, 1, \
                                                &bytes, &test_err),                             \
                 USP_EINVAL, text)

void wrong_features_are_not_written(void **state)
{
    (void)state;
    usp_bytes bytes;
    usp_tensor two = *TENSOR(USP_INT64, S(2), 1, 2);
    assert_unwritten("feature 0 has no key", .values = two);
    assert_unwritten("feature '\\xff': the key is not UTF-8", "\xff", .values = two);
    assert_unwritten("not int32[1]", "a", .values = *TENSOR(USP_INT32, S(1), 1));
    assert_unwritten("has no data", "a", .values = { USP_INT64, 1, .shape = { 1 } });
    assert_unwritten("a scalar has no steps", "a", .values = *TENSOR(USP_INT64, USP_SCALAR, 1));
    assert_unwritten("step 1 has length 2, with 1 left", "a", two, (int64_t[]){ 1, 2 }, 2);
    assert_unwritten("step 0 has length -1", "a", two, (int64_t[]){ -1, 3 }, 2);
    assert_unwritten("leave 1 value(s) over", "a", two, (int64_t[]){ 1 }, 1);
    assert_unwritten("its lengths are NULL", "a", two, NULL, 1);
    assert_unwritten("2 GiB or more", "a", .values = { USP_INT64, 2, .shape = { 1 << 30, 0 } });
    assert_unwritten("2 GiB or more", "a",
                     .values = { USP_STRING, 1, { 1 }, .data = &(usp_string){ "", SIZE_MAX } });
    usp_feature_data features[] = { { "a", two, (int64_t[]){ 2 }, 1 }, DATA("a", &two) };
    assert_fails(usp_example_serialize(features, 1, &bytes, &test_err), USP_EINVAL, "only a list");
    assert_fails(usp_example_serialize(features, 2, &bytes, &test_err), USP_EINVAL, "given twice");
    assert_null(bytes.data);
}

void files_are_written_as_tensorflow_writes_them(void **state)
{
    (void)state;
    usp_tfrecord_writer *writer = NULL;
    char text[1000] = "";
    const char *path = scratch_file("written", text, sizeof text);
    assert_ok(usp_tfrecord_writer_open(path, &writer, &test_err));
    for (size_t i = 0; i < 3; i++) {
        usp_string record = recorded_string("records", i);
        assert_ok(usp_tfrecord_writer_add(writer, record.data, record.size, &test_err));
    }
    assert_fails(usp_tfrecord_writer_add(writer, NULL, 1, &test_err), USP_EINVAL, "has no data");
    assert_ok(usp_tfrecord_writer_add(writer, NULL, 0, &test_err));
    assert_ok(usp_tfrecord_writer_flush(writer, &test_err));
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    int64_t size = (int64_t)fread(text, 1, sizeof text, file);
    fclose(file);
    usp_tfrecord_writer_free(writer);
    usp_tensor content = { USP_UINT8, 1, { size }, .data = text };
    assert_recorded_tensor(&content, "file", 0);

    assert_fails(usp_tfrecord_writer_open(scratch_path("no/file"), &writer, &test_err),
                 USP_ENOTFOUND, "no/file: cannot create");
    assert_ok(usp_tfrecord_writer_open("/dev/full", &writer, &test_err));
    assert_ok(usp_tfrecord_writer_add(writer, "a", 1, &test_err));
    assert_fails(usp_tfrecord_writer_flush(writer, &test_err), USP_EIO, "No space left");
    assert_fails(usp_tfrecord_writer_add(writer, "a", 1, &test_err), USP_EIO,
                 "/dev/full: cannot write");
    assert_fails(usp_tfrecord_writer_flush(writer, &test_err), USP_EIO, "No space left");
    usp_tfrecord_writer_free(writer);
}

static usp_saver *new_saver(void)
{
    usp_field sequences[] = { { "xy", USP_FLOAT32, 1, .shape = { 2 } },
                              { "id", .dtype = USP_STRING } };
    usp_saver_options options = { .size = sizeof options,
                                  .batch_size = 1,
                                  .num_unroll = 2,
                                  .capacity = 1,
                                  .sequences = sequences,
                                  .sequence_count = 2,
                                  .context = &(usp_field){ "k", USP_INT64, 1, .shape = { 2 } },
                                  .context_count = 1 };
    usp_saver *saver = NULL;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    return saver;
}

void sequences_go_into_a_saver(void **state)
{
    (void)state;
    usp_saver *saver = new_saver();
    usp_parsed context[CONTEXTS], lists[LISTS];
    usp_parse_single_sequence_example(string_scalar(recorded_string("sequences", 0)), NULL,
                                      context_features, context, list_features, lists);
    usp_list steps = USP_LIST(lists[4].values, lists[1].values), k = USP_LIST(context[1].values);
    usp_value *whole = usp_insert_sequence(saver, context[0].values, steps, k, NULL);
    usp_value *cut = usp_named(
        "cut", usp_insert_sequence(saver, context[0].values, steps, k, I64(USP_SCALAR, 1)));
    assert_ok(RUN(whole));
    assert_fails(RUN(cut), USP_ETIMEOUT, "insert_sequence 'cut': timed out");

    usp_value *batch = usp_saver_batch(graph, saver);
    usp_list fields =
        USP_LIST(usp_sequences_of(batch, "xy"), usp_sequences_of(batch, "id"),
                 usp_context_of(batch, "k"), usp_key_of(batch), usp_total_length_of(batch));
    assert_ok(run(fields, NOTHING));
    assert_tensor(&results[0], "float32[1,2,2]", 1, 2, 3, 4);
    assert_string_equal(joined(&results[1]), "p||");
    assert_tensor(&results[2], "int64[1,2]", 8, 9);
    assert_string_equal(joined(&results[3]), "00000_of_00002:first|");
    assert_tensor(&results[4], "int32[1]", 3);
    assert_ok(run(fields, USP_LIST(cut)));
    assert_tensor(&results[0], "float32[1,2,2]", 5, 6, 0, 0);
    assert_ok(run(fields, NOTHING));
    assert_tensor(&results[4], "int32[1]", 1);

    usp_saver_close(saver);
    assert_fails(RUN(whole), USP_ECANCELLED, "closed");
    usp_session_close(session);
    usp_saver_free(saver);
}

void wrong_inserts_are_refused(void **state)
{
    (void)state;
    usp_saver *saver = new_saver();
    usp_value *key = string_scalar((usp_string){ "key", 3 });
    usp_value *xy = usp_constant(graph, TENSOR(USP_FLOAT32, S(1, 2), 1, 2));
    usp_value *id = feed(usp_placeholder(graph, NULL, USP_STRING, S(USP_ANY)), STRINGS("a"));
    usp_list steps = USP_LIST(xy, id), k = USP_LIST(I64(S(2), 1, 2));
    assert_refused(usp_insert_sequence(NULL, key, steps, k, NULL), "no saver given");
    assert_refused(usp_insert_sequence(saver, key, steps, NOTHING, NULL),
                   "the saver has 2 sequence(s) and 1 context(s), not 2 and 0");
    assert_refused(usp_insert_sequence(saver, NULL, steps, k, NULL), "input 0 is NULL");
    assert_refused(usp_insert_sequence(saver, id, steps, k, NULL), "as the key, not string[?]");
    assert_refused(usp_insert_sequence(saver, key, USP_LIST(id, xy), k, NULL),
                   "sequence 'xy' takes float32[?,2], not string[?]");
    assert_refused(usp_insert_sequence(saver, key, steps, USP_LIST(key), NULL),
                   "context 'k' takes int64[2], not string[]");
    assert_refused(usp_insert_sequence(saver, key, steps, k, key), "as the length");

    assert_fails(RUN(usp_insert_sequence(saver, key, steps, k, I64(USP_SCALAR, 2))), USP_EINVAL,
                 "'key' has length 2, but 1 step(s)");
    assert_fails(RUN(usp_insert_sequence(saver, key, steps, k, I64(USP_SCALAR, -1))), USP_EINVAL,
                 "has length -1");
    usp_value *nul = string_scalar((usp_string){ "a\0b", 3 });
    assert_fails(RUN(usp_insert_sequence(saver, nul, steps, k, NULL)), USP_EINVAL, "NUL after 'a'");
    feed(id, STRINGS("a", "b"));
    assert_fails(RUN(usp_insert_sequence(saver, key, steps, k, NULL)), USP_EINVAL,
                 "sequence 'id' takes string[1], not string[2]");
    usp_saver_free(saver);
}
