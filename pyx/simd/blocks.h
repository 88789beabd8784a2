/* Blocks of sixteen bytes, the widest unit that every target shuffles in one instruction.
 * `size` is the width of an element in bytes, and should be a constant. */
#pragma once
#include "simd.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

typedef uint8_t block __attribute__((vector_size(16)));
typedef uint16_t block_u16 __attribute__((vector_size(16)));
typedef uint32_t block_u32 __attribute__((vector_size(16)));
typedef uint64_t block_u64 __attribute__((vector_size(16)));

#define PICK(type, a, b, ...) (block) __builtin_shufflevector((type)a, (type)b, __VA_ARGS__)

OP block block_load(const void *p) {
    block v;
    memcpy(&v, p, sizeof v);
    return v;
}

OP void block_store(void *p, block v) { memcpy(p, &v, sizeof v); }
OP block block_repeat(uint64_t pattern) { return (block)(block_u64){pattern, pattern}; }
OP block block_xor(block a, block b) { return a ^ b; }

OP block block_max(block a, block b) {
#if defined(__SSE2__)
    return (block)_mm_max_epu8((__m128i)a, (__m128i)b);
#elif defined(__ARM_NEON)
    return (block)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
#else
    block greater = (block)(a > b);
    return (a & greater) | (b & ~greater);
#endif
}

OP block block_min(block a, block b) { return ~block_max(~a, ~b); }

/* a0 b0 a1 b1 ..., from the lower halves. */
OP block block_zip_low(block a, block b, int size) {
    if (size == 1)
        return PICK(block, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    if (size == 2) return PICK(block_u16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    if (size == 4) return PICK(block_u32, a, b, 0, 4, 1, 5);
    return PICK(block_u64, a, b, 0, 2);
}

OP block block_zip_high(block a, block b, int size) {
    if (size == 1)
        return PICK(block, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    if (size == 2) return PICK(block_u16, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    if (size == 4) return PICK(block_u32, a, b, 2, 6, 3, 7);
    return PICK(block_u64, a, b, 1, 3);
}

/* a0 a2 ... b0 b2 ... */
OP block block_even(block a, block b, int size) {
    if (size == 1)
        return PICK(block, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    if (size == 2) return PICK(block_u16, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
    if (size == 4) return PICK(block_u32, a, b, 0, 2, 4, 6);
    return PICK(block_u64, a, b, 0, 2);
}

OP block block_odd(block a, block b, int size) {
    if (size == 1)
        return PICK(block, a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    if (size == 2) return PICK(block_u16, a, b, 1, 3, 5, 7, 9, 11, 13, 15);
    if (size == 4) return PICK(block_u32, a, b, 1, 3, 5, 7);
    return PICK(block_u64, a, b, 1, 3);
}

OP block block_reverse(block a, int size) {
    if (size == 1) a = (block)((block_u16)a << 8 | (block_u16)a >> 8);
    if (size <= 2) return PICK(block_u16, a, a, 7, 6, 5, 4, 3, 2, 1, 0);
    if (size == 4) return PICK(block_u32, a, a, 3, 2, 1, 0);
    return PICK(block_u64, a, a, 1, 0);
}

/* a0 a2 ... b1 b3 ...: loading b one element early keeps a stride-2 gather inside its array. */
OP block block_even_then_odd(block a, block b, int size) {
    if (size == 1) return block_even(a, (block)((block_u16)b >> 8), 1);
    if (size == 2) return block_even(a, (block)((block_u32)b >> 16), 2);
    if (size == 4) return PICK(block_u32, a, b, 0, 2, 5, 7);
    return PICK(block_u64, a, b, 0, 3);
}

#undef PICK
