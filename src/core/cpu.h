/* Chooses between a vectorised kernel and the portable one beside it, at run time. */
#ifndef USP_CORE_CPU_H
#define USP_CORE_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#define USP_HAVE_AVX2 1
#define USP_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define USP_FMA __attribute__((target("avx2,fma")))
#define USP_AVX512 \
    __attribute__((target("avx2,bmi,bmi2,popcnt,fma,avx512f,avx512vl,avx512bw,avx512dq")))
#else
#define USP_HAVE_AVX2 0
#endif

/* Takes a cache line away from the core that last read it, ahead of a store. Any address will do.
 * The compiler's own hint only reads on baseline x86-64. */
static inline void usp_prefetch_to_write(const void *base, size_t ahead)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"((uintptr_t)base + ahead));
#else
    __builtin_prefetch((const char *)base + ahead, 1);
#endif
}

/* Whether USP_AVX2 code may run. UNSPOOL_CPU=portable in the environment says no. */
bool usp_cpu_avx2(void);

/* Whether that was asked for, on any kind of CPU. */
bool usp_cpu_portable(void);

/* The same for USP_FMA code, which is AVX2 with fused multiply-add. */
bool usp_cpu_fma(void);

/* The same for USP_AVX512 code, which implies both. UNSPOOL_CPU=avx2 says no to this alone. */
bool usp_cpu_avx512(void);

/* Goes in the body of a loop that waits for another core. */
static inline void usp_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

/* The cores that this process may use: those it may run on, or its container's quota. */
int usp_cpu_count(void);

/* The quota of the cgroup mounted at `cgroups`, in cores and rounded up, or INT_MAX. */
int usp_cpu_quota(const char *cgroups);

#endif
