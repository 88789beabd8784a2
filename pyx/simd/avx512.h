/* AVX-512 F, BW, DQ and VL, with or without VNNI. */
#include <immintrin.h>

#define REGISTERS 32
#define DEPTH_PER_LOAD 1
#define HAS_MASKS 1
#define HAS_LOW_HALF 1
#ifdef __AVX512VNNI__
#define HAS_QUAD_DOT 1
#else
#define HAS_QUAD_DOT 0
#endif
#define QUAD_INPUT_IS_SIGNED 0
#define PAIRS_ARE_INTERLEAVED 1

#define I(v) ((__m512i)(v))
OP __mmask16 lanes_mask(ptrdiff_t n) { return (__mmask16)((1u << n) - 1); }
OP __mmask64 bytes_mask(ptrdiff_t n) { return n >= 64 ? ~0ull : (1ull << n) - 1; }
OP vf in_register(vf v) { __asm__("" : "+v"(v)); return v; }

OP vf vf_load_n(const void *p, ptrdiff_t n) { return _mm512_maskz_loadu_ps(lanes_mask(n), p); }
OP void vf_store_n(void *p, vf v, ptrdiff_t n) { _mm512_mask_storeu_ps(p, lanes_mask(n), v); }
OP vb vb_load_n(const void *p, ptrdiff_t n) { return (vb)_mm512_maskz_loadu_epi8(bytes_mask(n), p); }
OP void vb_store_n(void *p, vb v, ptrdiff_t n) { _mm512_mask_storeu_epi8(p, bytes_mask(n), I(v)); }
OP vf vf_load_half(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
OP void vf_store_half(void *p, vf v) { _mm256_storeu_si256(p, _mm512_cvtps_ph(v, 0)); }
OP vf vf_load_half_n(const void *p, ptrdiff_t n) {
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(lanes_mask(n), p));
}
OP void vf_store_half_n(void *p, vf v, ptrdiff_t n) {
    _mm256_mask_storeu_epi16(p, lanes_mask(n), _mm512_cvtps_ph(v, 0));
}

OP vf vf_fma(vf acc, vf a, vf b) { return _mm512_fmadd_ps(a, b, acc); }
OP vf vf_max(vf bound, vf v) { return _mm512_max_ps(bound, v); }
OP vf vf_min(vf bound, vf v) { return _mm512_min_ps(bound, v); }
OP vf vf_sqrt(vf v) { return _mm512_sqrt_ps(v); }
OP vi vi_round(vf v) { return (vi)_mm512_cvtps_epi32(v); }
OP vi vi_max(vi a, vi b) { return (vi)_mm512_max_epi32(I(a), I(b)); }
OP vi vi_min(vi a, vi b) { return (vi)_mm512_min_epi32(I(a), I(b)); }
OP vb vb_max(vb a, vb b) { return (vb)_mm512_max_epu8(I(a), I(b)); }
OP vb vb_min(vb a, vb b) { return (vb)_mm512_min_epu8(I(a), I(b)); }
OP vi vi_load_u8(const void *p) { return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
OP vi vi_load_s8(const void *p) { return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }

OP vi vi_add_if_negative(vi v, vi amount, vi test) {
    return (vi)_mm512_mask_add_epi32(I(v), _mm512_movepi32_mask(I(test)), I(v), I(amount));
}
OP __m512i odd_lanes(vi v) { return _mm512_shuffle_epi32(I(v), _MM_PERM_DDBB); }
OP vi vi_mul_high(vi a, vi b) {
    const vi high_halves = {1, 17, 3, 19, 5, 21, 7, 23, 9, 25, 11, 27, 13, 29, 15, 31};
    return (vi)_mm512_permutex2var_epi32(_mm512_mul_epi32(I(a), I(b)), I(high_halves),
                                         _mm512_mul_epi32(odd_lanes(a), odd_lanes(b)));
}
OP vi vi_mul_q31(vi a, vi b) {
    __m512i half = _mm512_set1_epi64(1 << 30);
    __m512i even = _mm512_add_epi64(_mm512_mul_epi32(I(a), I(b)), half);
    __m512i odd = _mm512_add_epi64(_mm512_mul_epi32(odd_lanes(a), odd_lanes(b)), half);
    return (vi)_mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31), _mm512_add_epi64(odd, odd));
}

#if HAS_QUAD_DOT
/* As assembly, since GCC 12 copies the accumulator around each of these intrinsics. */
OP vi vi_dot_quad(vi acc, vi a, vi w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(acc) : "v"(a), "v"(w));
    return acc;
}
OP vi vi_dot_pair(vi acc, vi a, vi w) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(acc) : "v"(a), "v"(w));
    return acc;
}
#else
/* As assembly, or the compiler reassociates the sums and runs out of registers. */
OP vi vi_dot_pair(vi acc, vi a, vi w) {
    vi product;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(acc), "=&v"(product) : "v"(a), "v"(w));
    return acc;
}
#endif
OP vi vi_dot_pair_broadcast(vi acc, vi a, vi w) { return vi_dot_pair(acc, a, w); }

/* Cores that split 512 bits in two run these twice as fast; on the others they cost the same. */
#define ON_LOW_HALF(instruction) \
    __asm__(instruction " %t2, %t1, %t0" : "+v"(acc) : "v"(a), "v"(w)); \
    return acc
