/* Output files that are cut back to a mark, and that stay clear of the inputs. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/overlap.h"
#include "pipeline/sink.h"
#include "src/core/file.h"

enum { SIZE = 700000, MARKED = 20000 };
static uint8_t content[SIZE], found[SIZE];

static void assert_holds(const char *path, size_t size)
{
    int fd;
    int64_t stored;
    assert_ok(usp_file_open(AT_FDCWD, path, &fd, &stored, &test_err));
    assert_int_equal(stored, size);
    assert_ok(usp_file_read_at(path, fd, found, size, 0, &test_err));
    assert_memory_equal(found, content, size);
    close(fd);
}

static usp_sink *started(const char *path, const usp_sink_mark *mark)
{
    usp_sink *sink;
    assert_ok(usp_sink_open(path, true, &sink, &test_err));
    assert_ok(usp_sink_start(sink, mark, "job.state", &test_err));
    return sink;
}

/* The mark, as it comes back from its stored form. */
static usp_sink_mark write_and_mark(usp_sink *sink, size_t end)
{
    test_rng rng = { .seed = end };
    for (size_t at; (at = usp_sink_size(sink)) < end;) {
        size_t size = rng_below(&rng, rng_below(&rng, 4) ? 5000 : 300000);
        assert_ok(usp_sink_write(sink, content + at, size < end - at ? size : end - at, &test_err));
    }
    usp_sink_mark mark;
    usp_writer out = { 0 };
    assert_ok(usp_sink_sync(sink, &mark, &test_err));
    usp_sink_mark_put(&out, &mark);
    usp_parser in = { .at = out.buffer.data, .left = out.buffer.size };
    mark = usp_sink_mark_get(&in);
    assert_false(in.failed || in.left);
    usp_buffer_clear(&out.buffer);
    return mark;
}

static void a_resume_cuts_back_to_the_mark(void **state)
{
    (void)state;
    const char *path = scratch_text("cut", "older content");
    usp_sink *sink = started(path, NULL);
    const usp_sink_mark marks[] = { write_and_mark(sink, 0), write_and_mark(sink, 100),
                                    write_and_mark(sink, MARKED), write_and_mark(sink, SIZE) };
    usp_sink_free(sink);
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        sink = started(path, &marks[i]);
        assert_holds(path, marks[i].size);
        write_and_mark(sink, SIZE);
        usp_sink_free(sink);
        assert_holds(path, SIZE);
    }
}

static void assert_refused(const char *path, const usp_sink_mark *mark, const char *why)
{
    usp_sink *sink;
    assert_ok(usp_sink_open(path, true, &sink, &test_err));
    assert_fails(usp_sink_start(sink, mark, "job.state", &test_err), USP_EMISMATCH, why);
    assert_non_null(strstr(test_err.message, path));
    usp_sink_free(sink);
}

static void another_file_is_refused_and_left_alone(void **state)
{
    (void)state;
    usp_sink *sink = started(scratch_path("own"), NULL);
    usp_sink_mark mark = write_and_mark(sink, MARKED);
    usp_sink_free(sink);

    assert_refused(scratch_path("absent"), &mark, "is missing");
    assert_int_equal(access(scratch_path("absent"), F_OK), -1);
    assert_refused(scratch_file("short", content, MARKED - 1), &mark, "is shorter");
    for (size_t at = 0; at < MARKED; at += MARKED - 1) {
        content[at] ^= 1;
        assert_refused(scratch_file("edited", content, SIZE), &mark,
                       at ? "bytes 15904 to 20000 differ" : "bytes 0 to 4096 differ");
        assert_holds(scratch_path("edited"), SIZE);
        content[at] ^= 1;
    }
    mark.closed = true;
    assert_refused(scratch_file("long", content, MARKED + 1), &mark, "is longer");
}

