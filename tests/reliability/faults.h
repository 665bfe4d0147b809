/* Makes the Nth call of one kind go wrong. faults.c stands in for the C library's file calls: in a
 * test program through the linker's --wrap, and in a command as a part of preload.c's library. */
#ifndef USP_TESTS_FAULTS_H
#define USP_TESTS_FAULTS_H

#include <stdbool.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_ALLOCATE,
    FAULT_THREAD,
    FAULT_OPEN,
    FAULT_READ,
    FAULT_WRITE, /* writes half of its bytes, as on a disk that fills, and the next write fails */
    FAULT_SYNC,
    FAULT_RENAME,
    FAULT_CLOSE,
    FAULT_OTHER,     /* stat, truncate, lock, make a directory */
    FAULT_SHORT,     /* a read or write moves half of its bytes */
    FAULT_INTERRUPT, /* a read or write returns EINTR, twice in a row at most */
    FAULT_KILL,      /* SIGKILL before a call that changes a file, or in the middle of a write */
    FAULT_KINDS,
} fault_kind;

extern const char *const fault_names[FAULT_KINDS];

/* The `nth` call from now goes wrong and, if `lasting`, so does each one after it. */
void faults_arm(fault_kind kind, long nth, bool lasting);

/* While they are paused, this thread's calls are not counted and succeed. */
void faults_pause(bool paused);

/* Counts a call, and says whether it is to go wrong. */
bool faults_hit(fault_kind kind);

/* Calls of the armed kind so far. */
long faults_calls(void);

#ifdef FAULTS_PRELOAD
/* The C library's function of this name, looked up once. */
void *faults_next(void *_Atomic *cache, const char *name);

#define STAND_IN(type, name, ...)                             \
    static void *_Atomic next_##name __attribute__((unused)); \
    __attribute__((visibility("default"))) type name(__VA_ARGS__)
#define REAL(name) ((__typeof__(&(name)))faults_next(&next_##name, #name))
#else
#define STAND_IN(type, name, ...)    \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
#endif

#endif
