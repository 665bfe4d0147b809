/* Opening, whole reads and atomic replacement. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/core/file.h"

enum { LONGEST = 4096 };

static size_t read_whole(const char *path, char text[LONGEST + 1])
{
    int fd;
    int64_t size;
    assert_ok(usp_file_open(AT_FDCWD, path, &fd, &size, &test_err));
    assert_in_range(size, 0, LONGEST);
    assert_ok(usp_file_read_at(path, fd, text, (size_t)size, 0, &test_err));
    close(fd);
    text[size] = '\0';
    return (size_t)size;
}

static void assert_holds(const char *path, const char *want)
{
    char text[LONGEST + 1];
    assert_int_equal(read_whole(path, text), strlen(want));
    assert_string_equal(text, want);
}

static usp_status replace(const char *path, const char *text)
{
    return usp_file_replace(path, text, strlen(text), &test_err);
}

/* A folder can be removed only if no temporary was left in it. */
static void assert_alone(const char *path, const char *folder)
{
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

static const char *new_folder(const char *name)
{
    const char *path = scratch_path(name);
    assert_int_equal(mkdir(path, 0700), 0);
    return path;
}

static void reads_are_whole_or_name_the_place(void **state)
{
    (void)state;
    scratch_text("digits", "0123456789");
    int dir = open(scratch_path(""), O_RDONLY), fd;
    int64_t size;
    char text[8] = { 0 };
    assert_ok(usp_file_open(dir, "digits", &fd, &size, &test_err));
    assert_int_equal(size, 10);
    assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    assert_ok(usp_file_read_at("digits", fd, text, 4, 6, &test_err));
    assert_string_equal(text, "6789");
    assert_fails(usp_file_read_at("digits", fd, text, 4, 7, &test_err), USP_EDATA,
                 "digits: byte 10: the file shrank");
    assert_fails(usp_file_read_at("dir", dir, text, 1, 0, &test_err), USP_EIO, "dir: cannot read");
    close(fd);

    assert_fails(usp_file_open(dir, "absent", &fd, &size, &test_err), USP_ENOTFOUND, "absent: ");
    assert_fails(usp_file_open(dir, ".", &fd, &size, &test_err), USP_EIO, "is a directory");
    assert_int_equal(fd, -1);
    close(dir);
}

static void a_pipe_opens_at_once_and_is_written_not_replaced(void **state)
{
    (void)state;
    const char *path = scratch_path("pipe");
    int fd;
    int64_t size;
    char text[8] = { 0 };
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_ok(usp_file_open(AT_FDCWD, path, &fd, &size, &test_err));
    assert_int_equal(size, -1);
    assert_ok(replace(path, "piped"));
    assert_int_equal(read(fd, text, sizeof text), 5);
    assert_string_equal(text, "piped");
    close(fd);
}

static void replace_keeps_the_mode_and_leaves_no_litter(void **state)
{
    (void)state;
    const char *folder = new_folder("tidy"), *path = scratch_path("tidy/state");
    scratch_text("tidy/.state.unspool-tmp", "what a killed job left behind");
    assert_ok(replace(path, "the first"));
    assert_holds(path, "the first");
    assert_int_equal(chmod(path, 0604), 0);
    assert_ok(replace(path, ""));
    assert_holds(path, "");
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0604);
    assert_alone(path, folder);
}

static void replace_follows_a_link_and_takes_the_longest_name(void **state)
{
    (void)state;
    char name[256] = { 0 };
    memset(name, 'n', sizeof name - 1);
    const char *target = scratch_text(name, "old"), *link = scratch_path("link");
    assert_int_equal(symlink(name, link), 0);
    assert_ok(replace(link, "new"));
    assert_holds(target, "new");
}

static void a_failed_write_leaves_the_old_content(void **state)
{
    (void)state;
    const char *folder = new_folder("full"), *path = scratch_text("full/state", "old");
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, before.rlim_max }), 0);
    usp_status st = replace(path, "more than four bytes");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_fails(st, USP_EIO, "state: cannot write: File too large");
    assert_holds(path, "old");
    assert_alone(path, folder);
}

static void an_unwritable_place_is_an_io_error(void **state)
{
    (void)state;
    assert_fails(replace(scratch_path("absent/state"), "x"), USP_EIO, "cannot write: No such");
    assert_int_equal(test_err.status, USP_EIO);
    assert_fails(replace(new_folder("folder"), "x"), USP_EIO, "cannot write: Is a directory");
}

typedef struct writer {
    pthread_t thread;
    const char *path;
    char letter;
    int failures;
} writer;

static size_t size_for(char letter)
{
    return (size_t)(letter - 'a' + 1) * 1000;
}

static void *write_often(void *argument)
{
    writer *self = argument;
    char text[LONGEST];
    memset(text, self->letter, sizeof text);
    for (int i = 0; i < 20; i++)
        self->failures +=
            usp_file_replace(self->path, text, size_for(self->letter), NULL) != USP_OK;
    return NULL;
}

static void rival_writers_never_mix_their_content(void **state)
{
    (void)state;
    static writer writers[3];
    char text[LONGEST + 1];
    memset(text, 'a', sizeof text);
    const char *folder = new_folder("race"), *path = scratch_file("race/s", text, size_for('a'));
    for (int i = 0; i < 3; i++) {
        writers[i] = (writer){ .path = path, .letter = (char)('b' + i) };
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_often, &writers[i]), 0);
    }
    for (int round = 0; round < 300; round++) {
        size_t size = read_whole(path, text);
        assert_int_equal(size, size_for(text[0]));
        assert_int_equal(strspn(text, (char[]){ text[0], '\0' }), size);
        usleep(100);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(writers[i].thread, NULL);
        assert_int_equal(writers[i].failures, 0);
    }
    assert_alone(path, folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_are_whole_or_name_the_place),
        cmocka_unit_test(a_pipe_opens_at_once_and_is_written_not_replaced),
        cmocka_unit_test(replace_keeps_the_mode_and_leaves_no_litter),
        cmocka_unit_test(replace_follows_a_link_and_takes_the_longest_name),
        cmocka_unit_test(a_failed_write_leaves_the_old_content),
        cmocka_unit_test(an_unwritable_place_is_an_io_error),
        cmocka_unit_test(rival_writers_never_mix_their_content),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
