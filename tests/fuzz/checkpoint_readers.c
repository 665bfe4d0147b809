/* The saved states of readers, of the reader op, and of ingestion. */
#include <stdio.h>
#include <unspool/ingest.h>
#include <unspool/input_ops.h>
#include <unspool/parsing.h>

#include "ingest/front_end.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/compress.h"

enum { LINE = 1000, LINES = 340, PASSED = 330 }; /* far enough for an access point */

static const struct reading {
    const char *path, *reader;
    test_variant variant;
} readings[] = {
    { "long.txt", "lines,header=1", VARIANT_PLAIN },
    { "long.gz", "lines", VARIANT_GZIP },
    { "members.gz", "lines", VARIANT_GZIP_MEMBERS },
    { "linked.lz4", "lines", VARIANT_LZ4_LINKED },
    { "blocks.lz4", "fixed:1000,compression=auto", VARIANT_LZ4_INDEPENDENT },
    { "frames.zst", "lines", VARIANT_ZSTD_FRAMES },
    { "long.txt", "fixed:900,header=3,footer=97,hop=1000", VARIANT_PLAIN },
    { "long.txt", "file", VARIANT_PLAIN },
    { "long.tfrecord", "tfrecord", VARIANT_COUNT },
};

static usp_reader *open_reader(unsigned variant)
{
    const struct reading *reading = &readings[variant % COUNT(readings)];
    usp_reader_options options = { .size = sizeof options };
    usp_reader *reader;
    must(usp_reader_options_parse(&options, reading->reader, &fuzz_err));
    must(usp_reader_open(&reading->path, 1, &options, &reader, &fuzz_err));
    return reader;
}

static void read_records(usp_reader *reader, size_t most)
{
    usp_record_list list = { 0 };
    char key[64];
    if (works(usp_reader_read_up_to(reader, most, USP_FOREVER, &list, &fuzz_err)))
        require(usp_record_list_key(&list, list.count - 1, key, sizeof key) > 0);
    usp_record_list_free(&list);
}

static void prepare_reader(void)
{
    static char text[LINES][LINE];
    usp_tfrecord_writer *writer;
    must(usp_tfrecord_writer_open("long.tfrecord", &writer, &fuzz_err));
    for (int i = 0; i < LINES; i++) {
        memset(text[i], 'a' + i % 26, LINE - 1);
        text[i][LINE - 1] = '\n';
        must(usp_tfrecord_writer_add(writer, text[i], 10, &fuzz_err));
    }
    must(usp_tfrecord_writer_flush(writer, &fuzz_err));
    usp_tfrecord_writer_free(writer);

    for (unsigned i = 0; i < COUNT(readings); i++) {
        if (readings[i].variant != VARIANT_COUNT)
            compressed_file(readings[i].path, readings[i].variant, text, sizeof text, 20000);
        usp_reader *reader = open_reader(i);
        usp_bytes state;
        read_records(reader, PASSED);
        must(usp_reader_serialize_state(reader, &state, &fuzz_err));
        fuzz_seed_body(i, (usp_string){ state.data, state.size });
        usp_bytes_free(&state);
        usp_reader_free(reader);
    }
}

static bool run_reader(unsigned variant, usp_string body)
{
    usp_bytes state = fuzz_seal("USPREADR", body), again = { 0 };
    usp_reader *reader = open_reader(variant);
    bool ok = works(usp_reader_restore_state(reader, state.data, state.size, &fuzz_err));
    if (ok) {
        must(usp_reader_serialize_state(reader, &again, &fuzz_err));
        must(usp_reader_restore_state(reader, again.data, again.size, &fuzz_err));
        read_records(reader, 3);
        read_records(reader, LINES);
    }
    usp_reader_free(reader);
    usp_bytes_free(&again);
    usp_bytes_free(&state);
    return ok;
}

const fuzz_part fuzz_reader_state = { prepare_reader, run_reader };

static struct {
    usp_graph *graph;
    usp_session *session;
    usp_value *read, *save, *state, *restore;
} op;

static usp_status run_op(usp_value *fetch, usp_value *target, usp_string state, usp_tensor *out)
{
    const usp_feed feed = { op.state, &(usp_tensor){ .dtype = USP_STRING, .data = &state } };
    const usp_run run = { &feed, 1, { &fetch, fetch != NULL }, { &target, target != NULL } };
    return usp_session_run(op.session, &run, USP_FOREVER, out, &fuzz_err);
}

