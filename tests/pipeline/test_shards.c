/* The ranks' batches are the reference's shards, whatever the world and however often it changes.
 */
#include "tests/pipeline/job.h"

#include <stdio.h>
#include <unspool/checkpoint.h>

#include "tests/support/failing.h"

static _Thread_local long countdown; /* this thread's allocation that fails, or 0 */

static bool fails_now(void)
{
    return countdown > 0 && --countdown == 0;
}

typedef struct cluster {
    job *job;
    int64_t shards, world, steps;
    usp_pipeline *ranks[REF_ROWS];
    ref_corpus views[REF_ROWS];
    ref_place places[REF_ROWS];
} cluster;

static void open_ranks(cluster *c)
{
    usp_options *options = &c->job->corpus.options;
    do
        c->world = 1 + (int64_t)rng_below(&c->job->rng, (uint64_t)c->shards);
    while (c->shards % c->world);
    options->world = c->world;
    for (options->rank = 0; options->rank < c->world; options->rank++)
        c->ranks[options->rank] = job_open(c->job, (int64_t)rng_below(&c->job->rng, 4));
}

static void close_ranks(cluster *c)
{
    for (int64_t rank = 0; rank < c->world; rank++)
        usp_pipeline_free(c->ranks[rank]);
}

static void start_cluster(cluster *c, job *j, int64_t shards)
{
    usp_options *options = &j->corpus.options;
    *c = (cluster){ .job = j, .shards = shards };
    options->shards = shards;
    options->batch_size = shards * (1 + (int64_t)rng_below(&j->rng, (uint64_t)(REF_ROWS / shards)));
    if (options->on_error == USP_ON_ERROR_STOP)
        options->on_error = USP_ON_ERROR_SKIP;
    size_t records = 1;
    for (size_t i = 0; i < j->corpus.file_count; i++)
        records += j->corpus.files[i].record_count;
    for (int64_t s = 0; s < shards; s++) {
        c->views[s] = j->corpus;
        c->views[s].shard = (uint64_t)s;
        c->views[s].options.batch_size /= shards;
        c->views[s].order = calloc(records, sizeof(ref_record *));
        c->views[s].order_epoch = -1;
        assert_non_null(c->views[s].order);
    }
    open_ranks(c);
}

static void stop_cluster(cluster *c)
{
    close_ranks(c);
    for (int64_t s = 0; s < c->shards; s++)
        free((void *)c->views[s].order);
}

/* What is saved for a row is the step and the row's number among all ranks'. */
static void check_state(const cluster *c, usp_batch *batch, const ref_batch *want,
                        int64_t first_row)
{
    const int64_t(*got)[2] = usp_batch_state(batch, "h")->data;
    int64_t saved[REF_ROWS][2], rows = usp_batch_size(batch);
    for (int64_t i = 0; i < rows; i++) {
        assert_int_equal(got[i][0], want->rows[i].continues ? c->steps - 1 : 7);
        assert_int_equal(got[i][1], want->rows[i].continues ? first_row + i : -7);
        saved[i][0] = c->steps;
        saved[i][1] = first_row + i;
    }
    assert_ok(usp_batch_save_state(
        batch, "h", &(usp_tensor){ USP_INT64, 2, { rows, 2 }, saved, NULL }, &test_err));
}

static bool step_rank(cluster *c, int64_t rank)
{
    static ref_batch want, part;
    int64_t each = c->shards / c->world, rows = c->views[0].options.batch_size, tokens = 0;
    bool any = false;
    for (int64_t i = 0, s = rank * each; i < each; i++, s++) {
        any |= ref_next(&c->views[s], &c->places[s], &part) == USP_OK;
        tokens += c->places[s].tokens;
        for (int64_t row = 0; row < rows; row++) {
            ref_segment *to = memcpy(&want.rows[i * rows + row], &part.rows[row], sizeof *to);
            if (to->insertion_index >= 0)
                to->insertion_index = to->insertion_index * c->shards + s;
        }
    }
    usp_batch *batch;
    usp_status st = usp_pipeline_next(c->ranks[rank], 0, &batch, &test_err);
    if (st == USP_ETIMEOUT)
        st = usp_pipeline_next(c->ranks[rank], PATIENCE_MS, &batch, &test_err);
    assert_fails(st, any ? USP_OK : USP_END, "");
    if (any) {
        run_compare(&(run){ .job = c->job, .place.steps = c->steps + 1 }, batch, &want);
        if (c->job->has_state)
            check_state(c, batch, &want, rank * each * rows);
        usp_batch_release(batch);
    }
    assert_int_equal(usp_pipeline_progress(c->ranks[rank])->tokens, tokens);
    return any;
}

