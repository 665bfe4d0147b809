/* Input from pipes that are slow or silent, timeouts, and cancelling. */
#include "tests/pipeline/job.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/queues/threads.h"

typedef struct writer {
    call call;
    ref_file *file;
    uint8_t *stored;
    test_rng rng;
} writer;

static usp_status dribble(void *argument, usp_error *err)
{
    writer *w = argument;
    size_t size = w->file->stored_size, most = 1 + size / 4;
    int fd = open(w->file->path, O_WRONLY);
    if (fd < 0)
        return usp_error_set(err, USP_EIO, "cannot open the pipe");
    for (size_t at = 0, count; at < size; at += count) {
        count = 1 + rng_below(&w->rng, rng_below(&w->rng, 2) ? 3 : most);
        count = count < size - at ? count : size - at;
        if (write(fd, w->stored + at, count) < 0)
            break; /* the job has stopped */
        sleep_us(20);
    }
    close(fd);
    return USP_OK;
}

/* Puts a named pipe in the file's place, and a thread that writes the file into it. */
static void start_writer(writer *w, ref_file *file, uint64_t seed)
{
    *w = (writer){ .file = file, .stored = malloc(file->stored_size + 1), .rng.seed = seed };
    int fd = open(file->path, O_RDONLY);
    assert_int_equal(read(fd, w->stored, file->stored_size), file->stored_size);
    close(fd);
    assert_int_equal(remove(file->path), 0);
    assert_int_equal(mkfifo(file->path, 0600), 0);
    file->plain = false;
    file->pipe = true;
    call_start(&w->call, dribble, w);
}

static void finish_writer(writer *w)
{
    int fd = open(w->file->path, O_RDONLY | O_NONBLOCK); /* in case the job never got this far */
    assert_ok(call_finish(&w->call));
    close(fd);
    free(w->stored);
}

static int64_t timeouts;

static void read_through_pipes(job *j)
{
    writer writers[REF_FILES];
    size_t count = 0;
    if (j->corpus.options.tokens == USP_TOKENS_NPY)
        return;
    j->corpus.options.epochs = 1;
    for (size_t i = 0; i < j->corpus.file_count; i++)
        if (i == 0 || rng_below(&j->rng, 3) == 0)
            start_writer(&writers[count++], &j->corpus.files[i], j->rng.count);
    run r = run_start(j, 1 + (int64_t)rng_below(&j->rng, 3));
    r.impatient = true;
    run_steps(&r, INT64_MAX);
    assert_int_equal(usp_pipeline_progress(r.pipeline)->bytes_total, -1);
    usp_pipeline_free(r.pipeline);
    timeouts += r.timeouts;
    for (size_t i = 0; i < count; i++)
        finish_writer(&writers[i]);
}

static void test_slow_pipes_give_the_same_stream_and_timeouts_lose_nothing(void **state)
{
    (void)state;
    for_random_jobs(700000, 250, read_through_pipes);
    assert_true(timeouts > 0);
}

static usp_options one_short_row(void)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = 1;
    options.unroll = 8;
    options.threads = 3;
    return options;
}

static const char *new_fifo(void)
{
    const char *path = scratch_path("fifo");
    remove(path);
    assert_int_equal(mkfifo(path, 0600), 0);
    return path;
}

static void send_text(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void expect_line(usp_pipeline *pipeline, const char *key, int32_t length)
{
    usp_batch *batch;
    const usp_string *got;
    assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
    assert_ok(usp_batch_key(batch, &got, &test_err));
    assert_string_equal(got->data, key);
    assert_int_equal(*usp_batch_length(batch), length);
    usp_batch_release(batch);
}

static void test_standard_input_flows_line_by_line(void **state)
{
    (void)state;
    int ends[2], saved = dup(STDIN_FILENO);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    close(ends[0]);
    usp_options options = one_short_row();
    usp_pipeline *pipeline;
    usp_batch *batch;
    assert_ok(usp_pipeline_open((const char *[]){ "-" }, 1, &options, &pipeline, &test_err));
    assert_int_equal(usp_pipeline_next(pipeline, 0, &batch, &test_err), USP_ETIMEOUT);
    send_text(ends[1], "a\nbc");
    expect_line(pipeline, "00000_of_00001:-:1", 1);
    assert_int_equal(usp_pipeline_next(pipeline, 10, &batch, &test_err), USP_ETIMEOUT);
    send_text(ends[1], "d\r");
    assert_int_equal(usp_pipeline_next(pipeline, 10, &batch, &test_err), USP_ETIMEOUT);
    send_text(ends[1], "\n\nlast");
    expect_line(pipeline, "00000_of_00001:-:2", 3);
    close(ends[1]);
    expect_line(pipeline, "00000_of_00001:-:4", 4);
    assert_int_equal(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err), USP_END);
    usp_pipeline_free(pipeline);
    assert_int_equal(dup2(saved, STDIN_FILENO), STDIN_FILENO);
    close(saved);
}

