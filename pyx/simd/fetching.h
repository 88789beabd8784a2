/* A hint beyond simd.h's. */
#pragma once
#include "simd.h"

#ifdef __AVX512F__ /* Every such CPU has the instruction, though the target's flags omit it. */
OP void prefetch_to_write(const void *p) { __asm__("prefetchw %a0" : : "p"(p)); }
#else
OP void prefetch_to_write(const void *p) { __builtin_prefetch(p, 1, 3); }
#endif
