/* A file that grows by random steps, under a job that stops at random records, must give the
 * records of one run over the finished file. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <unspool/ingest.h>

#include "ingest/ledger.h"
#include "src/core/sync.h"
#include "src/core/tfrecord.h"
#include "src/core/wire.h"
#include "tests/support/compress.h"
#include "tests/support/failing.h"
#include "tests/support/support.h"

static int countdown; /* the allocation that brings it to 0 fails */
static bool in_library;

static bool fails_now(void)
{
    return in_library && --countdown == 0;
}

typedef struct job {
    const char *path;
    usp_options text;
    usp_ingest_options options;
    usp_buffer seen; /* "number:record" and a NUL for each */
    size_t last;     /* where the last one starts */
} job;

static job new_job(const char *path, int64_t split)
{
    job j = { .path = path, .options.size = sizeof j.options };
    usp_options_init(&j.text, sizeof j.text);
    j.text.split = split;
    j.text.on_error = USP_ON_ERROR_SKIP;
    return j;
}

static void clear_job(job *j)
{
    usp_bytes_free(&j->options.resume);
    usp_buffer_clear(&j->seen);
}

static void note(job *j, uint64_t number, const void *data, size_t size)
{
    char key[32];
    int length = snprintf(key, sizeof key, "%" PRIu64 ":", number);
    j->last = j->seen.size;
    assert_true(usp_buffer_append(&j->seen, key, (size_t)length) &&
                usp_buffer_append(&j->seen, data, size) && usp_buffer_append(&j->seen, "", 1));
}

/* One run of up to `limit` records. Like a transaction, it leaves the job as it was if it cannot
 * keep the state. */
static usp_status run(job *j, size_t limit, size_t most)
{
    usp_ingest *ingest;
    usp_ingest_chunk chunk;
    usp_bytes state;
    size_t before = j->seen.size;
    in_library = true;
    usp_status st = usp_ingest_open(&j->path, 1, &j->text, &j->options, &ingest, &test_err);
    while (st == USP_OK && limit) {
        st = usp_ingest_next(ingest, most < limit ? most : limit, 0, &chunk, &test_err);
        in_library = false;
        assert_true(st == USP_OK ? chunk.count && chunk.count <= most : !chunk.count);
        j->seen.size = chunk.amends ? j->last : j->seen.size;
        for (const usp_span *at = chunk.records; limit && chunk.count; at++, chunk.count--, limit--)
            note(j, at->number, chunk.data + at->start, at->length);
        in_library = true;
    }
    if (ingest && usp_ingest_state(ingest, &state, NULL) == USP_OK) {
        usp_bytes_free(&j->options.resume);
        j->options.resume = state;
    } else {
        j->seen.size = before;
        st = ingest ? USP_ENOMEM : st;
    }
    usp_ingest_free(ingest);
    in_library = false;
    return st;
}

static void run_to_end(job *j, test_rng *rng, size_t scale)
{
    usp_status st;
    while ((st = run(j, 1 + rng_below(rng, scale), 1 + rng_below(rng, scale))) == USP_OK)
        ;
    assert_fails(st, USP_END, "");
}

static void assert_same(const job *a, const job *b)
{
    assert_int_equal(a->seen.size, b->seen.size);
    assert_true(!a->seen.data || !b->seen.data ||
                memcmp(a->seen.data, b->seen.data, a->seen.size) == 0);
}

static usp_buffer odd_text(test_rng *rng, size_t size, bool with_cr)
{
    static const char *const parts[] = {
        "a", "word ", "\n", "\n\n", " \n", "\u5B57", "\xFF", "\r\n"
    };
    usp_buffer text = { 0 };
    assert_true(usp_buffer_append(&text, "\xEF\xBB\xBF", rng_below(rng, 2) * 3));
    while (text.size < size) {
        size_t part = rng_below(rng, 7 + with_cr),
               times = 1 + (part < 2 ? rng_below(rng, size / 500 + 1) : 0);
        while (times--)
            assert_true(usp_buffer_append(&text, parts[part], strlen(parts[part])));
    }
    return text;
}

static void grow(const char *path, const usp_buffer *stored, size_t *size, size_t more)
{
    FILE *file = fopen(path, "ab");
    assert_non_null(file);
    more = more < stored->size - *size ? more : stored->size - *size;
    assert_int_equal(fwrite(stored->data + *size, 1, more, file), more);
    assert_int_equal(fclose(file), 0);
    *size += more;
}

static void test_lines_are_those_of_the_text(void **state)
{
    (void)state;
    test_rng rng = { 1, 0 };
    usp_buffer text = sample_text(1, 600 << 10);
    job plain = { 0 };
    uint64_t number = 1;
    for (size_t at = 0, end = 0; at < text.size; at = ++end) {
        while (end < text.size && text.data[end] != '\n')
            end++;
        note(&plain, number++, text.data + at, end - at);
    }
    for (test_variant variant = 0; variant < VARIANT_COUNT; variant++) {
        job j =
            new_job(compressed_file("lines", variant, text.data, text.size, 70000), USP_SPLIT_LINE);
        run_to_end(&j, &rng, number / 2);
        assert_same(&j, &plain);
        clear_job(&j);
    }
    clear_job(&plain);
    usp_buffer_clear(&text);
}

