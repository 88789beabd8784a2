/* Vector types and inline operations, with the same names on every target. simd.pxd says what
 * each means. A target's header defines what needs its instructions; the rest follows here. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OP static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE static __attribute__((noinline, unused))

/* VECTOR_BYTES, TARGET_HEADER and TARGET_NAME come from pyx/targets.toml. */
#define LANES (VECTOR_BYTES / 4)

typedef float vf __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vb __attribute__((vector_size(VECTOR_BYTES)));
typedef struct { vi v[4]; } vi4;

#define DEFINE_MEMORY_OPS(T)                                             \
    OP T T##_load(const void *p) { T v; memcpy(&v, p, sizeof v); return v; } \
    OP void T##_store(void *p, T v) { memcpy(p, &v, sizeof v); }
DEFINE_MEMORY_OPS(vf)
DEFINE_MEMORY_OPS(vi)
DEFINE_MEMORY_OPS(vb)

OP vf vf_set(float x) { return x - (vf){0}; }
OP vi vi_set(int32_t x) { return x + (vi){0}; }
OP vb vb_set(uint8_t x) { return x + (vb){0}; }
OP vf vf_from_bits(vi v) { return (vf)v; }
OP vi vi_from_bits(vf v) { return (vi)v; }
OP vb vb_from_lanes(vi v) { return (vb)v; }
OP vi vi_from_bytes(vb v) { return (vi)v; }
OP vf vf_add(vf a, vf b) { return a + b; }
OP vf vf_from_int(vi v) { return __builtin_convertvector(v, vf); }
OP vi vi_truncate(vf v) { return __builtin_convertvector(v, vi); }
OP vi vi_add(vi a, vi b) { return (vi)((vu)a + (vu)b); }
OP vi vi_sub(vi a, vi b) { return (vi)((vu)a - (vu)b); }
OP vi vi_mul(vi a, vi b) { return (vi)((vu)a * (vu)b); }
OP vi vi_and(vi a, vi b) { return a & b; }
OP vi vi_shift_left(vi v, vi counts) { return (vi)((vu)v << (vu)counts); }
OP vi vi_shift_all_left(vi v, int count) { return (vi)((vu)v << count); }
OP vi vi_select(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
OP vf vf_select(vi mask, vf yes, vf no) { return (vf)vi_select(mask, (vi)yes, (vi)no); }
OP vi vf_less(vf a, vf b) { return a < b; }
OP vi vf_equal(vf a, vf b) { return a == b; }
OP vi vf_is_nan(vf v) { return v != v; }
OP vi vi_less(vi a, vi b) { return a < b; }
OP int32_t vi_sum(vi v) {
    uint32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += (uint32_t)v[lane];
    return (int32_t)sum;
}
OP vb vb_xor(vb a, vb b) { return a ^ b; }
OP vi vi_broadcast(const void *p) { int32_t x; memcpy(&x, p, 4); return vi_set(x); }
OP vf vf_broadcast(const void *p) { float x; memcpy(&x, p, 4); return vf_set(x); }
OP void prefetch(const void *p) { __builtin_prefetch(p, 0, 3); }
OP void prefetch_far(const void *p) { __builtin_prefetch(p, 0, 2); }

/* Hides where a pointer came from, so that loads through it are not hoisted and then spilled. */
OP const char *opaque(const char *p) { __asm__ volatile("" : "+r"(p)); return p; }

/* Up to a vector of bytes, as two overlapping moves: a call of memcpy would spill every vector. */
OP void copy_short(void *to, const void *from, ptrdiff_t n) {
    char *d = to;
    const char *s = from;
#define COPY_ENDS(size) memcpy(d, s, size), memcpy(d + n - size, s + n - size, size)
    if (VECTOR_BYTES > 32 && n >= 32) COPY_ENDS(32);
    else if (VECTOR_BYTES > 16 && n >= 16) COPY_ENDS(16);
    else if (n >= 8) COPY_ENDS(8);
    else if (n >= 4) COPY_ENDS(4);
    else if (n >= 2) COPY_ENDS(2);
    else if (n) *d = *s;
#undef COPY_ENDS
}

/* Up to 16 bytes, put together in registers: reloading short stores as a vector would stall. */
typedef uint64_t two_words __attribute__((vector_size(16)));
OP uint64_t load_word_part(const uint8_t *p, ptrdiff_t n) {
    if (n >= 4) {
        uint32_t low, high;
        memcpy(&low, p, 4), memcpy(&high, p + n - 4, 4);
        return low | (uint64_t)high << 8 * (n - 4);
    }
    return n ? p[0] | p[n / 2] << 8 * (n / 2) | p[n - 1] << 8 * (n - 1) : 0;
}
OUT_OF_LINE two_words load_16_part(const void *from, ptrdiff_t n) {
    const uint8_t *p = from;
    uint64_t low, high;
    if (n <= 8) return (two_words){load_word_part(p, n), 0};
    memcpy(&low, p, 8), memcpy(&high, p + n - 8, 8);
    return (two_words){low, high >> 8 * (16 - n)};
}

#include TARGET_HEADER

#if !HAS_MASKS
OP void vb_store_n(void *p, vb v, ptrdiff_t n) { copy_short(p, &v, n); }
OP void vf_store_n(void *p, vf v, ptrdiff_t n) { copy_short(p, &v, 4 * n); }
OP void vb_store_quarter_n(void *p, vb v, int quarter, ptrdiff_t n) {
    copy_short(p, (char *)&v + quarter * LANES, n);
}
OP vf vf_load_half_n(const void *p, ptrdiff_t n) {
    two_words bits = load_16_part(p, 2 * n);
    return vf_load_half(&bits);
}
OP void vf_store_half_n(void *p, vf v, ptrdiff_t n) {
    uint16_t bits[LANES];
    vf_store_half(bits, v);
    copy_short(p, bits, 2 * n);
}
OP vi vi_load_u8_n(const void *p, ptrdiff_t n) {
    uint64_t word = load_word_part(p, n);
    return vi_load_u8(&word);
}
OP vb vb_from_u8_lanes(vi v) { return vb_narrow(v - 128, v - 128, v - 128, v - 128) ^ 128; }
#endif

#ifndef ARMCORE_AVX2
#define vf_fma_in_order vf_fma
OP vf vf_maximum_of_3(vf a, vf b, vf c) { return vf_maximum(vf_maximum(a, b), c); }
OP void vb_store_half(void *p, vb v, int half) {
    vb_store_quarter(p, v, 2 * half), vb_store_quarter((char *)p + LANES, v, 2 * half + 1);
}
#endif
#ifndef HAS_LOW_HALF
#define HAS_LOW_HALF 0
#define vf_fma_low vf_fma
#define vi_dot_quad_low vi_dot_quad
#define vf_load_low vf_load_n
#define vf_broadcast_low vf_broadcast
#define vf_store_low vf_store_n
#endif

#if DEPTH_PER_LOAD == 1
OP vf vf_fma_lane(vf acc, vf w, vf a, int lane) { return vf_fma(acc, w, a); }
OP vi vi_dot_pair_lane(vi acc, vi a, vi w, int lane) { return vi_dot_pair(acc, a, w); }
#endif
#if !HAS_QUAD_DOT
/* Never reached: it only lets one kernel source compile everywhere. */
OP vi vi_dot_quad(vi acc, vi a, vi w) { __builtin_trap(); }
#endif
#if DEPTH_PER_LOAD == 1 || !HAS_QUAD_DOT
OP vi vi_dot_quad_lane(vi acc, vi a, vi w, int lane) { return vi_dot_quad(acc, a, w); }
#endif

OP void copy_lanes(void *to, const void *from, ptrdiff_t n) {
#if HAS_MASKS
    _mm_mask_storeu_epi8(to, lanes_mask(n), _mm_loadu_si128(from));
#else
    if (n == LANES) memcpy(to, from, LANES);
    else copy_short(to, from, n & (LANES - 1));
#endif
}
OP void flip_16(void *to, const void *from, vb flip) {
    two_words bytes, mask;
    memcpy(&bytes, from, 16), memcpy(&mask, &flip, 16);
    bytes ^= mask;
    memcpy(to, &bytes, 16);
}
OP vi vi_dot(vi acc, vi a, vi w, int taps) {
    return taps == 4 ? vi_dot_quad(acc, a, w) : vi_dot_pair(acc, a, w);
}
OP int32_t vi_first(vi v) { return v[0]; }
OP vi vi_load_n(const void *p, ptrdiff_t n) { return (vi)vf_load_n(p, n); }
OP void vi_store_n(void *p, vi v, ptrdiff_t n) { vf_store_n(p, (vf)v, n); }
OP vf vf_clamp(vf v, vf low, vf high) { return vf_min(high, vf_max(low, v)); }
OP vf vf_minimum(vf a, vf b) { return -vf_maximum(-a, -b); }

OP vf vf_load_upto(const void *p, uint64_t n) { return n >= LANES ? vf_load(p) : vf_load_n(p, n); }
OP vi vi_load_upto(const void *p, uint64_t n) { return (vi)vf_load_upto(p, n); }
OP vi vi_load_u8_upto(const void *p, uint64_t n) {
    return n >= LANES ? vi_load_u8(p) : vi_load_u8_n(p, n);
}
OP void vf_store_upto(void *p, vf v, uint64_t n) {
    if (n >= LANES) vf_store(p, v);
    else if (n) vf_store_n(p, v, n);
}
OP void vi_store_u8_upto(void *p, vi v, uint64_t n) {
    vb bytes = vb_from_u8_lanes(v);
    if (n >= LANES) vb_store_quarter(p, bytes, 0);
    else vb_store_quarter_n(p, bytes, 0, n);
}
OP vi vi_lanes_before(int64_t n) {
    vi numbers;
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers < vi_set(n < LANES ? n : LANES);
}

#define FOUR_LANES(first, n) (first) ^ n, (first + 1) ^ n, (first + 2) ^ n, (first + 3) ^ n
#if LANES == 16
#define ALL_LANES(n) FOUR_LANES(0, n), FOUR_LANES(4, n), FOUR_LANES(8, n), FOUR_LANES(12, n)
#elif LANES == 8
#define ALL_LANES(n) FOUR_LANES(0, n), FOUR_LANES(4, n)
#else
#define ALL_LANES(n) FOUR_LANES(0, n)
#endif
#define FOLD_STEP(v, combine, n) \
    if (n < LANES) v = combine(v, __builtin_shufflevector(v, v, ALL_LANES(n % LANES)));
#define FOLD(v, combine) \
    FOLD_STEP(v, combine, 8) FOLD_STEP(v, combine, 4) \
    FOLD_STEP(v, combine, 2) FOLD_STEP(v, combine, 1)

OP vf vf_total(vf v) { FOLD(v, vf_add) return v; }
OP vf vf_peak(vf v) { FOLD(v, vf_maximum) return v; }
