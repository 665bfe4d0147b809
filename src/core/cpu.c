#include "src/core/cpu.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool portable, avx2, avx512;

static void detect(void)
{
    const char *choice = getenv("UNSPOOL_CPU");
    portable = choice && strcmp(choice, "portable") == 0;
#if USP_HAVE_AVX2
    avx2 = !portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
    avx512 = avx2 && !(choice && strcmp(choice, "avx2") == 0) && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
#endif
}

bool usp_cpu_avx2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return avx2;
}

bool usp_cpu_portable(void)
{
    return !usp_cpu_avx2() && portable;
}

bool usp_cpu_fma(void)
{
#if USP_HAVE_AVX2
    return usp_cpu_avx2() && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

bool usp_cpu_avx512(void)
{
    return usp_cpu_avx2() && avx512;
}

/* The file's first two words as numbers, or 0 for each that is missing or is none. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2])
{
    char path[PATH_MAX], text[64] = "", *next = text;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(text, sizeof text, file))
        text[0] = '\0';
    if (file)
        (void)fclose(file);
    numbers[0] = strtoll(next, &next, 10);
    numbers[1] = strtoll(next, &next, 10);
}

int usp_cpu_quota(const char *cgroups)
{
    int64_t limit[3]; /* microseconds of CPU in each period, and the period's */
    read_numbers(cgroups, "cpu.max", limit);
    if (!limit[0]) { /* version 1 */
        read_numbers(cgroups, "cpu/cpu.cfs_quota_us", limit);
        read_numbers(cgroups, "cpu/cpu.cfs_period_us", limit + 1);
    }
    int64_t cores = limit[0] > 0 && limit[1] > 0 ? (limit[0] - 1) / limit[1] + 1 : INT_MAX;
    return cores < INT_MAX ? (int)cores : INT_MAX;
}

static int quota;

static void find_quota(void)
{
    quota = usp_cpu_quota("/sys/fs/cgroup");
}

int usp_cpu_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_quota);
    cpu_set_t set;
    /* It fails only on a machine with more cores than the set holds. */
    int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
    return cores < quota ? cores : quota;
}
