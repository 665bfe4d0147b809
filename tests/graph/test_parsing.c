/* Parses the records of parsing.json, and compares with what TensorFlow made of them. */
#include <stdio.h>
#include <unspool/control.h>
#include <unspool/gradients.h>

#include "ops/family.h"
#include "tests/graph/parsing.h"

static const usp_tensor box = { USP_FLOAT32, 1, { 4 }, .data = (float[]){ 1, 2, 3, 4 } };
static const usp_tensor none = { USP_STRING, .data = &(usp_string){ "none", 4 } };
static const usp_tensor minus_one = { USP_FLOAT32, .data = &(float){ -1 } };
static const usp_tensor pair = { USP_INT64, 1, { 2 }, .data = (int64_t[]){ 8, 9 } };

const usp_features example_features = {
    (const usp_feature[]){
        { "age", USP_FIXED_LEN, .dtype = USP_INT64 },
        { "box", USP_FIXED_LEN, USP_FLOAT32, { 2, { 2, 2 } }, .default_value = &box },
        { "ids", USP_VAR_LEN, .dtype = USP_INT64 },
        { "name", USP_FIXED_LEN, USP_STRING, { 1, { 1 } }, .default_value = &none },
        { "none", USP_VAR_LEN, .dtype = USP_FLOAT32 },
        { "path", USP_FIXED_LEN_SEQUENCE, USP_FLOAT32, { 1, { 2 } }, &minus_one, true },
        { "tags", USP_VAR_LEN, .dtype = USP_STRING },
        { "text", USP_FIXED_LEN_SEQUENCE, USP_STRING, .allow_missing = true },
    },
    FEATURES,
};

const usp_features context_features = {
    (const usp_feature[]){
        { "id", USP_FIXED_LEN, .dtype = USP_STRING },
        { "k", USP_FIXED_LEN, USP_INT64, { 1, { 2 } }, .default_value = &pair },
        { "w", USP_VAR_LEN, .dtype = USP_FLOAT32 },
    },
    CONTEXTS,
};

const usp_features list_features = {
    (const usp_feature[]){
        { "gone", USP_FIXED_LEN_SEQUENCE, USP_INT64, { 1, { 3 } }, .allow_missing = true },
        { "id", USP_FIXED_LEN_SEQUENCE, .dtype = USP_STRING },
        { "lost", USP_VAR_LEN, .dtype = USP_INT64 },
        { "rag", USP_VAR_LEN, .dtype = USP_STRING },
        { "xy", USP_FIXED_LEN_SEQUENCE, USP_FLOAT32, .shape = { 1, { 2 } } },
    },
    LISTS,
};

__attribute__((format(printf, 1, 2))) static const char *named(const char *format, ...)
{
    static char name[64];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    return name;
}

static void assert_parsed(usp_features features, const usp_parsed *parsed, const char *prefix)
{
    for (size_t i = 0; i < features.count; i++) {
        const char *key = features.items[i].key;
        if (features.items[i].kind == USP_VAR_LEN) {
            assert_recorded(parsed[i].values, named("%s/%s/values", prefix, key));
            assert_recorded(parsed[i].indices, named("%s/%s/indices", prefix, key));
            assert_recorded(parsed[i].dense_shape, named("%s/%s/shape", prefix, key));
        } else {
            assert_true(!parsed[i].indices && !parsed[i].dense_shape);
            assert_recorded(parsed[i].values, named("%s/%s", prefix, key));
        }
    }
}

static void a_batch_parses_as_in_tensorflow(void **state)
{
    (void)state;
    usp_parsed out[FEATURES];
    usp_parse_example(recorded_constant("records"), NULL, example_features, out);
    assert_string_equal(type_of(out[BOX].values), "float32[3,2,2]");
    assert_string_equal(type_of(out[PATH].values), "float32[3,?,2]");
    assert_string_equal(type_of(out[IDS].indices), "int64[?,2]");
    assert_parsed(example_features, out, "batch");
    assert_recorded(usp_sparse_to_dense(out[IDS], NULL), "dense ids");
    assert_recorded(usp_sparse_to_dense(out[TAGS], string_scalar((usp_string){ "?", 1 })),
                    "dense tags");

    usp_value *records = recorded_input("records");
    usp_parse_example(records, NULL, example_features, out);
    assert_parsed(example_features, out, "batch");
    feed(records, strings_of(NULL, 0));
    assert_parsed(example_features, out, "no batch");
}

