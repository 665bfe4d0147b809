/* Makes allocations and thread starts fail. Include it in one file of a program that is linked with
 * $(failing_link), and define fails_now() there. */
#ifndef USP_TESTS_FAILING_H
#define USP_TESTS_FAILING_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

static bool fails_now(void);

/* What this thread has asked of the first three. */
static _Thread_local size_t failing_bytes;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
char *__real_strdup(const char *text);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument);

void *__wrap_malloc(size_t size)
{
    failing_bytes += size;
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    failing_bytes += count * size;
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    failing_bytes += size;
    return fails_now() ? NULL : __real_realloc(memory, size);
}

char *__wrap_strdup(const char *text)
{
    return fails_now() ? NULL : __real_strdup(text);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    return fails_now() ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}

#endif
