/* The ways to ask for a CPU feature, which pyx/targets.toml calls. Compiled for the baseline. */
#pragma once
#include <stddef.h>

#if defined(__x86_64__)
#include <cpuid.h>
/* This also checks that the system saves the wide registers. */
#define x86_has(name) __builtin_cpu_supports(name)

/* For a feature whose name older compilers do not know. */
enum { EAX, EBX, ECX, EDX };
static inline int x86_cpuid_has(unsigned leaf, unsigned subleaf, int word, unsigned bit) {
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, &r[EAX], &r[EBX], &r[ECX], &r[EDX]) && (r[word] & bit);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define arm_has(word, bit, name) ((getauxval(word) & (bit)) != 0)
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
static inline int sysctl_is_set(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}
#define arm_has(word, bit, name) sysctl_is_set("hw.optional.arm." name)
#else
#define arm_has(word, bit, name) 0
#endif
