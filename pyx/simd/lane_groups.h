/* Moves between neighbouring lanes. lane_groups.pxd says what each means. */
#pragma once
#include "simd.h"

#define FOUR_APART(first) first, first + 2, first + 4, first + 6
#if LANES == 16
#define EVERY_OTHER(n) FOUR_APART(n), FOUR_APART(n + 8), FOUR_APART(n + 16), FOUR_APART(n + 24)
#elif LANES == 8
#define EVERY_OTHER(n) FOUR_APART(n), FOUR_APART(n + 8)
#else
#define EVERY_OTHER(n) FOUR_APART(n)
#endif

OP vf vf_evens(vf a, vf b) { return __builtin_shufflevector(a, b, EVERY_OTHER(0)); }
OP vf vf_odds(vf a, vf b) { return __builtin_shufflevector(a, b, EVERY_OTHER(1)); }

OP vf vf_repeat(const void *p, int count) {
    if (count == 1) return vf_broadcast(p);
    double pair;
    memcpy(&pair, p, sizeof pair);
#if LANES == 16
    return count == 2 ? (vf)_mm512_set1_pd(pair) : (vf)_mm512_broadcast_f32x4(_mm_loadu_ps(p));
#elif LANES == 8
    return count == 2 ? (vf)_mm256_set1_pd(pair) : (vf)_mm256_broadcast_ps(p);
#else
    typedef double two_pairs __attribute__((vector_size(16)));
    return count == 2 ? (vf)(two_pairs){pair, pair} : vf_load(p);
#endif
}

#undef EVERY_OTHER
#undef FOUR_APART