static void single_records_parse_as_in_tensorflow(void **state)
{
    (void)state;
    const char *singles[] = { "single 0", "single 1", "single 2" };
    const char *contexts[] = { "sequence 0/0", "sequence 1/0" };
    const char *lists[] = { "sequence 0/1", "sequence 1/1" };
    usp_parsed out[FEATURES], steps[LISTS];
    for (size_t i = 0; i < 3; i++) {
        usp_value *record = string_scalar(recorded_string("records", i));
        usp_parse_single_example(record, NULL, example_features, out);
        assert_parsed(example_features, out, singles[i]);
        usp_parse_single_sequence_example(record, NULL, example_features, out, NO_FEATURES, NULL);
        assert_parsed(example_features, out, singles[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        usp_parse_single_sequence_example(string_scalar(recorded_string("sequences", i)), NULL,
                                          context_features, out, list_features, steps);
        assert_parsed(context_features, out, contexts[i]);
        assert_parsed(list_features, steps, lists[i]);
    }
}

static void name_and_sum(void *context, usp_list in, usp_value **out)
{
    (void)context;
    usp_parsed parsed[FEATURES];
    usp_parse_single_example(in.items[0], NULL, example_features, parsed);
    out[0] = parsed[NAME].values;
    out[1] = usp_reduce_sum(usp_sparse_to_dense(parsed[IDS], NULL), 0);
}

static void a_loop_may_parse(void **state)
{
    (void)state;
    usp_value *out[2];
    usp_map_fn(name_and_sum, NULL, USP_LIST(recorded_input("records")), 2, out);
    assert_recorded(out[0], "batch/name");
    assert_value(out[1], "int64[3]", -0x1p63, 0, -3);
}

static void unusual_encodings_follow_protobuf(void **state)
{
    (void)state;
    usp_features plain = { (usp_feature[]){ { "a", USP_VAR_LEN, .dtype = USP_INT64 },
                                            { "f", USP_VAR_LEN, .dtype = USP_FLOAT32 } },
                           2 };
    usp_features list = { plain.items, 1 };
    usp_parsed out[2], steps;
    for (size_t i = 0; i < usp_tensor_count(recorded("forms")); i++) {
        usp_value *record = string_scalar(recorded_string("forms", i));
        usp_parse_single_sequence_example(record, NULL, plain, out, list, &steps);
        assert_recorded(out[0].values, named("form %zu/0", i));
        assert_recorded(out[1].values, named("form %zu/1", i));
        assert_recorded(usp_sparse_to_dense(steps, NULL), named("form %zu/2", i));
        usp_parse_single_example(record, NULL, plain, out);
        assert_recorded(out[0].values, named("form %zu/0", i));
    }
    for (size_t i = 0; i < usp_tensor_count(recorded("malformed")); i++) {
        usp_value *record = string_scalar(recorded_string("malformed", i));
        usp_parse_single_sequence_example(record, NULL, plain, out, list, &steps);
        assert_recorded_failure(steps.values, named("malformed %zu", i), "valid SequenceExample");
        usp_parse_single_example(record, NULL, plain, out);
        assert_fails(FETCH(out->values), USP_EINVAL, "not a valid Example");
    }

    usp_parse_single_example(string_scalar(recorded_string("forms", 10)), NULL,
                             ONE("", USP_FIXED_LEN, .dtype = USP_INT64), out);
    assert_value(out->values, "int64[]", 5); /* an entry with no key has the empty one */
}

static usp_value *from_batch(usp_features feature)
{
    usp_parsed out = { 0 }; /* with no feature, nothing is stored */
    usp_parse_example(recorded_input("records"), NULL, feature, &out);
    return out.values;
}

static usp_value *from_list(size_t record, usp_features feature)
{
    usp_parsed out;
    usp_parse_single_sequence_example(string_scalar(recorded_string("sequences", record)), NULL,
                                      NO_FEATURES, NULL, feature, &out);
    return out.values;
}

static usp_value *from_bytes(const char *data, size_t size)
{
    usp_parsed out;
    usp_parse_single_example(string_scalar((usp_string){ data, size }), NULL,
                             ONE("a", USP_VAR_LEN, .dtype = USP_INT64), &out);
    return out.values;
}

static void records_that_do_not_fit_are_named(void **state)
{
    (void)state;
    assert_recorded_failure(
        usp_named("p", from_batch(ONE("name", USP_FIXED_LEN, .dtype = USP_STRING))), "absent",
        "parse_example 'p': example 1: feature 'name' is absent, and has no default");
    assert_recorded_failure(
        from_batch(ONE("box", USP_FIXED_LEN, USP_FLOAT32, .shape = S(5))), "short",
        "example 0: feature 'box' should be float32[5], but has 4 float32 value(s): "
        "[0.5 -1e+30 inf 0]");
    assert_recorded_failure(from_batch(ONE("tags", USP_FIXED_LEN, USP_STRING, .shape = S(2))),
                            "long", "but has 3 string value(s): ['' 'x' 'yz']");
    assert_recorded_failure(
        from_batch(ONE("ids", USP_FIXED_LEN, USP_INT64, S(2), .default_value = &pair)), "empty",
        "example 1: feature 'ids' should be int64[2], but has 0 int64 value(s): []");
    assert_recorded_failure(from_batch(ONE("age", USP_FIXED_LEN, .dtype = USP_FLOAT32)),
                            "fixed dtype", "float32[], but has 1 int64 value(s): [-92233720368547");
    assert_recorded_failure(from_batch(ONE("text", USP_VAR_LEN, .dtype = USP_INT64)),
                            "sparse dtype", "should be int64, but has 2 string value(s)");
    assert_recorded_failure(
        from_batch(ONE("ids", USP_FIXED_LEN_SEQUENCE, USP_INT64, S(2), .allow_missing = true)),
        "part of a step", "example 2: feature 'ids' should be steps of int64[2], but has 1 int64");

    assert_recorded_failure(from_list(0, ONE("gone", USP_FIXED_LEN_SEQUENCE, .dtype = USP_INT64)),
                            "absent list", "list 'gone' is absent, and allow_missing is not set");
    assert_recorded_failure(
        from_list(0, ONE("rag", USP_FIXED_LEN_SEQUENCE, USP_STRING, .shape = S(2))), "short step",
        "example 0: step 1 of list 'rag' should be string[2], but has 0 string value(s)");
    assert_recorded_failure(from_list(0, ONE("xy", USP_VAR_LEN, .dtype = USP_INT64)), "step dtype",
                            "step 0 of list 'xy' should be int64, but has 2 float32");
    assert_recorded_failure(from_list(1, ONE("rag", USP_FIXED_LEN_SEQUENCE, .dtype = USP_STRING)),
                            "unset step", "should be string[], but has no values");

    assert_fails(FETCH(from_batch(ONE("path", USP_FIXED_LEN_SEQUENCE, .dtype = USP_FLOAT32))),
                 USP_EINVAL, "example 1: feature 'path' is absent, and allow_missing is not set");
    assert_fails(FETCH(from_batch(ONE("name", USP_VAR_LEN, .dtype = USP_INT64))), USP_EINVAL,
                 "['a\\x00\\xff']");
    assert_fails(FETCH(from_bytes("\x0a\x0b\x0a\x09\x0a\x01\x61\x12\x04\x12\x00\x1a\x00", 13)),
                 USP_EINVAL, "feature 'a' has both float32 and int64 values");
    assert_fails(FETCH(from_bytes("\x0a\x05\xff", 3)), USP_EINVAL,
                 "example 0: not a valid Example: 3 byte(s): 0a 05 ff");

    char long_name[2000] = { 0 };
    stpcpy((char *)memset(long_name, '\x1b', 1990) + 1990, ":99");
    usp_parsed out;
    usp_value *names = usp_placeholder(graph, NULL, USP_STRING, S(USP_ANY));
    usp_parse_example(recorded_input("records"), names,
                      ONE("path", USP_FIXED_LEN, USP_FLOAT32, .shape = S(2)), &out);
    feed(names, STRINGS("f:0", "f:80", "f:99"));
    assert_fails(FETCH(out.values), USP_EINVAL, "example 1 (f:80): feature 'path' is absent");
    feed(names, STRINGS("", long_name, ""));
    assert_fails(FETCH(out.values), USP_EINVAL, "\\x1b:99): feature 'path' is absent");
    feed(names, STRINGS("f:0"));
    assert_fails(FETCH(out.values), USP_EINVAL, "names differ: string[3] and string[1]");
}

static void huge_sizes_fail_before_they_are_allocated(void **state)
{
    (void)state;
    int64_t huge = INT64_C(1) << 58;
    assert_fails(FETCH(from_batch(ONE("age", USP_FIXED_LEN, USP_INT64, .shape = S(huge / 4)))),
                 USP_EINVAL, "but has 1 int64");
    assert_refused(from_batch(ONE("age", USP_FIXED_LEN, USP_INT64, .shape = S(huge, huge))),
                   "is too large");
    assert_fails(FETCH(from_batch(ONE("none", USP_FIXED_LEN_SEQUENCE, USP_INT64, S(huge),
                                      .allow_missing = true))),
                 USP_EINVAL, "none: int64[3,0,288230376151711744] is too large");

    usp_parsed out;
    usp_value *record = usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR);
    usp_parse_single_example(record, NULL, ONE("a", USP_VAR_LEN, .dtype = USP_INT64), &out);
    usp_tensor unread = { USP_STRING, .data = &(usp_string){ "", (size_t)1 << 31 } };
    feed(record, &unread);
    assert_fails(FETCH(out.values), USP_EINVAL, "2147483648 bytes are 2 GiB or more");
}

static void wrong_requests_are_refused(void **state)
{
    (void)state;
    assert_refused(from_batch(NO_FEATURES), "parse_example: no feature is asked for");
    assert_refused(from_batch((usp_features){ NULL, 1 }), "are NULL");
    assert_refused(from_batch(ONE(.dtype = USP_INT64)), "feature 0 has no key");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT32)), "feature 'a': takes float32, int64");
    assert_refused(from_batch(ONE("a", 7, .dtype = USP_INT64)), "its kind is unknown");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, S(USP_ANY))), "not a full shape");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, { .rank = 9 })), "rank 9");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, { .rank = 8 })), "too many axes");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, .default_value = &pair)),
                   "its default must fill int64[], but is int64[2]");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, .default_value = &none)), "string[]");
    assert_refused(from_batch(ONE("a", .dtype = USP_INT64, .allow_missing = true)), "only for");
    assert_refused(from_batch(ONE("a", USP_VAR_LEN, USP_INT64, .shape = S(1))), "has no shape");
    assert_refused(from_batch(ONE("a", USP_FIXED_LEN_SEQUENCE, USP_INT64, .shape = S(0))),
                   "steps of int64[0] cannot be counted");
    assert_refused(from_list(0, ONE("a", .dtype = USP_INT64)), "a list is USP_FIXED_LEN_SEQUENCE");
    assert_refused(
        from_list(0, ONE("a", USP_FIXED_LEN_SEQUENCE, USP_STRING, .default_value = &none)),
        "a list has no default");

    usp_parsed out[FEATURES];
    usp_feature twice[] = { example_features.items[BOX], example_features.items[IDS],
                            example_features.items[BOX] };
    usp_value *records = recorded_constant("records");
    usp_parse_example(records, NULL, (usp_features){ twice, 3 }, out);
    assert_null(out[1].indices);
    assert_refused(out[2].values, "feature 'box' is asked for twice");
    usp_parse_single_example(records, NULL, example_features, out);
    assert_refused(out->values, "takes a string scalar, not string[3]");
    usp_parse_example(I64(S(1), 0), NULL, example_features, out);
    assert_refused(out->values, "takes a vector of strings, not int64[1]");
    usp_parse_example(NULL, records, example_features, out);
    assert_refused(out->values, "input 0 is NULL");
}

