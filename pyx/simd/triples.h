/* Three 8-bit taps in a lane, on targets whose bytes interleave and narrow within 128 bits. */
#pragma once
#include "simd.h"

#if defined(__AVX2__) && VECTOR_BYTES >= 32
#define HAS_TRIPLES 1
#if VECTOR_BYTES == 64
#define X86(name, ...) _mm512_##name(__VA_ARGS__)
typedef __m512i packed_lanes;
#else
#define X86(name, ...) _mm256_##name(__VA_ARGS__)
typedef __m256i packed_lanes;
#endif
#define I(v) ((packed_lanes)(v))

OP vi4 vi_interleave_triples(vb a, vb b, vb c) {
    packed_lanes low_ab = X86(unpacklo_epi8, I(a), I(b)), low_cb = X86(unpacklo_epi8, I(c), I(b));
    packed_lanes high_ab = X86(unpackhi_epi8, I(a), I(b)), high_cb = X86(unpackhi_epi8, I(c), I(b));
    return (vi4){{(vi)X86(unpacklo_epi16, low_ab, low_cb), (vi)X86(unpackhi_epi16, low_ab, low_cb),
                  (vi)X86(unpacklo_epi16, high_ab, high_cb),
                  (vi)X86(unpackhi_epi16, high_ab, high_cb)}};
}
OP vi vi_dot_factored(vi acc, vi a, vi quad, vi factors) {
    vi halves = (vi)X86(maddubs_epi16, I(a), I(quad));
#if HAS_QUAD_DOT
    return vi_dot_pair(acc, halves, factors);
#else
    return (vi)in_register((vf)vi_add(acc, (vi)X86(madd_epi16, I(halves), I(factors))));
#endif
}
OP vb vb_narrow_triples(const vi *v, int adds_offset, vi offsets) {
    packed_lanes low = X86(packs_epi32, I(v[0]), I(v[1])), high = X86(packs_epi32, I(v[2]), I(v[3]));
    if (adds_offset) low = X86(adds_epi16, low, I(offsets)), high = X86(adds_epi16, high, I(offsets));
    return (vb)X86(packs_epi16, low, high);
}

OP __m256i load_two_parts(const char *low, const char *high) {
    return _mm256_loadu2_m128i((const __m128i_u *)high, (const __m128i_u *)low);
}
#if VECTOR_BYTES == 64
OP vb vb_load_parts(const char **p, int step, int parts) {
    if (parts == 1) return vb_load(p[0]);
    if (parts == 2)
        return (vb)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)p[0])),
                                      _mm256_loadu_si256((const void *)p[step]), 1);
    return (vb)_mm512_inserti64x4(_mm512_castsi256_si512(load_two_parts(p[0], p[step])),
                                  load_two_parts(p[2 * step], p[3 * step]), 1);
}
OP void vb_store_part(void *p, vb v, int part, int parts) {
    if (parts == 1) vb_store(p, v);
    else if (parts == 4) vb_store_quarter(p, v, part);
    else _mm256_storeu_si256(p, part ? _mm512_extracti64x4_epi64(I(v), 1) : _mm512_castsi512_si256(I(v)));
}
#else
OP vb vb_load_parts(const char **p, int step, int parts) {
    return parts == 1 ? vb_load(p[0]) : (vb)load_two_parts(p[0], p[step]);
}
OP void vb_store_part(void *p, vb v, int part, int parts) {
    if (parts == 1) vb_store(p, v);
    else _mm_storeu_si128(p, part ? _mm256_extracti128_si256(I(v), 1) : _mm256_castsi256_si128(I(v)));
}
#endif
#undef I
#undef X86

#else
/* Never reached: they only let one kernel source compile everywhere. */
#define HAS_TRIPLES 0
OP vi4 vi_interleave_triples(vb a, vb b, vb c) { __builtin_trap(); }
OP vi vi_dot_factored(vi acc, vi a, vi quad, vi factors) { __builtin_trap(); }
OP vb vb_narrow_triples(const vi *v, int adds_offset, vi offsets) { __builtin_trap(); }
OP vb vb_load_parts(const char **p, int step, int parts) { __builtin_trap(); }
OP void vb_store_part(void *p, vb v, int part, int parts) { __builtin_trap(); }
#endif
