/* Preloaded, this makes a process's CPUID show AVX2 and nothing later, so that armcore and every
 * peer take their AVX2 paths. It needs Linux, and a CPU that lists `cpuid_fault`. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/* Of leaf 7: AVX-512 and AMX in its first page, and AVX-VNNI and AVX512-BF16 in its second. */
#define HIDDEN_EBX 0xdc230000u
#define HIDDEN_ECX 0x00005f42u
#define HIDDEN_EDX 0x03c0010cu
#define HIDDEN_SECOND_EAX 0x00000030u

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
        signal(number, SIG_DFL); /* A real fault, which now happens again. */
        return;
    }
    unsigned leaf = registers[REG_RAX], page = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, page, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && page == 0) b &= ~HIDDEN_EBX, c &= ~HIDDEN_ECX, d &= ~HIDDEN_EDX;
    if (leaf == 7 && page == 1) a &= ~HIDDEN_SECOND_EAX, d = 0;
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) || allow_cpuid(0)) {
        perror("cannot hide AVX-512");
        _exit(1);
    }
}