OP vf vf_fma_low(vf acc, vf a, vf w) { ON_LOW_HALF("vfmadd231ps"); }
#if HAS_QUAD_DOT
OP vi vi_dot_quad_low(vi acc, vi a, vi w) { ON_LOW_HALF("vpdpbusd"); }
#else
#define vi_dot_quad_low vi_dot_quad
#endif
OP vf vf_load_low(const void *p, ptrdiff_t n) {
    return _mm512_castps256_ps512(_mm256_maskz_loadu_ps((__mmask8)lanes_mask(n), p));
}
OP vf vf_broadcast_low(const void *p) { return _mm512_castps256_ps512(_mm256_broadcast_ss(p)); }
OP void vf_store_low(void *p, vf v, ptrdiff_t n) {
    _mm256_mask_storeu_ps(p, (__mmask8)lanes_mask(n), _mm512_castps512_ps256(v));
}
#undef ON_LOW_HALF

/* Packing and unpacking work within 128 bits; this permutation restores the lanes' order. */
OP __m512i transpose_words(__m512i v) {
    const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32(I(order), v);
}
OP vb vb_narrow(vi a, vi b, vi c, vi d) {
    return (vb)transpose_words(
        _mm512_packs_epi16(_mm512_packs_epi32(I(a), I(b)), _mm512_packs_epi32(I(c), I(d))));
}
OP vb vb_clamp_signed(vb v, vb low, vb high) {
    return (vb)_mm512_min_epi8(_mm512_max_epi8(I(v), I(low)), I(high));
}
OP __m128i quarter_of(vb v, int quarter) {
    return quarter == 0 ? _mm512_castsi512_si128(I(v))
         : quarter == 1 ? _mm512_extracti32x4_epi32(I(v), 1)
         : quarter == 2 ? _mm512_extracti32x4_epi32(I(v), 2) : _mm512_extracti32x4_epi32(I(v), 3);
}
OP void vb_store_quarter(void *p, vb v, int quarter) { _mm_storeu_si128(p, quarter_of(v, quarter)); }
OP void vb_store_quarter_n(void *p, vb v, int quarter, ptrdiff_t n) {
    _mm_mask_storeu_epi8(p, lanes_mask(n), quarter_of(v, quarter));
}
OP vi4 vi_interleave_quads(vb a, vb b, vb c, vb d) {
    __m512i w = transpose_words(I(a)), x = transpose_words(I(b));
    __m512i y = transpose_words(I(c)), z = transpose_words(I(d));
    __m512i low_wx = _mm512_unpacklo_epi8(w, x), high_wx = _mm512_unpackhi_epi8(w, x);
    __m512i low_yz = _mm512_unpacklo_epi8(y, z), high_yz = _mm512_unpackhi_epi8(y, z);
    return (vi4){{(vi)_mm512_unpacklo_epi16(low_wx, low_yz), (vi)_mm512_unpackhi_epi16(low_wx, low_yz),
                  (vi)_mm512_unpacklo_epi16(high_wx, high_yz),
                  (vi)_mm512_unpackhi_epi16(high_wx, high_yz)}};
}
OP vi4 vi_interleave_pairs(vb a, vb b) { return vi_interleave_quads(a, (vb){0}, b, (vb){0}); }
OP vi vi_widen(vb v, int half) {
    return (vi)_mm512_cvtepu8_epi16(half ? _mm512_extracti64x4_epi64(I(v), 1)
                                         : _mm512_castsi512_si256(I(v)));
}
OP vb vb_lookup(const void *table, vb indices) {
    return (vb)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), I(indices));
}
/* For the byte at the bottom of each word, the pair of entries that its own is one of. */
OP __m512i look_up_pairs(__m512i words, const uint8_t *table) {
    __m512i pair = _mm512_srli_epi16(words, 1);
    return _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(words, _mm512_set1_epi16(128)),
        _mm512_permutex2var_epi16(I(vb_load(table)), pair, I(vb_load(table + 64))),
        _mm512_permutex2var_epi16(I(vb_load(table + 128)), pair, I(vb_load(table + 192))));
}
OP void look_up(void *to, const void *from, const uint8_t *table) {
    const __mmask64 odd_bytes = 0xAAAAAAAAAAAAAAAA;
    __m512i x = I(vb_load(from));
    __m512i even = look_up_pairs(x, table), odd = look_up_pairs(_mm512_srli_epi16(x, 8), table);
    vb_store(to, (vb)_mm512_mask_blend_epi8(
        _mm512_test_epi8_mask(x, _mm512_set1_epi8(1)),
        _mm512_mask_blend_epi8(odd_bytes, even, _mm512_slli_epi16(odd, 8)),
        _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16(even, 8), odd)));
}
OP vi vi_load_u8_n(const void *p, ptrdiff_t n) {
    return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(lanes_mask(n), p));
}
OP vb vb_from_u8_lanes(vi v) { return (vb)_mm512_castsi128_si512(_mm512_cvtepi32_epi8(I(v))); }
OP int vi_lane_bits(vi mask) { return _mm512_movepi32_mask(I(mask)); }
OP vf vf_maximum(vf a, vf b) {
    return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
}
#undef I
