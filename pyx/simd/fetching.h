/* A hint beyond simd.h's. */
#pragma once
#include "simd.h"

/* Every such CPU has the instruction, though the target's flags omit it. Clang lacks "%a". */
#if defined(__AVX512F__) && !defined(__clang__)
OP void prefetch_to_write(const void *p) { __asm__("prefetchw %a0" : : "p"(p)); }
#else
OP void prefetch_to_write(const void *p) { __builtin_prefetch(p, 1, 3); }
#endif
