/* A dot product of quads for weights from -64 to 64, on targets that have none for any weights. */
#pragma once
#include "simd.h"

#ifdef ARMCORE_AVX2
#define HAS_SMALL_QUAD_DOT 1
/* Adjacent products are added in int16, which 2 * 255 * 64 fits. The ones stay in memory, since a
 * tile has no register to spare. As assembly, for the same reason as vi_dot_pair. */
OP vi vi_dot_small_quad(vi acc, vi a, vi w) {
    static const vi ones = {65537, 65537, 65537, 65537, 65537, 65537, 65537, 65537};
    vi product;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(acc), "=&x"(product) : "x"(a), "x"(w), "m"(ones));
    return acc;
}
#elif defined(ARMCORE_AVX512BW)
#define HAS_SMALL_QUAD_DOT 1
OP vi vi_dot_small_quad(vi acc, vi a, vi w) {
    vi product;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(acc), "=&v"(product) : "v"(a), "v"(w), "v"(vi_set(65537)));
    return acc;
}
#else
#define HAS_SMALL_QUAD_DOT 0
#define vi_dot_small_quad vi_dot_quad
#endif
