/* TFRecord files, and the Examples, SequenceExamples and summaries in them. */
#include "src/core/tfrecord.h"

#include <unspool/parsing.h>
#include <unspool/reader.h>
#include <unspool/summary.h>

#include "tests/fuzz/fuzz.h"

static void prepare_file(void)
{
    usp_tfrecord_writer *writer;
    must(usp_tfrecord_writer_open("frames", &writer, &fuzz_err));
    for (size_t size = 0; size < 20; size += 6)
        must(usp_tfrecord_writer_add(writer, "the payload of a frame", size, &fuzz_err));
    must(usp_tfrecord_writer_flush(writer, &fuzz_err));
    usp_tfrecord_writer_free(writer);
    fuzz_seed_file(0, "frames");
    fuzz_seed_file(7, "frames");
}

/* The payload of the frame at *at, with no data if that is not whole and sound. */
static usp_string next_frame(usp_buffer file, size_t *at, bool sign)
{
    uint8_t *frame = file.data + *at, *payload = frame + USP_TFRECORD_HEADER;
    uint64_t length;
    if (file.size - *at < USP_TFRECORD_OVERHEAD)
        return (usp_string){ 0 };
    memcpy(&length, frame, sizeof length);
    if (sign)
        usp_tfrecord_sign(frame, sizeof length);
    if (length > file.size - *at - USP_TFRECORD_OVERHEAD)
        return (usp_string){ 0 };
    if (sign)
        usp_tfrecord_sign(payload, length);
    if (!usp_tfrecord_verify(frame, sizeof length) || !usp_tfrecord_verify(payload, length))
        return (usp_string){ 0 };
    *at += length + USP_TFRECORD_OVERHEAD;
    return (usp_string){ (const char *)payload, length };
}

/* The reader must give just the sound frames, also when it is restored after each read. */
static bool run_file(unsigned variant, usp_string input)
{
    usp_buffer file = fuzz_copy(input);
    size_t at = 0;
    while (next_frame(file, &at, variant % 2 == 0).data)
        continue;
    fuzz_write("frames", view_of(file));

    bool plain = at > 0 || variant & 2;
    const usp_reader_options options = { .size = sizeof options,
                                         .kind = USP_READER_TFRECORD,
                                         .compression = variant & 2 ? USP_COMPRESSION_NONE : 0,
                                         .max_record = (int64_t)2 << 30 };
    usp_reader *reader;
    usp_record_list list = { 0 };
    usp_status st;
    must(usp_reader_open(&(const char *){ "frames" }, 1, &options, &reader, &fuzz_err));
    at = 0;
    for (int reads = 0;; reads++) {
        st = usp_reader_read_up_to(reader, 1 + variant / 8, USP_FOREVER, &list, &fuzz_err);
        if (!works(st) || !plain)
            break;
        for (size_t i = 0; i < list.count; i++) {
            require(usp_record_list_place(&list, i) == (int64_t)at);
            usp_string due = next_frame(file, &at, false);
            require(due.data && same(due, list.values[i]));
        }
        usp_bytes state = { 0 };
        if (variant & 4 && reads < 8) {
            must(usp_reader_serialize_state(reader, &state, &fuzz_err));
            must(usp_reader_restore_state(reader, state.data, state.size, &fuzz_err));
        }
        usp_bytes_free(&state);
    }
    require(!plain || ((st == USP_END) == (at == file.size) && !next_frame(file, &at, false).data));
    usp_record_list_free(&list);
    usp_reader_free(reader);
    usp_buffer_clear(&file);
    return st == USP_END;
}

const fuzz_part fuzz_tfrecord_file = { prepare_file, run_file };

enum { SINGLE, BATCH, SEQUENCE, PARSERS, SPARSE = 3, FEATURES = 6 };

static float floats[] = { 1.5F, -2, 3, 4 };
static int64_t ints[] = { 1, -1, 300, INT64_MAX };
static usp_string strings[] = { { "one", 3 }, { "", 0 }, { "\0", 1 }, { "four", 4 } };
static const usp_tensor fallback = {
    .dtype = USP_FLOAT32, .rank = 2, .shape = { 2, 2 }, .data = floats
};

/* The last is not for a feature list. */
static const usp_feature features[FEATURES] = {
    { .key = "f", .kind = USP_VAR_LEN, .dtype = USP_FLOAT32 },
    { .key = "i", .kind = USP_VAR_LEN, .dtype = USP_INT64 },
    { .key = "s", .kind = USP_VAR_LEN, .dtype = USP_STRING },
    { "pairs", USP_FIXED_LEN_SEQUENCE, USP_INT64, { 1, { 2 } }, .allow_missing = true },
    { "words", USP_FIXED_LEN_SEQUENCE, USP_STRING, { 1, { 2 } }, .allow_missing = true },
    { "square", USP_FIXED_LEN, USP_FLOAT32, { 2, { 2, 2 } }, .default_value = &fallback },
};

static struct {
    usp_graph *graph;
    usp_session *session;
    usp_value *one, *many, *merged;
    usp_value *fetches[PARSERS][4 * FEATURES];
    size_t counts[PARSERS];
} parsing;

/* The sparse features come first, each as its values, indices and shape. */
static void add_fetches(int parser, const usp_parsed *parsed, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        usp_value *parts[3] = { parsed[i].values, parsed[i].indices, parsed[i].dense_shape };
        for (size_t k = 0; k < 3 && parts[k]; k++)
            parsing.fetches[parser][parsing.counts[parser]++] = parts[k];
    }
}