static usp_value *densified(usp_value *indices, usp_value *shape)
{
    return usp_sparse_to_dense((usp_parsed){ I64(S(2), 5, 6), indices, shape }, NULL);
}

static void sparse_tensors_are_checked_and_made_dense(void **state)
{
    (void)state;
    usp_value *indices = I64(S(2, 2), 1, 2, 0, 1), *shape = I64(S(2), 2, 3);
    assert_value(densified(indices, shape), "int64[2,3]", 0, 6, 0, 0, 0, 5);
    usp_value *x = usp_constant(graph, TENSOR(USP_FLOAT32, S(2), 1, 2));
    usp_value *fill = usp_scalar(graph, USP_FLOAT32, 9), *d[2];
    usp_value *y = usp_sparse_to_dense((usp_parsed){ x, indices, shape }, fill);
    assert_value(y, "float32[2,3]", 9, 2, 9, 9, 9, 1);
    usp_gradients(usp_square(y), USP_LIST(x, fill), d);
    assert_value(d[0], "float32[2]", 2, 4);
    assert_value(d[1], "float32[]", 72);

    assert_fails(FETCH(densified(indices, I64(S(2), 2, 2))), USP_EINVAL,
                 "index 0, [1,2], is outside int64[2,2]");
    assert_fails(FETCH(densified(I64(S(2, 1), 0, -1), I64(S(1), 4))), USP_EINVAL, "1, [-1], is");
    assert_fails(FETCH(densified(I64(S(2, 1), 3, 3), I64(S(1), 4))), USP_EINVAL,
                 "index 1, [3], is repeated");
    assert_fails(FETCH(densified(indices, I64(S(2), 2, -1))), USP_EINVAL, "[2,-1] is negative");
    assert_fails(FETCH(densified(indices, I64(S(2), 0x1p32, 0x1p32))), USP_EINVAL, "too large");
    assert_refused(densified(I64(S(1, 2), 0, 0), shape), "be int64[2,2], but are int64[1,2]");
    assert_refused(densified(indices, usp_placeholder(graph, NULL, USP_INT64, S(USP_ANY))),
                   "1 to 8 int64 sizes, not int64[?]");
    assert_refused(usp_sparse_to_dense((usp_parsed){ indices, indices, shape }, NULL), "a vector");
    assert_refused(usp_sparse_to_dense((usp_parsed){ x, indices, shape }, x), "the fill is not");
    assert_refused(usp_sparse_to_dense((usp_parsed){ .values = x }, NULL), "has no indices");
}

static void every_row_was_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_parse_ops);
    assert_family_tested(usp_densify_ops);
    assert_family_tested(usp_insert_ops);
}

static int load(void **state)
{
    (void)state;
    recorded_load("tests/graph/parsing.json");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(a_batch_parses_as_in_tensorflow),
        graph_test(single_records_parse_as_in_tensorflow),
        graph_test(a_loop_may_parse),
        graph_test(unusual_encodings_follow_protobuf),
        graph_test(records_that_do_not_fit_are_named),
        graph_test(huge_sizes_fail_before_they_are_allocated),
        graph_test(wrong_requests_are_refused),
        graph_test(sparse_tensors_are_checked_and_made_dense),
        graph_test(records_are_written_as_tensorflow_writes_them),
        graph_test(wrong_features_are_not_written),
        graph_test(files_are_written_as_tensorflow_writes_them),
        graph_test(sequences_go_into_a_saver),
        graph_test(wrong_inserts_are_refused),
        graph_test(mutated_records_parse_or_fail),
        graph_test(memory_is_linear_and_reused),
        graph_test(any_allocation_may_fail),
        cmocka_unit_test(every_row_was_tested),
    };
    return cmocka_run_group_tests(tests, load, NULL);
}
