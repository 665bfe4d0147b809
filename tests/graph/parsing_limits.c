/* Damaged records, the memory that records take, and memory that runs out. */
#include "src/graph/pool.h"
#include "tests/graph/parsing.h"
#include "tests/support/failing.h"

static long allocations, first_failure = -1;
static bool stays_failed;

static bool fails_now(void)
{
    long number = allocations++;
    return first_failure >= 0 && (stays_failed ? number >= first_failure : number == first_failure);
}

static size_t mutate(test_rng *rng, uint8_t *bytes, size_t size)
{
    static const uint8_t telling[] = { 0, 1, 2, 0x08, 0x0a, 0x0d, 0x12, 0x1a, 0x7f, 0x80, 0xff };
    size_t at = rng_below(rng, size), rest = size - at;
    switch (rng_below(rng, 8)) {
    case 0:
        return at + 1;
    case 1:
        memmove(bytes + at, bytes + at + 1, rest - 1);
        return size > 1 ? size - 1 : size;
    case 2:
        memmove(bytes + at + 1, bytes + at, rest);
        return size + 1;
    case 3:
        memmove(bytes + rng_below(rng, at + 1), bytes + at, rng_below(rng, rest));
        return size;
    case 4:
    case 5:
        bytes[at] = telling[rng_below(rng, sizeof telling)];
        return size;
    default:
        bytes[at] ^= (uint8_t)(1 << rng_below(rng, 8));
        return size;
    }
}

/* Fetching a sparse result in its dense form checks its indices against its shape. */
static usp_value **add_dense(usp_value **fetch, usp_features features, const usp_parsed *parsed)
{
    for (size_t i = 0; i < features.count; i++)
        *fetch++ = parsed[i].indices ? usp_sparse_to_dense(parsed[i], NULL) : parsed[i].values;
    return fetch;
}

_Static_assert(CONTEXTS + LISTS == FEATURES, "both kinds of record have as many fetches");

void mutated_records_parse_or_fail(void **state)
{
    (void)state;
    usp_value *record = usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR), *fetches[2][FEATURES];
    usp_parsed plain[FEATURES], lists[LISTS];
    usp_parse_example(usp_reshape(record, S(1)), NULL, example_features, plain);
    add_dense(fetches[0], example_features, plain);
    usp_parse_single_sequence_example(record, NULL, context_features, plain, list_features, lists);
    add_dense(add_dense(fetches[1], context_features, plain), list_features, lists);

    long parsed = 0, malformed = 0, unfit = 0;
    for (uint64_t seed = 0; seed < 6000; seed += case_stride) {
        test_rng rng = { .seed = seed };
        size_t kind = rng_below(&rng, 2);
        usp_string sound = recorded_string(kind ? "sequences" : "records", rng_below(&rng, 2));
        uint8_t bytes[512];
        size_t size = sound.size;
        memcpy(bytes, sound.data, size);
        for (uint64_t count = 1 + rng_below(&rng, 3); count--;)
            size = mutate(&rng, bytes, size);

        char *exact = malloc(size); /* so that the sanitizer sees a copy from past the end */
        assert_non_null(exact);
        usp_tensor tensor = { USP_STRING,
                              .data = &(usp_string){ memcpy(exact, bytes, size), size } };
        feed(record, &tensor);
        usp_status st = run((usp_list){ fetches[kind], FEATURES }, NOTHING);
        free(exact);
        if (st != USP_OK)
            assert_fails(st, USP_EINVAL, "': example 0: ");
        if (st == USP_OK)
            parsed++;
        else if (strstr(test_err.message, "not a valid"))
            malformed++;
        else
            unfit++;
    }
    long least = 50 / (long)case_stride;
    assert_true(parsed > least && malformed > least && unfit > least);
}

static size_t bytes_taken;

usp_status __real_usp_call_alloc(const usp_call *call, size_t bytes, void **out, usp_error *err);
usp_status __wrap_usp_call_alloc(const usp_call *call, size_t bytes, void **out, usp_error *err)
{
    bytes_taken += bytes;
    return __real_usp_call_alloc(call, bytes, out, err);
}

/* Puts a field's tag and length before `start`, and returns where they begin. */
static uint8_t *enclose(uint8_t *start, const uint8_t *end, uint8_t tag)
{
    size_t size = (size_t)(end - start);
    uint8_t head[] = { tag, (uint8_t)(size | 0x80), (uint8_t)(size >> 7 | 0x80),
                       (uint8_t)(size >> 14) };
    return memcpy(start - sizeof head, head, sizeof head);
}