static void prepare_example(void)
{
    const usp_features all = { features, FEATURES }, lists = { features, FEATURES - 1 };
    usp_parsed parsed[FEATURES], steps[FEATURES];
    must(usp_graph_new(&parsing.graph, &fuzz_err));
    parsing.one = usp_placeholder(parsing.graph, NULL, USP_STRING, USP_SCALAR);
    parsing.many = usp_placeholder(parsing.graph, NULL, USP_STRING, USP_SHAPE(USP_ANY));
    usp_parse_single_example(parsing.one, NULL, all, parsed);
    add_fetches(SINGLE, parsed, FEATURES);
    usp_parse_example(parsing.many, NULL, all, parsed);
    add_fetches(BATCH, parsed, FEATURES);
    usp_parse_single_sequence_example(parsing.one, NULL, all, parsed, lists, steps);
    add_fetches(SEQUENCE, steps, lists.count);
    add_fetches(SEQUENCE, parsed, FEATURES);
    must(usp_session_new(parsing.graph, &parsing.session, &fuzz_err));

    usp_feature_data data[FEATURES];
    for (size_t i = 0; i < FEATURES; i++) {
        data[i] = (usp_feature_data){ features[i].key, .values = fallback };
        data[i].values.dtype = features[i].dtype;
        if (features[i].dtype != USP_FLOAT32)
            data[i].values.data = features[i].dtype == USP_INT64 ? (void *)ints : strings;
    }
    for (unsigned parser = 0; parser < PARSERS; parser++) {
        usp_bytes record;
        must(parser == SEQUENCE ? usp_sequence_example_serialize(data, FEATURES, data, lists.count,
                                                                 &record, &fuzz_err)
                                : usp_example_serialize(data, FEATURES, &record, &fuzz_err));
        fuzz_seed(parser, (usp_string){ record.data, record.size });
        usp_bytes_free(&record);
    }
}

static bool fetch(usp_list fetches, usp_string record, usp_tensor *results)
{
    usp_string batch[] = { record, { "", 0 }, record };
    const usp_tensor one = { .dtype = USP_STRING, .data = batch };
    const usp_tensor many = { .dtype = USP_STRING, .rank = 1, .shape = { 3 }, .data = batch };
    const usp_feed feeds[] = { { parsing.one, &one }, { parsing.many, &many } };
    const usp_run run = { feeds, COUNT(feeds), .fetches = fetches };
    return works(usp_session_run(parsing.session, &run, USP_FOREVER, results, &fuzz_err));
}

static bool parse(unsigned parser, usp_string record, usp_tensor *results)
{
    return fetch((usp_list){ parsing.fetches[parser], parsing.counts[parser] }, record, results);
}

static usp_bytes serialize_sparse(const usp_tensor *results)
{
    usp_feature_data data[SPARSE];
    usp_bytes record;
    for (size_t i = 0; i < SPARSE; i++)
        data[i] = (usp_feature_data){ features[i].key, .values = results[3 * i] };
    must(usp_example_serialize(data, SPARSE, &record, &fuzz_err));
    return record;
}

static bool run_example(unsigned variant, usp_string record)
{
    usp_tensor results[4 * FEATURES] = { 0 };
    unsigned parser = variant % PARSERS;
    bool ok = parse(parser, record, results);
    for (size_t i = 0; ok && i < SPARSE; i++) {
        const usp_tensor *indices = &results[3 * i + 1];
        const int64_t *index = indices->data, *shape = results[3 * i + 2].data;
        require(indices->shape[0] == results[3 * i].shape[0]);
        for (int64_t k = 0; k < indices->shape[0] * indices->shape[1]; k++)
            require(index[k] >= 0 && index[k] < shape[k % indices->shape[1]]);
    }
    if (ok && parser == SINGLE) {
        usp_bytes first = serialize_sparse(results);
        require(parse(SINGLE, (usp_string){ first.data, first.size }, results));
        usp_bytes second = serialize_sparse(results);
        require(
            same((usp_string){ first.data, first.size }, (usp_string){ second.data, second.size }));
        usp_bytes_free(&first);
        usp_bytes_free(&second);
    }
    if (parser == BATCH)
        require(parse(SINGLE, record, results) == ok);
    for (size_t i = 0; i < COUNT(results); i++)
        usp_tensor_free(&results[i]);
    return ok;
}

const fuzz_part fuzz_example = { prepare_example, run_example };

static void prepare_summary(void)
{
    usp_value *numbers = usp_constant(parsing.graph, &fallback);
    usp_value *both = usp_merge_summaries(
        USP_LIST(usp_scalar_summary("loss", usp_scalar(parsing.graph, USP_FLOAT32, 2)),
                 usp_histogram_summary("weights", numbers)));
    usp_tensor result = { 0 };
    parsing.merged = usp_merge_summaries(USP_LIST(parsing.one));
    require(fetch(USP_LIST(both), text_of(""), &result));
    fuzz_seed(0, *(usp_string *)result.data);
    usp_tensor_free(&result);
}

static bool run_summary(unsigned variant, usp_string input)
{
    (void)variant;
    usp_tensor once = { 0 }, twice = { 0 };
    bool ok = fetch(USP_LIST(parsing.merged), input, &once);
    require(!ok || fetch(USP_LIST(parsing.merged), *(usp_string *)once.data, &twice));
    usp_tensor_free(&once);
    usp_tensor_free(&twice);
    return ok;
}

const fuzz_part fuzz_summary = { prepare_summary, run_summary };
