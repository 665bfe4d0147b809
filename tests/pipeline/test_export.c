/* The exporter's calls. tests/cli/test_export.py has the formats, and real kills. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>
#include <unspool/export.h>

#include "src/core/file.h"
#include "tests/support/failing.h"

enum { LINES = 9000, LINE = 4, SIZE = LINES * LINE };
static char text[SIZE];
static const char *input, *output, *state_path;
static atomic_long countdown;

static bool fails_now(void)
{
    return countdown > 0 && --countdown == 0;
}

/* These fail in their turn too, and otherwise spare the disk. */
int __wrap_fsync(int fd)
{
    (void)fd;
    errno = ENOSPC;
    return fails_now() ? -1 : 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

/* The same text again, by way of a batch. */
static usp_status render(void *context, usp_batch *batch, usp_string *bytes, usp_error *err)
{
    static char line[LINE] = "...\n";
    if (context && usp_batch_step(batch) == *(int64_t *)context)
        return usp_error_set(err, USP_EDATA, "not this one");
    for (int i = 0; i < LINE - 1; i++)
        line[i] = (char)((int32_t *)usp_batch_sequences(batch, "tokens")->data)[i];
    *bytes = (usp_string){ line, LINE };
    return USP_OK;
}

static usp_exporter_options new_job(usp_export_format format)
{
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    to.format = format;
    to.output = output;
    to.state = state_path;
    to.render = format == USP_EXPORT_CUSTOM ? render : NULL;
    unlink(output);
    unlink(state_path);
    return to;
}

static usp_status open_job(const usp_exporter_options *to, usp_exporter **out)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = options.threads = 1;
    return usp_exporter_open(&input, 1, &options, to, out, &test_err);
}

static usp_status run_job(const usp_exporter_options *to)
{
    usp_exporter *exporter;
    usp_status st = open_job(to, &exporter);
    if (st == USP_OK)
        st = usp_exporter_run(exporter, USP_FOREVER, &test_err);
    usp_exporter_free(exporter);
    return st;
}

static void assert_complete(size_t width)
{
    static char found[2 * SIZE], wanted[2 * SIZE];
    int fd;
    int64_t size;
    memset(wanted, 0, sizeof wanted);
    for (size_t i = 0; i < SIZE; i++)
        wanted[i * width] = text[i];
    assert_ok(usp_file_open(AT_FDCWD, output, &fd, &size, &test_err));
    assert_int_equal(size, SIZE * width);
    assert_ok(usp_file_read_at(output, fd, found, SIZE * width, 0, &test_err));
    close(fd);
    assert_memory_equal(found, wanted, SIZE * width);
}

static void a_job_may_run_on_after_a_stop_and_be_dropped(void **state)
{
    (void)state;
    usp_exporter_options to = new_job(USP_EXPORT_CUSTOM);
    usp_exporter *exporter;
    assert_ok(open_job(&to, &exporter));
    while (usp_exporter_progress(exporter)->steps < 20) {
        assert_ok(usp_exporter_commit(exporter, &test_err));
        for (int i = 0; i < 5; i++)
            assert_fails(usp_exporter_run(exporter, 0, &test_err), USP_ETIMEOUT, "not complete");
    }
    assert_fails(usp_exporter_run(exporter, 0, &test_err), USP_ETIMEOUT, "");
    usp_exporter_free(exporter);
    assert_int_equal(truncate(output, 1000), 0); /* as if more had reached the file */
    assert_ok(run_job(&to));
    assert_complete(1);
}

static void a_batch_that_was_not_written_is_never_saved(void **state)
{
    (void)state;
    usp_exporter_options to = new_job(USP_EXPORT_CUSTOM);
    usp_exporter *exporter;
    to.render_context = &(int64_t){ 100 };
    assert_ok(open_job(&to, &exporter));
    for (int i = 0; i < 2; i++) {
        assert_fails(usp_exporter_run(exporter, USP_FOREVER, &test_err), USP_EDATA, "not this one");
        assert_fails(usp_exporter_commit(exporter, &test_err), USP_EDATA, "not this one");
    }
    usp_exporter_free(exporter);
    to.render_context = NULL;
    assert_ok(run_job(&to));
    assert_complete(1);
    to.format_name = "lines";
    assert_fails(run_job(&to), USP_EMISMATCH, "writes custom, but this run writes lines");
}

static void a_rerun_completes_a_job_that_ran_out_of_memory_or_space(void **state)
{
    (void)state;
    bool met = true;
    for (long nth = 1; met; nth += case_stride) {
        usp_exporter_options to = new_job(USP_EXPORT_TOKENS);
        to.steps = 1;
        countdown = nth;
        usp_status st = run_job(&to);
        to.steps = -1;
        if (st == USP_OK)
            st = run_job(&to);
        met = countdown == 0;
        countdown = 0;
        if (st != USP_OK) {
            assert_fails(st, st == USP_EIO ? st : USP_ENOMEM, st == USP_EIO ? "No space" : "");
            assert_ok(run_job(&to));
        }
        assert_complete(2);
    }
}

static void wrong_options_are_refused(void **state)
{
    (void)state;
    usp_exporter_options to = new_job(USP_EXPORT_TOKENS);
    to.token_bits = 8;
    assert_fails(run_job(&to), USP_EINVAL, "token_bits");
    to.format = USP_EXPORT_CUSTOM;
    assert_fails(run_job(&to), USP_EINVAL, "render");
    assert_fails(run_job(&(usp_exporter_options){ 0 }), USP_EINVAL, "usp_exporter_options_init");
    usp_exporter_options_init(&to, sizeof to);
    assert_fails(run_job(&to), USP_EINVAL, "needs a path");
}

int main(void)
{
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < SIZE; i++)
        text[i] = (char)(i % LINE == LINE - 1 ? '\n' : 'a' + rng_below(&rng, 26));
    input = scratch_file("text", text, SIZE);
    output = scratch_path("output");
    state_path = scratch_path("state");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_may_run_on_after_a_stop_and_be_dropped),
        cmocka_unit_test(a_batch_that_was_not_written_is_never_saved),
        cmocka_unit_test(a_rerun_completes_a_job_that_ran_out_of_memory_or_space),
        cmocka_unit_test(wrong_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
