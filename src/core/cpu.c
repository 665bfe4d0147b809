#include "src/core/cpu.h"

#include <pthread.h>
#include <sched.h>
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

int usp_cpu_count(void)
{
    cpu_set_t set;
    /* It fails only on a machine with more cores than the set holds. */
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}