static bool step_all(cluster *c)
{
    bool any = false;
    for (int64_t rank = 0; rank < c->world; rank++)
        any |= step_rank(c, rank);
    c->steps += any;
    return any;
}

/* Each rank from its own checkpoint, or any new world from the merged one. Memory may run out
 * once in a merge or a restore. */
static void interrupt(cluster *c)
{
    usp_bytes parts[REF_ROWS], all;
    int64_t world = c->world;
    for (int64_t rank = 0; rank < world; rank++)
        assert_ok(usp_pipeline_checkpoint(c->ranks[rank], &parts[world - 1 - rank], &test_err));
    countdown = 1 + (long)rng_below(&c->job->rng, 60);
    usp_status st = usp_checkpoint_merge(parts, (size_t)world, &all, &test_err);
    countdown = 0;
    assert_ok(st == USP_ENOMEM ? usp_checkpoint_merge(parts, (size_t)world, &all, &test_err) : st);
    bool merged = rng_below(&c->job->rng, 4);
    if (merged) {
        close_ranks(c);
        open_ranks(c);
    }
    for (int64_t rank = 0; rank < c->world; rank++) {
        const usp_bytes *from = merged ? &all : &parts[world - 1 - rank];
        countdown = c->job->custom ? 0 : 1 + (long)rng_below(&c->job->rng, 300);
        st = usp_pipeline_restore(c->ranks[rank], from->data, from->size, &test_err);
        countdown = 0;
        assert_ok(st == USP_ENOMEM
                      ? usp_pipeline_restore(c->ranks[rank], from->data, from->size, &test_err)
                      : st);
    }
    for (int64_t rank = 0; rank < world; rank++)
        usp_bytes_free(&parts[rank]);
    usp_bytes_free(&all);
}

/* This needs none of the rules: the shards' records in an epoch are the unsharded stream's. */
static void check_each_record_once(cluster *c, int32_t epoch)
{
    ref_corpus *whole = &c->job->corpus;
    usp_options sharded = whole->options;
    whole->options.shards = 1;
    whole->order_epoch = -1;
    ref_order(whole, epoch);
    whole->options = sharded;
    size_t found = 0;
    for (int64_t s = 0; s < c->shards; s++) {
        ref_order(&c->views[s], epoch);
        found += c->views[s].order_count;
    }
    assert_int_equal(found, whole->order_count);
    for (size_t i = 0; i < whole->order_count; i++) {
        size_t times = 0;
        for (int64_t s = 0; s < c->shards; s++)
            for (size_t k = 0; k < c->views[s].order_count; k++)
                times += c->views[s].order[k] == whole->order[i];
        assert_int_equal(times, 1);
    }
}

static void check_job(job *j)
{
    static const int64_t counts[] = { 2, 2, 3, 4, 4, 6, 8 };
    static cluster c;
    start_cluster(&c, j, counts[rng_below(&j->rng, COUNT(counts))]);
    if (j->corpus.block_size != REAL_BLOCK)
        check_each_record_once(&c, (int32_t)rng_below(&j->rng, 3));
    int64_t most = j->corpus.options.epochs ? INT64_MAX : 100;
    do {
        if (rng_below(&j->rng, (uint64_t)c.steps + 2) == 0)
            interrupt(&c);
    } while (c.steps < most && step_all(&c));
    interrupt(&c);
    assert_true(c.steps == most || !step_all(&c));
    stop_cluster(&c);
}

static void test_random_jobs(void **state)
{
    (void)state;
    for_random_jobs(400000, 200, check_job);
}

static void test_at_the_real_block_size(void **state)
{
    (void)state;
    for_random_jobs(LARGE_JOBS + 200, 3, check_job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_random_jobs, job_report),
        cmocka_unit_test_teardown(test_at_the_real_block_size, job_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
