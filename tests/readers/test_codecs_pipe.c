#include <pthread.h>
#include <sys/stat.h>

#include "tests/readers/sources.h"

typedef struct feeder {
    pthread_t thread;
    int fd;
    const usp_buffer *bytes;
    size_t step;
} feeder;

static void *feed(void *argument)
{
    feeder *f = argument;
    for (size_t at = 0; at < f->bytes->size;) {
        size_t left = f->bytes->size - at;
        ssize_t done = write(f->fd, f->bytes->data + at, left < f->step ? left : f->step);
        if (done < 0)
            break;
        at += (size_t)done;
    }
    close(f->fd);
    return NULL;
}

static usp_status open_pipe(int fd, const char *encoding, const usp_cancel *cancel,
                            usp_source **out)
{
    usp_source_spec spec = {
        .name = "pipe", .fd = fd, .size = USP_SIZE_OF_PIPE, .encoding = encoding, .cancel = cancel
    };
    assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    return usp_source_open_at(&spec, NULL, 0, out, &test_err);
}

/* With a step of 1 the pipe is in packet mode, so that each read gets exactly one byte. */
static usp_status decode_piped(const usp_buffer *stored, size_t step, const char *encoding,
                               usp_buffer *out)
{
    int fds[2];
    assert_int_equal(pipe2(fds, step == 1 ? O_DIRECT : 0), 0);
    feeder f = { .fd = fds[1], .bytes = stored, .step = step };
    assert_int_equal(pthread_create(&f.thread, NULL, feed, &f), 0);
    usp_source *source;
    assert_ok(open_pipe(fds[0], encoding, NULL, &source));
    out->size = 0;
    usp_status st = read_rest(source, 1 << 18, out);
    assert_int_equal(pthread_join(f.thread, NULL), 0);
    return st;
}

static void test_every_variant_comes_through_a_pipe(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 400000), stored = { 0 }, got = { 0 };
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        stored.size = 0;
        compress_bytes(v, text.data, 900, 300, &stored);
        assert_int_equal(decode_piped(&stored, 1, NULL, &got), USP_END);
        assert_bytes(got, text.data, 900);

        stored.size = 0;
        if (v == VARIANT_LZ4_FRAMES || v == VARIANT_ZSTD_FRAMES)
            append_skippable_frame(&stored, 200000);
        compress_bytes(v, text.data, text.size, 150000, &stored);
        assert_int_equal(decode_piped(&stored, 9001, NULL, &got), USP_END);
        assert_bytes(got, text.data, text.size);

        stored.size -= 1000;
        assert_fails(decode_piped(&stored, 9001, NULL, &got), v ? USP_EDATA : USP_END,
                     v ? "cut short" : "");
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_characters_may_be_split_anywhere(void **state)
{
    (void)state;
    static const char utf16[] = "\xFE\xFF\0a\xD8\x3D\xDE\x00\xDC\x00\0b\xD8\x3D";
    static const char jis[] = "a\x1B$B\x46\x7C\x4B\x5C\x1B(Bb";
    usp_buffer stored = { 0 }, got = { 0 };
    append(&stored, utf16, sizeof utf16 - 1);
    assert_int_equal(decode_piped(&stored, 1, "UTF-16", &got), USP_END);
    assert_bytes(got, "a\xF0\x9F\x98\x80\377b\377", 8);
    stored.size = 0;
    append(&stored, jis, sizeof jis - 1);
    assert_int_equal(decode_piped(&stored, 1, "ISO-2022-JP", &got), USP_END);
    assert_bytes(got, "a日本b", 8);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

/* The writer stays open and silent, so a read that waited would never return. */
static void test_what_has_arrived_is_returned_at_once(void **state)
{
    (void)state;
    usp_buffer stored = { 0 }, got = { 0 };
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        for (int converted = 0; converted < 2; converted++) {
            int fds[2];
            usp_cancel *cancel;
            usp_source *source;
            assert_ok(usp_cancel_new(true, &cancel, &test_err));
            assert_int_equal(pipe(fds), 0);
            stored.size = got.size = 0;
            compress_bytes(v, "B\n", 2, 0, &stored);
            /* Hold back the end of the trailer, where there is one. */
            size_t size = stored.size - (v != VARIANT_PLAIN && v != VARIANT_LZ4_LEGACY);
            assert_int_equal(write(fds[1], stored.data, size), size);
            assert_ok(open_pipe(fds[0], converted ? "LATIN1" : NULL, cancel, &source));
            assert_ok(read_more(source, 1000, &got));
            assert_bytes(got, "B\n", 2);

            usp_cancel_set(cancel);
            assert_fails(read_rest(source, 1000, &got), USP_ECANCELLED, "pipe: ");
            close(fds[1]);
            usp_cancel_free(cancel);
        }
    }
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void *write_late(void *path)
{
    usleep(20000);
    FILE *file = fopen(path, "w");
    if (file) {
        fputs("late\n", file);
        fclose(file);
    }
    return NULL;
}

static void test_a_named_pipe_waits_for_its_writer(void **state)
{
    (void)state;
    const char *path = scratch_path("fifo");
    pthread_t writer;
    usp_source *source;
    usp_buffer got = { 0 };
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_int_equal(pthread_create(&writer, NULL, write_late, (void *)path), 0);
    assert_ok(usp_source_open(path, NULL, &source, &test_err));
    assert_int_equal(read_rest(source, 100, &got), USP_END);
    assert_bytes(got, "late\n", 5);
    assert_int_equal(pthread_join(writer, NULL), 0);
    usp_buffer_clear(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_variant_comes_through_a_pipe),
        cmocka_unit_test(test_characters_may_be_split_anywhere),
        cmocka_unit_test(test_what_has_arrived_is_returned_at_once),
        cmocka_unit_test(test_a_named_pipe_waits_for_its_writer),
    };
    alarm(120); /* a read that waits wrongly fails the test rather than hanging it */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