/* The shapes that cost most: many tiny messages, and one message in many parts. */
void memory_is_linear_and_reused(void **state)
{
    (void)state;
    enum { COPIES = 4100, HEAD = 64 };
    static const struct {
        usp_string piece;
        const char *tags; /* from the inside out; 'k' is the key */
        double values;
    } cases[] = {
        { { "\x0a\x02\x0a\x00", 4 }, "", 0 },
        { { "\x78\x00", 2 }, "", 0 },
        { { "\x0a\x00", 2 }, "\x0a", 0 },
        { { "\x1a\x02\x08\x01", 4 }, "\x12k\x0a\x0a", COPIES },
        { { "\x12\x04\x1a\x02\x08\x01", 6 }, "k\x0a\x0a", COPIES },
        { { "\x0a\x00", 2 }, "\x12k\x0a\x12", 0 },
    };
    usp_value *record = usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR);
    usp_features a = ONE("a", USP_VAR_LEN, .dtype = USP_INT64);
    usp_parsed plain, list;
    usp_parse_single_sequence_example(record, NULL, a, &plain, a, &list);

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        static uint8_t bytes[HEAD + 6 * COPIES];
        uint8_t *start = bytes + HEAD, *end = start;
        for (int copy = 0; copy < COPIES; copy++)
            end = mempcpy(end, cases[i].piece.data, cases[i].piece.size);
        for (const char *tag = cases[i].tags; *tag; tag++)
            start = *tag == 'k' ? memcpy(start - 3, (uint8_t[]){ 0x0a, 1, 'a' }, 3)
                                : enclose(start, end, (uint8_t)*tag);
        size_t size = (size_t)(end - start);
        usp_tensor tensor = { USP_STRING, .data = &(usp_string){ (char *)start, size } };
        feed(record, &tensor);
        bytes_taken = 0;
        assert_value(plain.dense_shape, "int64[1]", cases[i].values);
        assert_in_range(bytes_taken, size, 100 * size + (256 << 10));
        allocations = 0;
        assert_ok(FETCH(plain.dense_shape));
        assert_int_equal(allocations, 0);
    }
}

static usp_status parse_and_insert(usp_graph *own, usp_saver *saver, usp_bytes record,
                                   usp_tensor *dense)
{
    usp_tensor tensor = { USP_STRING, .data = &(usp_string){ record.data, record.size } };
    usp_parsed context[CONTEXTS], lists[LISTS];
    usp_parse_single_sequence_example(usp_constant(own, &tensor), NULL, context_features, context,
                                      list_features, lists);
    usp_value *insert =
        usp_insert_sequence(saver, context[0].values, USP_LIST(lists[1].values), NOTHING, NULL);
    usp_run request = { .fetches = USP_LIST(usp_sparse_to_dense(lists[3], NULL)),
                        .targets = USP_LIST(insert) };
    usp_session *its_session = NULL;
    usp_status st = usp_session_new(own, &its_session, &test_err);
    if (st == USP_OK)
        st = usp_session_run(its_session, &request, 0, dense, &test_err);
    usp_session_free(its_session);
    return st;
}

void any_allocation_may_fail(void **state)
{
    (void)state;
    usp_feature_data id = { "id", .values = *STRINGS("x") };
    usp_feature_data lists[] = { id,
                                 { "rag", *STRINGS("a", "b", "c"), (int64_t[]){ 1, 2 }, 2 },
                                 { "xy", .values = *TENSOR(USP_FLOAT32, S(1, 2), 1, 2) } };
    usp_saver_options options = { .size = sizeof options,
                                  .batch_size = 1,
                                  .num_unroll = 1,
                                  .sequences = &(usp_field){ "id", .dtype = USP_STRING },
                                  .sequence_count = 1 };
    usp_saver *saver = NULL;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    const char *path = scratch_path("starved");

    for (long round = 0, met = 1; met; round++) {
        usp_bytes record = { 0 };
        usp_tfrecord_writer *writer = NULL;
        usp_graph *own = NULL;
        allocations = 0;
        first_failure = round / 2;
        stays_failed = round % 2;
        usp_status st = usp_tfrecord_writer_open(path, &writer, &test_err);
        if (st == USP_OK)
            st = usp_sequence_example_serialize(&id, 1, lists, 3, &record, &test_err);
        if (st == USP_OK)
            st = usp_graph_new(&own, &test_err);
        if (st == USP_OK)
            st = parse_and_insert(own, saver, record, results);
        met = allocations > first_failure;
        first_failure = -1;
        usp_graph_free(own);
        usp_bytes_free(&record);
        usp_tfrecord_writer_free(writer);
        if (st == USP_OK)
            assert_string_equal(joined(results), "a||b|c|");
        else
            assert_fails(st, USP_ENOMEM, "out of memory");
        assert_true(met || (st == USP_OK && round > 100));
    }
    usp_saver_free(saver);
}