static usp_status wait_for_batch(void *pipeline, usp_error *err)
{
    usp_batch *batch;
    return usp_pipeline_next(pipeline, USP_FOREVER, &batch, err);
}

static void test_cancel_and_free_end_the_wait_on_a_silent_pipe(void **state)
{
    (void)state;
    /* No writer, or one that stops before anything, in a line, or in a gzip header. */
    static const char *const sent[] = { NULL, "", "half a li", "\x1F\x8B\x08" };
    for (size_t i = 0; i < 4 * COUNT(sent); i++) {
        const char *path = new_fifo();
        int fd = sent[i / 4] ? open(path, O_RDWR) : -1;
        if (sent[i / 4])
            send_text(fd, sent[i / 4]);
        usp_options options = one_short_row();
        options.shuffle = i & 1;
        usp_pipeline *pipeline;
        usp_batch *batch;
        assert_ok(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err));
        assert_int_equal(usp_pipeline_next(pipeline, 5, &batch, &test_err), USP_ETIMEOUT);
        if (i & 2) {
            call waiter;
            call_start_blocked(&waiter, wait_for_batch, pipeline);
            usp_pipeline_cancel(pipeline);
            assert_fails(call_finish(&waiter), USP_ECANCELLED, "cancel");
            assert_fails(wait_for_batch(pipeline, &test_err), USP_ECANCELLED, "cancel");
        }
        usp_pipeline_free(pipeline);
        if (fd >= 0)
            close(fd);
    }
}

static usp_status cancel_soon(void *pipeline, usp_error *err)
{
    (void)err;
    sleep_us(200);
    usp_pipeline_cancel(pipeline);
    return USP_OK;
}

/* A cancel never looks like the end, and the job can be resumed from where it struck. */
static void cancel_at_any_time(job *j)
{
    run r = run_start(j, 3);
    r.accepted = USP_ECANCELLED;
    call canceller;
    call_start(&canceller, cancel_soon, r.pipeline);
    run_steps(&r, INT64_MAX);
    assert_ok(call_finish(&canceller));
    assert_int_equal(run_step(&r), USP_ECANCELLED);

    run_mark mark = run_checkpoint(&r);
    run_restore(&r, &mark);
    assert_int_equal(run_step(&r), USP_ECANCELLED);
    run_reopen(&r, &mark, 1);
    r.accepted = USP_OK;
    run_steps(&r, 10);
    usp_pipeline_free(r.pipeline);
    usp_bytes_free(&mark.bytes);
}

static void test_cancel_from_another_thread(void **state)
{
    (void)state;
    for_random_jobs(800000, 150, cancel_at_any_time);
}

static void test_a_pipe_allows_no_second_epoch_and_no_checkpoint(void **state)
{
    (void)state;
    const char *paths[] = { scratch_text("text", "a\n"), new_fifo() };
    usp_options options = one_short_row();
    usp_pipeline *pipeline;
    usp_bytes bytes;
    assert_ok(usp_pipeline_open(paths, 1, &options, &pipeline, &test_err));
    assert_ok(usp_pipeline_checkpoint(pipeline, &bytes, &test_err));
    usp_pipeline_free(pipeline);

    assert_ok(usp_pipeline_open(paths, 2, &options, &pipeline, &test_err));
    assert_fails(usp_pipeline_restore(pipeline, bytes.data, bytes.size, &test_err), USP_EINVAL,
                 paths[1]);
    usp_bytes_free(&bytes);
    assert_fails(usp_pipeline_checkpoint(pipeline, &bytes, &test_err), USP_EINVAL, paths[1]);
    usp_pipeline_free(pipeline);
    for (options.epochs = 0; options.epochs <= 2; options.epochs += 2)
        assert_fails(usp_pipeline_open(paths, 2, &options, &pipeline, &test_err), USP_EINVAL,
                     "--epochs");
}

static void test_a_pipe_may_be_named_only_once(void **state)
{
    (void)state;
    const char *text = scratch_text("text", "a\n"), *fifo = new_fifo();
    const char *const refused[][3] = { { "-", text, "-" }, { fifo, text, fifo } };
    const char *const accepted[] = { text, "-", text, fifo };
    usp_options options = one_short_row();
    usp_pipeline *pipeline;
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_fails(usp_pipeline_open(refused[i], 3, &options, &pipeline, &test_err), USP_EINVAL,
                     "already given");
    assert_ok(usp_pipeline_open(accepted, COUNT(accepted), &options, &pipeline, &test_err));
    usp_pipeline_free(pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_slow_pipes_give_the_same_stream_and_timeouts_lose_nothing,
                                  job_report),
        cmocka_unit_test(test_standard_input_flows_line_by_line),
        cmocka_unit_test(test_cancel_and_free_end_the_wait_on_a_silent_pipe),
        cmocka_unit_test_teardown(test_cancel_from_another_thread, job_report),
        cmocka_unit_test(test_a_pipe_allows_no_second_epoch_and_no_checkpoint),
        cmocka_unit_test(test_a_pipe_may_be_named_only_once),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
