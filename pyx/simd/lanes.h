/* What the element-wise, pooling and reducing kernels need beyond simd.h. See lanes.pxd. */
#pragma once
#include "blocks.h"
#include "simd.h"

#if defined(ARMCORE_NEON) || defined(ARMCORE_NEON_DOT)
#define LANES_ON_NEON
#endif

OP vf load_floats(const void *p, uint64_t n) { return n >= LANES ? vf_load(p) : vf_load_n(p, n); }
OP vi load_ints(const void *p, uint64_t n) { return (vi)load_floats(p, n); }
OP void store_floats(void *p, vf v, uint64_t n) {
    if (n >= LANES) vf_store(p, v);
    else if (n) vf_store_n(p, v, n);
}

OP vi load_bytes(const void *p, uint64_t n) {
    if (n >= LANES) return vi_load_u8(p);
#if defined(ARMCORE_AVX512)
    return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((1u << n) - 1, p));
#else
    uint64_t word = load_word_part(p, n);
    return vi_load_u8(&word);
#endif
}

OP void store_bytes(void *p, vi v, uint64_t n) {
#if defined(ARMCORE_AVX512)
    vb bytes = (vb)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)v));
#else
    vb bytes = vb_narrow(v - 128, v - 128, v - 128, v - 128) ^ 128;
#endif
    if (n >= LANES) vb_store_quarter(p, bytes, 0);
    else vb_store_quarter_n(p, bytes, 0, n);
}

OP vi truncated(vf v) { return __builtin_convertvector(v, vi); }
OP vi shift_left(vi v, int n) { return (vi)((vu)v << n); }
OP vi lanes_before(int64_t n) {
    vi numbers;
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers < vi_set(n < LANES ? n : LANES);
}
OP vi floats_less(vf a, vf b) { return a < b; }
OP vi floats_equal(vf a, vf b) { return a == b; }
OP vi is_nan(vf v) { return v != v; }
OP vi ints_less(vi a, vi b) { return a < b; }
OP vf floats_where(vi mask, vf yes, vf no) { return (vf)vi_select(mask, (vi)yes, (vi)no); }

OP int lane_bits(vi mask) {
#if defined(ARMCORE_AVX512)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(ARMCORE_AVX2)
    return _mm256_movemask_ps((__m256)mask);
#else
    return vi_sum(mask & (vi){1, 2, 4, 8});
#endif
}

OP vf floats_max(vf a, vf b) {
#if defined(ARMCORE_AVX512)
    return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
#elif defined(LANES_ON_NEON)
    return vmaxq_f32(a, b);
#else
    return (vf)((vi)vf_max(b, a) | is_nan(b));
#endif
}
OP vf floats_min(vf a, vf b) { return -floats_max(-a, -b); }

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

OP vf floats_total(vf v) { FOLD(v, vf_add) return v; }
OP vf floats_peak(vf v) { FOLD(v, floats_max) return v; }

OP void look_up(void *out, const void *p, const uint8_t *table) {
#if defined(ARMCORE_AVX512)
    __m512i low = (__m512i)(vb_load(p) & 15), high = (__m512i)(vb_load(p) >> 4), result = low;
    for (int i = 0; i < 16; i++) {
        __m512i part = _mm512_broadcast_i32x4((__m128i)block_load(table + 16 * i));
        __mmask64 inside = _mm512_cmpeq_epi8_mask(high, _mm512_set1_epi8(i));
        result = _mm512_mask_shuffle_epi8(result, inside, part, low);
    }
    vb_store(out, (vb)result);
#elif defined(ARMCORE_AVX2)
    vb x = vb_load(p), result = {0};
    /* Indices outside each sixteenth of the table saturate into the top bit, which selects zero. */
    for (int i = 0; i < 16; i++, x -= 16) {
        vb indices = (vb)_mm256_adds_epu8((__m256i)x, _mm256_set1_epi8(0x70));
        result |= vb_lookup(table + 16 * i, indices);
    }
    vb_store(out, result);
#elif defined(LANES_ON_NEON)
    uint8x16_t x = vld1q_u8(p), result = x;
    for (int i = 0; i < 4; i++, x -= 64)
        result = vqtbx4q_u8(result, vld1q_u8_x4(table + 64 * i), x);
    vst1q_u8(out, result);
#else
    for (int i = 0; i < VECTOR_BYTES; i++) ((uint8_t *)out)[i] = table[((const uint8_t *)p)[i]];
#endif
}

/* Saturates to int8, clamps, and flips the bits of `flip`. */
OP void store_narrowed(void *p, const vi *four, int8_t low, int8_t high, uint8_t flip) {
    vb bytes = vb_narrow(four[0], four[1], four[2], four[3]);
    vb_store(p, vb_clamp_signed(bytes, vb_set(low), vb_set(high)) ^ flip);
}