static void prepare_reader_op(void)
{
    const usp_string none = text_of("");
    const usp_component name = { .dtype = USP_STRING };
    const usp_queue_options queue = {
        .size = sizeof queue, .capacity = 1, .components = &name, .component_count = 1
    };
    fuzz_write("numbers.txt", text_of("1\n2\n3\n4\n5\n"));
    must(usp_graph_new(&op.graph, &fuzz_err));
    usp_value *names = usp_graph_queue(op.graph, &queue), *reader = usp_file_reader(names, NULL);
    op.state = usp_placeholder(op.graph, NULL, USP_STRING, USP_SCALAR);
    op.read = usp_read_up_to(reader, 2);
    op.save = usp_serialize_state(reader);
    op.restore = usp_restore_state(reader, op.state);
    must(usp_session_new(op.graph, &op.session, &fuzz_err));
    must(run_op(NULL, usp_enqueue(names, USP_LIST(op.state)), text_of("numbers.txt"), NULL));
    must(run_op(NULL, usp_close_queue(names, false), none, NULL));

    /* A run that fails gives its records back, and the state then holds them. */
    usp_tensor result = { 0 };
    usp_value *failing = usp_reshape(op.read, USP_SHAPE(7));
    require(run_op(failing, NULL, none, &result) == USP_EINVAL);
    must(run_op(op.save, NULL, none, &result));
    fuzz_seed_body(0, *(usp_string *)result.data);
    usp_tensor_free(&result);
}

static bool run_reader_op(unsigned variant, usp_string body)
{
    (void)variant;
    usp_bytes state = fuzz_seal("USPREADO", body);
    usp_tensor result = { 0 };
    bool ok = works(run_op(NULL, op.restore, (usp_string){ state.data, state.size }, NULL));
    if (ok) {
        must(run_op(op.save, NULL, text_of(""), &result));
        must(run_op(NULL, op.restore, *(usp_string *)result.data, NULL));
        for (int i = 0; i < 3; i++)
            works(run_op(op.read, NULL, text_of(""), &result));
    }
    usp_tensor_free(&result);
    usp_bytes_free(&state);
    return ok;
}

const fuzz_part fuzz_reader_op_state = { prepare_reader_op, run_reader_op };

static const struct ingestion {
    const char *paths[2], *reader, *flags, *output;
    size_t passed;
} ingestions[] = {
    { { "numbers.txt", "unended.txt" }, "lines", "", "ingested", 7 },
    { { "numbers.txt", "members.gz" }, "lines", "skip-header=1", NULL, PASSED },
    { { "c.gz", "a.txt" }, "lines", "split=paragraph", NULL, 1 },
    { { "numbers.txt", "unended.txt" }, "fixed:2", "", NULL, 6 },
    { { "numbers.txt", "unended.txt" }, "file", "", NULL, 1 },
    { { "long.tfrecord", "long.tfrecord" }, "tfrecord", "", NULL, 4 },
};

static bool ingest(unsigned variant, size_t records)
{
    const struct ingestion *job = &ingestions[variant % COUNT(ingestions)];
    const usp_ingest_options options = { .size = sizeof options,
                                         .reader = job->reader,
                                         .state = "ingest.state",
                                         .output = job->output,
                                         .reread = variant & 64,
                                         .hold_back = variant & 128 };
    size_t count = strcmp(job->paths[0], job->paths[1]) == 0 ? 1 : 2;
    usp_ingest *opened;
    usp_ingest_chunk chunk;
    if (!works(usp_ingest_open(job->paths, count, fuzz_options(job->flags), &options, &opened,
                               &fuzz_err)))
        return false;
    while (records && works(usp_ingest_next(opened, records, 0, &chunk, &fuzz_err)))
        records -= chunk.count;
    require(usp_ingest_progress(opened)->records >= 0);
    works(usp_ingest_commit(opened, &fuzz_err));
    usp_ingest_free(opened);
    return true;
}

static void prepare_ingest(void)
{
    for (unsigned i = 0; i < COUNT(ingestions); i++) {
        fuzz_write("unended.txt", text_of("6\n78"));
        remove("ingest.state");
        require(ingest(i, ingestions[i].passed));
        usp_buffer state = fuzz_read("ingest.state");
        fuzz_seed_body(i, view_of(state));
        usp_buffer_clear(&state);
    }
    fuzz_write("unended.txt", text_of("6\n789\n0\n"));
}

static bool run_ingest(unsigned variant, usp_string body)
{
    usp_bytes state = fuzz_seal("USPINGST", body);
    fuzz_write("ingest.state", (usp_string){ state.data, state.size });
    fuzz_write("ingested", text_of(""));
    usp_bytes_free(&state);
    usp_ingest *seen;
    if (!works(usp_ingest_inspect("ingest.state", &seen, &fuzz_err)))
        return false;
    usp_ingest_file file;
    for (size_t i = 0; usp_ingest_file_at(seen, i, &file); i++)
        require(file.path && file.passed >= 0);
    require(usp_ingest_progress(seen)->records >= 0);
    usp_ingest_free(seen);
    return ingest(variant, 20);
}

const fuzz_part fuzz_ingest_state = { prepare_ingest, run_ingest };
