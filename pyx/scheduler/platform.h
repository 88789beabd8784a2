/* What the scheduler needs from the CPU and the system. Compiled for the baseline. */
#pragma once
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Lets the calling thread run wherever the process's main thread may. */
static inline void adopt_main_affinity(void) {
#if defined(__linux__)
    cpu_set_t cpus[8]; /* Linux has at most 8192 CPUs. */
    if (sched_getaffinity(getpid(), sizeof cpus, cpus) == 0) sched_setaffinity(0, sizeof cpus, cpus);
#endif
}

#if defined(__linux__)
#define current_cpu sched_getcpu

/* Moves the calling thread to a CPU that is none of those, if it may use one. It is not bound there. */
static inline void move_off(const ptrdiff_t *taken, ptrdiff_t count) {
    cpu_set_t allowed[8], others[8];
    if (sched_getaffinity(0, sizeof allowed, allowed)) return;
    memcpy(others, allowed, sizeof others);
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t cpu = __atomic_load_n(&taken[i], __ATOMIC_RELAXED);
        if (cpu >= 0) CPU_CLR_S(cpu, sizeof others, others);
    }
    if (sched_setaffinity(0, sizeof others, others) == 0) sched_setaffinity(0, sizeof allowed, allowed);
}
#else
static inline int current_cpu(void) { return -1; }
static inline void move_off(const ptrdiff_t *taken, ptrdiff_t count) { (void)taken, (void)count; }
#endif

static inline int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

#define atomic_add(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_ACQ_REL)
#define atomic_read(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define atomic_write(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)
#define atomic_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define atomic_swap(slot, value) __atomic_exchange_n(slot, value, __ATOMIC_ACQ_REL)
#define atomic_replace(slot, old, value) __sync_bool_compare_and_swap(slot, old, value)
#define fetch_line(address) __builtin_prefetch(address)
#define fetch_far(address) __builtin_prefetch(address, 0, 2) /* Into L2. */

static inline void spin_once(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* How many launches the calling thread is inside of. */
static __thread int launch_depth;

#if defined(__x86_64__)
#include <xmmintrin.h>
static inline uint64_t get_float_mode(void) { return _mm_getcsr() & ~0x3Fu; }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
static inline uint64_t get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
static inline uint64_t get_float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
#endif