static void check_growth(uint64_t seed, size_t size, bool hold_back)
{
    const int64_t splits[] = { USP_SPLIT_LINE, USP_SPLIT_PARAGRAPH, size < 1000 ? 7 : 4096 };
    test_rng rng = { seed, 0 };
    /* Without holding back, half a frame is damage, and a half CRLF may be all of a record. */
    test_variant variant = hold_back ? (test_variant)(seed / 3 % VARIANT_COUNT) : VARIANT_PLAIN;
    usp_buffer text = odd_text(&rng, size, hold_back), stored = { 0 };
    compress_bytes(variant, text.data, text.size, size / 5, &stored);
    job j = new_job(scratch_text("growing", ""), splits[seed % (hold_back ? 3 : 2)]);
    j.text.skip_header = (int64_t)rng_below(&rng, 3);
    j.text.on_error = hold_back && seed % 2 ? USP_ON_ERROR_SKIP : USP_ON_ERROR_REPLACE;
    job whole = j;

    j.options.hold_back = hold_back;
    for (size_t written = 0; written < stored.size;) {
        size_t bom = written || hold_back ? 0 : 2; /* a part of one would be a bad record */
        grow(j.path, &stored, &written, 1 + bom + rng_below(&rng, stored.size / 3));
        usp_status st =
            run(&j, rng_below(&rng, 2) ? SIZE_MAX : rng_below(&rng, 20), 1 + size / 100);
        assert_fails(st == USP_OK ? USP_END : st, USP_END, "");
    }
    j.options.hold_back = false;
    run_to_end(&j, &rng, 10 + size / 100);
    assert_fails(run(&whole, SIZE_MAX, SIZE_MAX), USP_END, "");
    if (j.seen.size != whole.seen.size)
        print_error("seed %" PRIu64 ", %s\n", seed, variant_name(variant));
    assert_same(&j, &whole);
    clear_job(&j);
    clear_job(&whole);
    usp_buffer_clear(&text);
    usp_buffer_clear(&stored);
}

static void test_growth_that_is_held_back_changes_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 270; seed += case_stride)
        check_growth(seed, seed < 27 ? 600000 : 100, true);
}

static void test_an_amended_record_makes_up_for_its_half(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed += case_stride)
        check_growth(seed, seed < 4 ? 600000 : 100, false);
}

static void test_every_allocation_may_fail(void **state)
{
    (void)state;
    static const char text[] = "a\r\n\xFF\n\nb b\nc";
    for (int kind = 0; kind < 3; kind++) {
        const char *path = compressed_file("memory", kind ? VARIANT_GZIP : VARIANT_PLAIN, text,
                                           sizeof text - 1, 4);
        job whole = new_job(path, kind == 1 ? USP_SPLIT_PARAGRAPH : USP_SPLIT_LINE);
        whole.options.reader = kind == 2 ? "fixed:3" : NULL;
        whole.options.hold_back = kind == 2;
        whole.text.on_error = kind == 2 ? USP_ON_ERROR_STOP : USP_ON_ERROR_REPLACE;
        const job fresh = whole;
        assert_fails(run(&whole, SIZE_MAX, 2), USP_END, "");
        int nth = 0;
        for (bool failed = true; failed;) {
            job j = fresh;
            countdown = ++nth;
            usp_status st;
            while ((st = run(&j, 2, 1)) == USP_OK || st == USP_ENOMEM)
                ;
            assert_int_equal(st, USP_END);
            assert_same(&j, &whole);
            clear_job(&j);
            failed = countdown <= 0;
        }
        countdown = 0;
        assert_true(nth > 30);
        clear_job(&whole);
    }
}

/* The checksum is made right again, so that the fields themselves are tried. */
static void test_nonsense_in_a_state_does_no_harm(void **state)
{
    (void)state;
    static const usp_format format = { "USPINGST", "ingestion state", 1 };
    job good = new_job(compressed_file("sound", VARIANT_GZIP, "a\nb\nc\n", 6, 0), USP_SPLIT_LINE);
    assert_fails(run(&good, SIZE_MAX, 9), USP_END, "");
    usp_buffer body = { 0 };
    uint32_t version;
    assert_ok(usp_unseal(&format, "state", good.options.resume.data, good.options.resume.size,
                         &body, &version, &test_err));
    size_t refused = 0;
    for (size_t i = 0; i < 2 * body.size; i++) {
        job j = new_job(good.path, USP_SPLIT_LINE);
        usp_writer changed = { 0 };
        usp_put_raw(&changed, body.data, body.size);
        changed.buffer.data[i / 2] ^= i % 2 ? 0x80 : 0x03;
        assert_ok(usp_seal(&format, &changed, &j.options.resume, &test_err));
        usp_status st = run(&j, SIZE_MAX, 9);
        assert_true(st == USP_END || st == USP_EDATA || st == USP_EMISMATCH);
        refused += st != USP_END;
        clear_job(&j);
    }
    assert_true(refused > body.size / 2);
    usp_buffer_clear(&body);
    clear_job(&good);
}

