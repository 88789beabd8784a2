/* Splits bytes into a part that vi_dot_small_quad takes with any weights, and the rest. */
#pragma once
#include "wrapping.h"

OP vb vb_add(vb a, vb b) { return a + b; }
OP vb vb_sub(vb a, vb b) { return a - b; }
OP vb vb_cap_pairs(vb v) { return vb_min(v, ~(vb)((vw)v << 8)); }
OP vi vi_equal(vi a, vi b) { return a == b; }
OP vi vi_sub_words(vi v, int amount) { return (vi)((vw)v - (uint16_t)amount); }

OP vi vi_pair_of_quad(vi quads, int half) {
    typedef int16_t words __attribute__((vector_size(VECTOR_BYTES)));
    vb order;
    for (int i = 0; i < VECTOR_BYTES; i++) order[i] = i / 4 * 4 + 2 * half + i / 2 % 2;
#if VECTOR_BYTES == 64
    vb doubled = (vb)_mm512_shuffle_epi8((__m512i)quads, (__m512i)(order & 15));
#elif defined(ARMCORE_AVX2)
    vb doubled = (vb)_mm256_shuffle_epi8((__m256i)quads, (__m256i)(order & 15));
#else
    vb doubled = vb_lookup(&quads, order);
#endif
    return (vi)((words)doubled >> 8);
}
