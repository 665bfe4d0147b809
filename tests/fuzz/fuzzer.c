/* libFuzzer's entry points. ./dev fuzz sets FUZZ_TARGET, FUZZ_SECONDS of CPU time, and FUZZ_SEEDS,
 * a folder for the seeds. Give it absolute paths, since it works in a scratch directory. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const fuzz_target *target;
static long seconds = LONG_MAX;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET"), *limit = getenv("FUZZ_SECONDS"),
               *folder = getenv("FUZZ_SEEDS");
    for (size_t i = 0; name && i < FUZZ_TARGETS; i++)
        if (strcmp(fuzz_targets[i].name, name) == 0)
            target = &fuzz_targets[i];
    if (!target) {
        fprintf(stderr, "FUZZ_TARGET must name a target\n");
        exit(2);
    }
    if (limit)
        seconds = strtol(limit, NULL, 10);

    usp_buffer seeds = fuzz_prepare(target);
    for (size_t i = 0; i < seeds.size / sizeof(usp_buffer); i++) {
        usp_buffer *seed = (usp_buffer *)seeds.data + i;
        char path[PATH_MAX];
        if (folder && snprintf(path, sizeof path, "%s/seed-%zu", folder, i) < PATH_MAX)
            fuzz_write(path, view_of(*seed));
        usp_buffer_clear(seed);
    }
    usp_buffer_clear(&seeds);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(target, data, size);
    return 0;
}

/* Time is checked here, so that all of the corpus has been run first. libFuzzer's own limit is on
 * the wall clock, and SIGUSR1 asks it to finish. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (clock() / CLOCKS_PER_SEC >= seconds)
        raise(SIGUSR1);
    return seed % 3 ? LLVMFuzzerMutate(data, size, capacity)
                    : fuzz_mutate(data, size, capacity, seed);
}
