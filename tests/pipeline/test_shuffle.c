/* How well the shuffle mixes, and that its order never changes. */
#include "tests/pipeline/job.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

enum { LINES = 16384, ROWS = 512 };

/* Line i is the number i, padded with spaces. */
static void make_sorted_job(job *j, size_t block_size, int width, int64_t window_blocks)
{
    job_init(j, block_size);
    usp_options *options = &j->corpus.options;
    options->tokens = USP_TOKENS_INTS;
    options->batch_size = ROWS;
    options->unroll = 1;
    options->epochs = 2;
    options->shuffle = true;
    options->shuffle_window = window_blocks * (int64_t)block_size;
    char *text = malloc((size_t)LINES * (size_t)width + 1);
    assert_non_null(text);
    for (int i = 0; i < LINES; i++)
        sprintf(text + (ptrdiff_t)i * width, "%*d\n", width - 1, i);
    job_add_file(j, VARIANT_PLAIN, text, (size_t)LINES * (size_t)width, 0);
    free(text);
}

/* Gives each line's place in each of two epochs, and checks that it has exactly one. */
static void read_ranks(const job *j, int32_t ranks[2][LINES])
{
    memset(ranks, 0xFF, 2 * sizeof *ranks);
    usp_pipeline *pipeline = job_open(j, 2);
    usp_batch *batch;
    for (int32_t at = 0; at < 2 * LINES; usp_batch_release(batch)) {
        assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
        const int32_t *lines = usp_batch_sequences(batch, "tokens")->data;
        for (int row = 0; row < ROWS; row++, at++) {
            assert_in_range(lines[row], 0, LINES - 1);
            assert_int_equal(ranks[at / LINES][lines[row]], -1);
            ranks[at / LINES][lines[row]] = at % LINES;
        }
    }
    assert_int_equal(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, NULL), USP_END);
    usp_pipeline_free(pipeline);
}

/* Spearman's, of two permutations. NULL stands for the sorted one. */
static double correlation(const int32_t *a, const int32_t *b)
{
    double squares = 0, n = LINES;
    for (int32_t i = 0; i < LINES; i++) {
        double distance = a[i] - (b ? b[i] : i);
        squares += distance * distance;
    }
    return 1 - 6 * squares / (n * (n * n - 1));
}

static void assert_unlike(const int32_t *a, const int32_t *b)
{
    int same = 0;
    for (int i = 0; i < LINES; i++)
        same += a[i] == b[i];
    assert_in_range(same, 0, LINES / 100);
    assert_true(fabs(correlation(a, b)) < 0.5);
}

static void check_mixing(job *j, uint64_t seeds)
{
    static int32_t ranks[2][2][LINES];
    for (uint64_t seed = 0; seed < seeds; seed++) {
        int32_t(*now)[LINES] = ranks[seed % 2], (*before)[LINES] = ranks[1 - seed % 2];
        j->corpus.options.seed = seed;
        read_ranks(j, now);
        assert_unlike(now[0], now[1]);
        for (int epoch = 0; epoch < 2; epoch++) {
            double found = correlation(now[epoch], NULL);
            if (fabs(found) >= 0.1)
                fail_msg("seed %d, epoch %d: rank correlation %f", (int)seed, epoch, found);
            /* Nor is a seed's second epoch the next seed's first. */
            if (seed)
                assert_unlike(now[0], before[epoch]);
        }
    }
    job_free(j);
}

static void test_a_sorted_file_is_mixed(void **state)
{
    (void)state;
    job j;
    make_sorted_job(&j, 512, 8, 8); /* 32 windows */
    check_mixing(&j, 20 / case_stride);
    make_sorted_job(&j, 100, 8, 100); /* 14, and the last is short */
    check_mixing(&j, 3);
}

static void test_a_sorted_file_is_mixed_at_the_real_block_size(void **state)
{
    (void)state;
    job j;
    make_sorted_job(&j, REAL_BLOCK, 1024, 4); /* 16 windows */
    check_mixing(&j, case_stride == 1 ? 2 : 1);
}

/* The order depends on a compressed file's size, which must not depend on the compressor. */
static void pad_to(ref_file *file, size_t size)
{
    usp_buffer frame = { 0 };
    assert_true(file->stored_size + 8 <= size);
    append_skippable_frame(&frame, (uint32_t)(size - file->stored_size - 8));
    FILE *out = fopen(file->path, "ab");
    assert_non_null(out);
    assert_int_equal(fwrite(frame.data, 1, frame.size, out), frame.size);
    assert_int_equal(fclose(out), 0);
    file->stored_size = size;
    usp_buffer_clear(&frame);
}

static uint64_t digest_of(const job *j)
{
    const usp_options *options = &j->corpus.options;
    size_t size = (size_t)(options->batch_size * options->unroll) * sizeof(int32_t);
    usp_pipeline *pipeline = job_open(j, 3);
    uint64_t digest = 0;
    usp_batch *batch;
    usp_status st;
    while ((st = usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err)) == USP_OK) {
        digest = XXH3_64bits_withSeed(usp_batch_sequences(batch, "tokens")->data, size, digest);
        usp_batch_release(batch);
    }
    assert_int_equal(st, USP_END);
    usp_pipeline_free(pipeline);
    return digest;
}

/* Users' checkpoints and results depend on these. A change here is a change of the stream. */
static void test_the_order_is_pinned(void **state)
{
    (void)state;
    static const struct {
        size_t plain, compressed;
        uint64_t seed;
        int64_t split, window;
        uint64_t digest;
    } cases[] = {
        { 3, 0, 0, USP_SPLIT_LINE, 64 << 20, 0xDA63582CDB029C25 },
        { 3, 0, 1, 4 << 10, 512 << 10, 0xE79859BB0634113E },
        { 0, 5, 42, USP_SPLIT_LINE, 700 << 10, 0xF5748032CD5A4D7D },
        { 2, 2, UINT64_MAX, 1 << 10, 512 << 10, 0x1E2DE2E4EB5E035F },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        job j;
        job_init(&j, REAL_BLOCK);
        usp_options *options = &j.corpus.options;
        options->batch_size = REF_ROWS;
        options->unroll = REF_UNROLL;
        options->pack = options->shuffle = true;
        options->epochs = 2;
        options->seed = cases[i].seed;
        options->split = cases[i].split;
        options->shuffle_window = cases[i].window;
        for (size_t f = 0; f < cases[i].plain + cases[i].compressed; f++) {
            bool plain = f < cases[i].plain;
            job_add_sample(&j, plain ? VARIANT_PLAIN : VARIANT_ZSTD, plain ? 600000 : 270000, 0);
            if (!plain)
                pad_to(&j.corpus.files[f], 200000);
        }
        ref_prepare(&j.corpus);
        run r = run_start(&j, 2);
        run_finish(&r, USP_END);
        assert_int_equal(digest_of(&j), cases[i].digest);
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sorted_file_is_mixed),
        cmocka_unit_test(test_a_sorted_file_is_mixed_at_the_real_block_size),
        cmocka_unit_test(test_the_order_is_pinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
