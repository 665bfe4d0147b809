#include "tests/support/support.h"

#include <ftw.h>
#include <stdio.h>

usp_error test_err;

#ifdef __SANITIZE_THREAD__
const unsigned case_stride = 4;
#else
const unsigned case_stride = 1;
#endif

void check_status(usp_status got, usp_status want, const char *text, const char *file, int line)
{
    if (got == want && strstr(test_err.message, text))
        return;
    print_error("wanted status %d with \"%s\", got %d with \"%s\"\n", want, text, got,
                got == USP_OK ? "" : test_err.message);
    _fail(file, line);
}

typedef struct path_entry {
    struct path_entry *next;
    char *path;
} path_entry;

static char *directory;
static path_entry *paths;

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    if (!directory) {
        const char *base = getenv("TMPDIR");
        assert_true(asprintf(&directory, "%s/unspool-test-XXXXXX", base ? base : "/tmp") > 0);
        assert_non_null(mkdtemp(directory));
        assert_int_equal(atexit(remove_directory), 0);
    }
    path_entry *entry = malloc(sizeof *entry);
    if (!entry || asprintf(&entry->path, "%s/%s", directory, name) < 0)
        abort();
    entry->next = paths;
    paths = entry;
    return entry->path;
}

const char *scratch_file(const char *name, const void *data, size_t size)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(size ? fwrite(data, 1, size, file) : 0, size);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *scratch_text(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}
