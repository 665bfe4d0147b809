/* With LD_PRELOAD and FAULT="KIND N LASTING", makes a command's Nth call of that kind go wrong. It
 * replaces the allocator, so it also reaches the allocations of glibc, zlib, jansson and the rest.
 * At exit it adds a NUL and four int64 to standard error: the calls of that kind, and the blocks,
 * descriptors and threads that were not released. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/reliability/faults.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);
void __libc_freeres(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static atomic_long blocks, threads;
static int descriptors_at_start;

void *faults_next(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = dlsym(RTLD_NEXT, name);
    return *cache;
}

static bool refused(void)
{
    bool hit = faults_hit(FAULT_ALLOCATE);
    if (hit)
        errno = ENOMEM;
    return hit;
}

static void *counted(void *memory)
{
    blocks += memory != NULL;
    return memory;
}

STAND_IN(void *, malloc, size_t size)
{
    return refused() ? NULL : counted(__libc_malloc(size));
}

STAND_IN(void *, calloc, size_t count, size_t size)
{
    return refused() ? NULL : counted(__libc_calloc(count, size));
}

STAND_IN(void *, realloc, void *memory, size_t size)
{
    if (!memory)
        return malloc(size);
    blocks -= !size;
    return size && refused() ? NULL : __libc_realloc(memory, size);
}

STAND_IN(void *, aligned_alloc, size_t alignment, size_t size)
{
    return refused() ? NULL : counted(__libc_memalign(alignment, size));
}

STAND_IN(int, posix_memalign, void **out, size_t alignment, size_t size)
{
    void *memory = aligned_alloc(alignment, size);
    if (!memory)
        return ENOMEM;
    *out = memory;
    return 0;
}

STAND_IN(void, free, void *memory)
{
    blocks -= memory != NULL;
    __libc_free(memory);
}

STAND_IN(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
         void *(*start)(void *), void *argument)
{
    int code = faults_hit(FAULT_THREAD) ? EAGAIN
                                        : REAL(pthread_create)(thread, attributes, start, argument);
    threads += !code;
    return code;
}

STAND_IN(int, pthread_join, pthread_t thread, void **result)
{
    threads--;
    return REAL(pthread_join)(thread, result);
}

static int descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void report(int status, void *unused)
{
    (void)status, (void)unused;
    faults_pause(true);
    if (!threads)
        __libc_freeres(); /* what glibc keeps for later; printf() cannot be called after it */
    const int64_t counts[] = { faults_calls(), blocks, descriptors() - descriptors_at_start,
                               threads };
    (void)!write(STDERR_FILENO, "", 1);
    (void)!write(STDERR_FILENO, counts, sizeof counts);
}

__attribute__((constructor)) static void arm(void)
{
    const char *fault = getenv("FAULT");
    descriptors_at_start = descriptors();
    on_exit(report, NULL); /* unlike atexit(), after the libraries' destructors */
    for (fault_kind kind = 0; fault && kind < FAULT_KINDS; kind++) {
        size_t length = strlen(fault_names[kind]);
        if (strncmp(fault, fault_names[kind], length) == 0) {
            char *rest;
            long nth = strtol(fault + length, &rest, 10);
            faults_arm(kind, nth, strtol(rest, NULL, 10));
        }
    }
}