static void a_header_can_change_under_a_mark(void **state)
{
    (void)state;
    const char *path = scratch_path("header");
    usp_sink *sink = started(path, NULL);
    assert_ok(usp_sink_put_header(sink, "none", 4, &test_err));
    usp_sink_mark mark = write_and_mark(sink, MARKED);
    assert_ok(usp_sink_put_header(sink, content, 4, &test_err));
    usp_sink_free(sink);
    usp_sink_free(started(path, &mark));
    assert_holds(path, MARKED);
}

static void two_writers_are_refused(void **state)
{
    (void)state;
    const char *path = scratch_path("shared");
    usp_sink *early, *late;
    assert_ok(usp_sink_open(path, true, &early, &test_err));
    usp_sink *sink = started(path, NULL);
    write_and_mark(sink, 100);
    assert_fails(usp_sink_open(path, false, &late, &test_err), USP_ESTATE, "another run");
    usp_sink_free(sink);
    assert_fails(usp_sink_start(early, NULL, NULL, &test_err), USP_ESTATE, "another run");
    usp_sink_free(early);
    assert_holds(path, 100);
}

static void a_failed_write_gives_no_mark(void **state)
{
    (void)state;
    const char *path = scratch_path("full");
    usp_sink *sink = started(path, NULL);
    usp_sink_mark mark = write_and_mark(sink, 100), later;
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MARKED, old.rlim_max });
    usp_status st = usp_sink_write(sink, content + 100, SIZE - 100, &test_err);
    setrlimit(RLIMIT_FSIZE, &old);
    assert_fails(st, USP_EIO, "full: cannot write: File too large");
    assert_fails(usp_sink_write(sink, content, 1, &test_err), USP_EIO, "File too large");
    assert_fails(usp_sink_sync(sink, &later, &test_err), USP_EIO, "File too large");
    usp_sink_free(sink);

    sink = started(path, &mark);
    assert_holds(path, 100);
    unlink(path);
    assert_fails(usp_sink_sync(sink, &later, &test_err), USP_EIO, "removed or replaced");
    usp_sink_free(sink);
    assert_fails(usp_sink_open("/dev/null", true, &sink, &test_err), USP_EINVAL, "regular file");
}

static usp_status apart(const char *output, const char *input)
{
    const usp_target targets[] = { { "--state", scratch_path("job.state") },
                                   { "-o", scratch_path(output) } };
    return usp_check_targets(targets, 2, (const char *[]){ scratch_path(input) }, 1,
                             scratch_text("words", "a\n"), &test_err);
}

static void outputs_stay_clear_of_inputs(void **state)
{
    (void)state;
    assert_int_equal(mkdir(scratch_path("in"), 0700), 0);
    assert_int_equal(link(scratch_text("in/a.txt", "a\n"), scratch_path("hard")), 0);
    assert_int_equal(symlink("in/new", scratch_path("soft")), 0);
    assert_fails(apart("hard", "in"), USP_EINVAL, "hard is one of the inputs");
    assert_fails(apart("words", "in"), USP_EINVAL, "words is one of the inputs");
    assert_fails(apart("soft", "in"), USP_EINVAL, "soft would be one of the inputs");
    assert_fails(apart("in/b.txt", "i*/*.txt"), USP_EINVAL, "would be");
    assert_fails(apart("in/../job.state", "in"), USP_EINVAL, "are one file");
    assert_ok(apart("in/b.bin", "i*/*.txt"));
    assert_ok(apart("in/.hidden", "in"));
    assert_ok(apart("in/b.txt", "in/a.txt"));
}

int main(void)
{
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < SIZE; i++)
        content[i] = (uint8_t)rng_below(&rng, 256);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resume_cuts_back_to_the_mark),
        cmocka_unit_test(another_file_is_refused_and_left_alone),
        cmocka_unit_test(a_header_can_change_under_a_mark),
        cmocka_unit_test(two_writers_are_refused),
        cmocka_unit_test(a_failed_write_gives_no_mark),
        cmocka_unit_test(outputs_stay_clear_of_inputs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
