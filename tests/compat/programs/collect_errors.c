/* Written for release 0.1, and never edited: see docs/compatibility.md.
 *
 * Usage: collect_errors STATE OUTPUT FILE...
 * Adds each new line that starts with "ERROR" to OUTPUT, exactly once, and then lists OUTPUT. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unspool/ingest.h>
#include <unspool/reader.h>

static usp_status keep_errors(usp_ingest *job, const usp_ingest_chunk *chunk, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < chunk->count; i++) {
        const usp_span *record = &chunk->records[i];
        const char *text = chunk->data + record->start;
        if (record->length < 5 || memcmp(text, "ERROR", 5) != 0)
            continue;
        char line[256];
        snprintf(line, sizeof line, "%.100s:%" PRIu64 " %.*s\n", chunk->path, record->number,
                 record->length < 100 ? (int)record->length : 100, text);
        st = usp_ingest_write(job, line, strlen(line), err);
    }
    return st;
}

static usp_status collect(const char *const *paths, size_t count, const char *state,
                          const char *output, usp_error *err)
{
    usp_ingest_options options = {
        .size = sizeof options, .state = state, .output = output, .hold_back = true
    };
    usp_ingest *job;
    usp_status st = usp_ingest_open(paths, count, NULL, &options, &job, err);
    while (st == USP_OK) {
        usp_ingest_chunk chunk;
        st = usp_ingest_next(job, 1000, USP_FOREVER, &chunk, err);
        if (st == USP_OK)
            st = keep_errors(job, &chunk, err);
        if (st == USP_OK)
            st = usp_ingest_commit(job, err);
    }
    if (st == USP_END)
        st = usp_ingest_finish(job, err);
    if (st == USP_OK) {
        const usp_ingest_totals *totals = usp_ingest_progress(job);
        printf("%" PRId64 " lines, %" PRId64 " half written\n", totals->records, totals->held);
    }
    usp_ingest_free(job);
    return st;
}

static usp_status list(const char *path, usp_error *err)
{
    usp_reader *reader;
    usp_record_list lines = { 0 };
    usp_status st = usp_reader_open(&path, 1, NULL, &reader, err);
    while (st == USP_OK) {
        st = usp_reader_read_up_to(reader, 100, USP_FOREVER, &lines, err);
        for (size_t i = 0; i < lines.count; i++)
            printf("%" PRId64 ". %s\n", usp_record_list_place(&lines, i), lines.values[i].data);
    }
    usp_record_list_free(&lines);
    usp_reader_free(reader);
    return st == USP_END ? USP_OK : st;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    usp_error err;
    if (collect((const char *const *)argv + 3, (size_t)argc - 3, argv[1], argv[2], &err) ==
            USP_OK &&
        list(argv[2], &err) == USP_OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
