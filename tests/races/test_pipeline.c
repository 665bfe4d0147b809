/* The pipeline against timeouts, a cancel from another thread, and being freed or restored while
 * its threads are at work. Whatever happens, the batches are those of one undisturbed thread. */
#include <semaphore.h>
#include <xxhash.h>

#include "pipeline/stream.h"
#include "src/core/tensor.h"
#include "tests/queues/threads.h"
#include "tests/races/race.h"
#include "tests/support/compress.h"

enum { FILES = 4, FILE_SIZE = 6000, BLOCK_SIZE = 256, MOST_BATCHES = 2000 };

static const char *paths[FILES];

typedef struct trip {
    usp_options options;
    size_t files;
    usp_pipeline *pipeline;
    uint64_t digests[MOST_BATCHES];
    int64_t batches, step;
    sem_t cue;
    bool ended;
} trip;

static int write_files(void **state)
{
    static const test_variant variants[] = { VARIANT_PLAIN, VARIANT_GZIP, VARIANT_LZ4_LINKED,
                                             VARIANT_GZIP_MEMBERS };
    (void)state;
    for (int i = 0; i < FILES; i++) {
        usp_buffer text = sample_text((uint64_t)i, (i % 2 ? 1 : 3) * (size_t)FILE_SIZE);
        paths[i] =
            compressed_file(variant_name(variants[i]), variants[i], text.data, text.size, 2000);
        usp_buffer_clear(&text);
    }
    return 0;
}

static usp_pipeline *open_trip(const trip *t)
{
    usp_pipeline *pipeline = NULL;
    assert_ok(
        usp_pipeline_open_blocks(paths, t->files, &t->options, BLOCK_SIZE, &pipeline, &test_err));
    return pipeline;
}

static uint64_t digest_and_release(usp_batch *batch)
{
    const usp_tensor *tokens = usp_batch_sequences(batch, "tokens");
    size_t size = (size_t)usp_batch_size(batch) * sizeof(int64_t);
    uint64_t rows = XXH3_64bits(usp_batch_insertion_index(batch), size);
    uint64_t digest = XXH3_64bits_withSeed(tokens->data, usp_tensor_bytes(tokens), rows);
    usp_batch_release(batch);
    return digest;
}

static void give_cue(void *shared)
{
    sem_post(&((trip *)shared)->cue);
}

static void cancel_on_cue(racer *me)
{
    trip *t = me->shared;
    while (sem_wait(&t->cue) != 0)
        continue;
    usp_pipeline_cancel(t->pipeline);
}

static void go_back(racer *me, const usp_bytes *saved)
{
    trip *t = me->shared;
    require(usp_pipeline_restore(t->pipeline, saved->data, saved->size, &me->err) == USP_OK);
    t->step = usp_pipeline_progress(t->pipeline)->steps;
}

static void read_until_cancelled(racer *me)
{
    trip *t = me->shared;
    usp_status st = USP_OK;
    while (st == USP_OK) {
        usp_batch *batch;
        int64_t timeout = race_step(&me->rng);
        st = usp_pipeline_next(t->pipeline, timeout, &batch, &me->err);
        if (timed_out(st, timeout)) {
            sleep_us(1);
            st = USP_OK;
        } else if (st == USP_OK) {
            require(t->step < t->batches && usp_batch_step(batch) == t->step);
            require(digest_and_release(batch) == t->digests[t->step++]);
        }
        if (!rng_below(&me->rng, 200)) {
            usp_bytes saved;
            require(usp_pipeline_checkpoint(t->pipeline, &saved, &me->err) == USP_OK);
            go_back(me, &saved);
            usp_bytes_free(&saved);
        }
    }
    t->ended = st == USP_END;
    require(t->ended ? t->step == t->batches : st == USP_ECANCELLED && race_is_ending());
    give_cue(t);
}

static void choose_options(trip *t, test_rng *rng)
{
    usp_options *o = &t->options;
    usp_options_init(o, sizeof *o);
    o->batch_size = 8;
    o->pack = rng_below(rng, 2);
    o->shuffle = rng_below(rng, 2);
    o->shuffle_window = 8 * (int64_t)BLOCK_SIZE;
    o->shards = rng_below(rng, 4) ? 1 : 2;
    o->threads = 1;
    t->files = rng_below(rng, 3) ? FILES : 1;
}

static void trip_round(test_rng *rng, int threads)
{
    trip t = { 0 };
    choose_options(&t, rng);
    usp_pipeline *plain = open_trip(&t);
    usp_batch *batch;
    while (usp_pipeline_next(plain, USP_FOREVER, &batch, &test_err) == USP_OK) {
        require(t.batches < MOST_BATCHES);
        t.digests[t.batches++] = digest_and_release(batch);
    }
    require(test_err.status == USP_END && t.batches > 10);
    usp_pipeline_free(plain);

    /* Left to choose, the pipeline has the caller read plain files too. */
    t.options.threads = t.files == 1 && threads == 2 ? 0 : threads;
    usp_bytes saved = { 0 };
    while (!t.ended) {
        t.pipeline = open_trip(&t);
        if (saved.data)
            assert_ok(usp_pipeline_restore(t.pipeline, saved.data, saved.size, &test_err));
        usp_bytes_free(&saved);
        require(sem_init(&t.cue, 0, 0) == 0);
        race_end_at((int64_t)rng_below(rng, 3 * (uint64_t)t.batches / 2), give_cue, &t);
        race_add(1, read_until_cancelled, &t);
        race_add(1, cancel_on_cue, &t);
        race_run();
        sem_destroy(&t.cue);
        assert_ok(usp_pipeline_checkpoint(t.pipeline, &saved, &test_err));
        usp_pipeline_free(t.pipeline);
    }
    usp_bytes_free(&saved);
}

static void a_cancelled_pipeline_resumes_with_the_very_next_batch(void **state)
{
    (void)state;
    race_rounds(trip_round);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancelled_pipeline_resumes_with_the_very_next_batch),
    };
    return cmocka_run_group_tests(tests, write_files, NULL);
}