static void test_a_saved_count_must_fit_its_offset(void **state)
{
    (void)state;
    static const struct {
        const char *reader;
        uint64_t count;
    } cases[] = { { "fixed:2", 0 }, { "fixed:2", 1 }, { "fixed:2", 3 }, { "tfrecord", 9 } };
    uint8_t frames[4][USP_TFRECORD_OVERHEAD] = { 0 }; /* of empty records */
    for (int i = 0; i < 4; i++) {
        usp_tfrecord_sign(frames[i], USP_TFRECORD_LENGTH);
        usp_tfrecord_sign(frames[i] + USP_TFRECORD_HEADER, 0);
    }
    const char *path = scratch_file("frames", frames, sizeof frames);

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        job j = new_job(path, USP_SPLIT_LINE);
        j.text.on_error = USP_ON_ERROR_STOP;
        j.options.reader = cases[i].reader;
        assert_ok(run(&j, 2, 2));
        usp_ledger ledger = { 0 };
        assert_ok(usp_ledger_decode(&ledger, "state", &j.options.resume, &test_err));
        usp_entry_at(&ledger, 0)->mark.number = cases[i].count;
        usp_bytes_free(&j.options.resume);
        assert_ok(usp_ledger_encode(&ledger, &j.options.resume, &test_err));
        assert_fails(run(&j, SIZE_MAX, 9), USP_EDATA, "records cannot end at byte");
        usp_ledger_clear(&ledger);
        clear_job(&j);
    }
}

static void *cancel_soon(void *ingest)
{
    usleep(10000);
    usp_ingest_cancel(ingest);
    return NULL;
}

static void test_a_wait_ends_with_a_timeout_or_a_cancel_and_leaves_the_output_whole(void **state)
{
    (void)state;
    const char *path = scratch_text("followed", "a\nhalf");
    usp_ingest_options options = { .size = sizeof options,
                                   .state = scratch_path("state"),
                                   .output = scratch_path("out"),
                                   .follow = true };
    usp_ingest *ingest;
    usp_ingest_chunk chunk;
    pthread_t thread;
    assert_ok(usp_ingest_open(&path, 1, NULL, &options, &ingest, &test_err));
    assert_ok(usp_ingest_next(ingest, 9, 0, &chunk, &test_err));
    assert_ok(usp_ingest_write(ingest, chunk.data + chunk.records[0].start, 1, &test_err));
    assert_fails(usp_ingest_next(ingest, 9, 0, &chunk, &test_err), USP_ETIMEOUT, "in time");
    assert_fails(usp_ingest_next(ingest, 9, 5, &chunk, &test_err), USP_ETIMEOUT, "in time");
    assert_ok(usp_thread_start(&thread, cancel_soon, ingest, &test_err));
    assert_fails(usp_ingest_next(ingest, 9, USP_FOREVER, &chunk, &test_err), USP_ECANCELLED, "");
    pthread_join(thread, NULL);
    assert_ok(usp_ingest_commit(ingest, &test_err));
    assert_ok(usp_ingest_write(ingest, "never committed", 15, &test_err));
    usp_ingest_free(ingest);

    options.follow = false;
    assert_ok(usp_ingest_open(&path, 1, NULL, &options, &ingest, &test_err));
    assert_ok(usp_ingest_next(ingest, 9, 0, &chunk, &test_err));
    assert_int_equal(chunk.records[0].number, 2);
    assert_ok(usp_ingest_write(ingest, chunk.data + chunk.records[0].start, 4, &test_err));
    assert_ok(usp_ingest_finish(ingest, &test_err));
    assert_fails(usp_ingest_write(ingest, "x", 1, &test_err), USP_ESTATE, "finished");
    assert_int_equal(usp_ingest_progress(ingest)->output_size, 5);
    usp_ingest_free(ingest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_are_those_of_the_text),
        cmocka_unit_test(test_growth_that_is_held_back_changes_nothing),
        cmocka_unit_test(test_an_amended_record_makes_up_for_its_half),
        cmocka_unit_test(test_every_allocation_may_fail),
        cmocka_unit_test(test_nonsense_in_a_state_does_no_harm),
        cmocka_unit_test(test_a_saved_count_must_fit_its_offset),
        cmocka_unit_test(test_a_wait_ends_with_a_timeout_or_a_cancel_and_leaves_the_output_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
