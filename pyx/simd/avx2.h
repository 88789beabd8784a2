/* AVX2 with FMA and F16C. */
#include <immintrin.h>

#define REGISTERS 16
#define DEPTH_PER_LOAD 1
#define HAS_MASKS 0
#define HAS_QUAD_DOT 0
#define QUAD_INPUT_IS_SIGNED 0
#define PAIRS_ARE_INTERLEAVED 1

#define I(v) ((__m256i)(v))
OP vf in_register(vf v) { __asm__ volatile("" : "+x"(v)); return v; }

/* Masked loads are quick everywhere; masked stores are microcoded on AMD. */
OP vf vf_load_n(const void *p, ptrdiff_t n) {
    return _mm256_maskload_ps(p, I(((vi){0, 1, 2, 3, 4, 5, 6, 7} < vi_set((int32_t)n))));
}
OP vb vb_load_n(const void *p, ptrdiff_t n) {
    if (n <= 16) return (vb)_mm256_set_m128i(_mm_setzero_si128(), (__m128i)load_16_part(p, n));
    return (vb)_mm256_set_m128i((__m128i)load_16_part((const char *)p + 16, n - 16),
                                _mm_loadu_si128(p));
}
OP vf vf_load_half(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
OP void vf_store_half(void *p, vf v) { _mm_storeu_si128(p, _mm256_cvtps_ph(v, 0)); }

/* In program order, since GCC would sink the sums below the loads and run out of registers. */
OP vf vf_fma_in_order(vf acc, vf a, vf b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(acc) : "x"(a), "x"(b));
    return acc;
}
OP vf vf_fma(vf acc, vf a, vf b) { return _mm256_fmadd_ps(a, b, acc); }
OP vf vf_max(vf bound, vf v) { return _mm256_max_ps(bound, v); }
OP vf vf_min(vf bound, vf v) { return _mm256_min_ps(bound, v); }
OP vf vf_sqrt(vf v) { return _mm256_sqrt_ps(v); }
OP vi vi_round(vf v) { return (vi)_mm256_cvtps_epi32(v); }
OP vi vi_max(vi a, vi b) { return (vi)_mm256_max_epi32(I(a), I(b)); }
OP vi vi_min(vi a, vi b) { return (vi)_mm256_min_epi32(I(a), I(b)); }
OP vb vb_max(vb a, vb b) { return (vb)_mm256_max_epu8(I(a), I(b)); }
OP vb vb_min(vb a, vb b) { return (vb)_mm256_min_epu8(I(a), I(b)); }
OP vi vi_load_u8(const void *p) { return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p)); }
OP vi vi_load_s8(const void *p) { return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }

OP vi vi_add_if_negative(vi v, vi amount, vi test) { return vi_add(v, amount & (test >> 31)); }
OP __m256i odd_lanes(vi v) { return _mm256_shuffle_epi32(I(v), 0xF5); }
OP vi vi_mul_high(vi a, vi b) {
    return (vi)_mm256_blend_epi32(odd_lanes((vi)_mm256_mul_epi32(I(a), I(b))),
                                  _mm256_mul_epi32(odd_lanes(a), odd_lanes(b)), 0xAA);
}
OP vi vi_mul_q31(vi a, vi b) {
    __m256i half = _mm256_set1_epi64x(1 << 30);
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(I(a), I(b)), half);
    __m256i odd = _mm256_add_epi64(_mm256_mul_epi32(odd_lanes(a), odd_lanes(b)), half);
    return (vi)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
}

/* As assembly, or the compiler reassociates the sums and runs out of registers. */
OP vi vi_dot_pair(vi acc, vi a, vi w) {
    vi product;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(acc), "=&x"(product) : "x"(a), "x"(w));
    return acc;
}
OP vi vi_dot_pair_broadcast(vi acc, vi a, vi w) { return vi_dot_pair(acc, a, w); }

OP vb vb_narrow(vi a, vi b, vi c, vi d) {
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(I(a), I(b)), _mm256_packs_epi32(I(c), I(d)));
    return (vb)_mm256_permutevar8x32_epi32(bytes, I(((vi){0, 4, 1, 5, 2, 6, 3, 7})));
}
OP vb vb_clamp_signed(vb v, vb low, vb high) {
    return (vb)_mm256_min_epi8(_mm256_max_epi8(I(v), I(low)), I(high));
}
OP __m128i half_of(vb v, int half) {
    return half ? _mm256_extracti128_si256(I(v), 1) : _mm256_castsi256_si128(I(v));
}
OP void vb_store_half(void *p, vb v, int half) { _mm_storeu_si128(p, half_of(v, half)); }
OP void vb_store_quarter(void *p, vb v, int quarter) {
    if (quarter % 2) _mm_storeh_pi(p, (__m128)half_of(v, quarter / 2));
    else _mm_storel_epi64(p, half_of(v, quarter / 2));
}
/* Unpacking works within 128 bits; permuting first leaves the lanes in order. */
OP vi4 vi_interleave_pairs(vb a, vb b) {
    __m256i order = I(((vi){0, 2, 4, 6, 1, 3, 5, 7})), zero = _mm256_setzero_si256();
    __m256i x = _mm256_permutevar8x32_epi32(I(a), order), y = _mm256_permutevar8x32_epi32(I(b), order);
    __m256i low = _mm256_unpacklo_epi8(x, y), high = _mm256_unpackhi_epi8(x, y);
    return (vi4){{(vi)_mm256_unpacklo_epi8(low, zero), (vi)_mm256_unpackhi_epi8(low, zero),
                  (vi)_mm256_unpacklo_epi8(high, zero), (vi)_mm256_unpackhi_epi8(high, zero)}};
}
OP vi4 vi_interleave_quads(vb a, vb b, vb c, vb d) { __builtin_trap(); }
OP vi vi_widen(vb v, int half) { return (vi)_mm256_cvtepu8_epi16(half_of(v, half)); }
OP vb vb_lookup(const void *table, vb indices) {
    return (vb)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), I(indices));
}
OP void look_up(void *to, const void *from, const uint8_t *table) {
    vb x = vb_load(from), low = {0}, high = {0};
    /* Indices outside each sixteen bytes of a half saturate into the top bit, which selects zero. */
    vb within_half = x & 127;
    for (int i = 0; i < 8; i++, within_half -= 16) {
        vb indices = (vb)_mm256_adds_epu8(I(within_half), _mm256_set1_epi8(0x70));
        low |= vb_lookup(table + 16 * i, indices), high |= vb_lookup(table + 128 + 16 * i, indices);
    }
    vb_store(to, (vb)_mm256_blendv_epi8(I(low), I(high), I(x)));
}
OP int vi_lane_bits(vi mask) { return _mm256_movemask_ps((__m256)mask); }
OP vf vf_maximum(vf a, vf b) { return (vf)((vi)vf_max(b, a) | vf_is_nan(b)); }
OP vf vf_maximum_of_3(vf a, vf b, vf c) {
    return _mm256_or_ps(vf_max(c, vf_max(b, a)), _mm256_cmp_ps(b, c, _CMP_UNORD_Q));
}
#undef I
