/* AMX's instructions, and their twin. Every tile is 16 rows of 64 bytes, and is named by a literal.
 * amx.pyx says what each operation means. */
#pragma once
#include "simd.h"

#ifndef ENGINE_TWIN

OP void tiles_configure(void) {
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes __attribute__((aligned(64))) = {
        1, 0, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}
OP void tiles_release(void) { __asm__ volatile("tilerelease"); }

/* As assembly, since GCC's intrinsics do not tell it that they touch memory. */
#define TILE_MOVE(text, tile, p, pitch) \
    __asm__ volatile(text : : "i"(tile), "r"(p), "r"((ptrdiff_t)(pitch)) : "memory")
#define TILE_DOT(name, sums, a, b) \
    __asm__ volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(a), "i"(b))
#define tile_zero(tile) __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile))
#define tile_load(tile, p, pitch) TILE_MOVE("tileloadd (%1,%2,1), %%tmm%c0", tile, p, pitch)
#define tile_read(streams, tile, p, pitch)                                      \
    do {                                                                        \
        if (streams) TILE_MOVE("tileloaddt1 (%1,%2,1), %%tmm%c0", tile, p, pitch); \
        else tile_load(tile, p, pitch);                                         \
    } while (0)
#define tile_store(tile, p, pitch) TILE_MOVE("tilestored %%tmm%c0, (%1,%2,1)", tile, p, pitch)
#define tile_dot_quads(is_signed, sums, a, b) \
    do {                                                \
        if (is_signed) TILE_DOT("tdpbssd", sums, a, b); \
        else TILE_DOT("tdpbusd", sums, a, b);           \
    } while (0)
#define tile_dot_bfloats(sums, a, b) TILE_DOT("tdpbf16ps", sums, a, b)

OP vi bfloats_in_turn(vf a, vf b) { return (vi)_mm512_cvtne2ps_pbh(b, a); }
OP vi bfloats_paired(vf a, vf b) {
    vi lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi order = lane | (lane + 16) << 16;
    return (vi)_mm512_permutexvar_epi16((__m512i)order, (__m512i)bfloats_in_turn(a, b));
}
OP vf infinity_as_one(vf v) { return _mm512_fixupimm_ps(v, v, _mm512_set1_epi32(0x00A90000), 0); }
OP void store_half_line(void *p, const vb *line, int half, ptrdiff_t n) {
    __m512i v = (__m512i)*line;
    _mm256_mask_storeu_epi8(p, (__mmask32)((1ull << n) - 1),
                            half ? _mm512_extracti64x4_epi64(v, 1) : _mm512_castsi512_si256(v));
}

#else

typedef uint32_t tile_row __attribute__((vector_size(64), aligned(4)));
typedef int32_t signed_row __attribute__((vector_size(64), aligned(4)));
typedef float float_row __attribute__((vector_size(64), aligned(4)));
static __thread struct { int is_configured; tile_row rows[8][16]; } twin;

/* Like the instructions, it is fatal without a configuration. */
OP tile_row *tile_rows(int tile) {
    if (!twin.is_configured) __builtin_trap();
    return twin.rows[tile];
}
OP void tiles_configure(void) { twin.is_configured = 1; }
OP void tiles_release(void) { twin.is_configured = 0; }
OUT_OF_LINE void tile_zero(int tile) { memset(tile_rows(tile), 0, 16 * 64); }
OUT_OF_LINE void tile_load(int tile, const char *p, ptrdiff_t pitch) {
    for (int row = 0; row < 16; row++) memcpy(tile_rows(tile) + row, p + row * pitch, 64);
}
OP void tile_read(int streams, int tile, const char *p, ptrdiff_t pitch) { tile_load(tile, p, pitch); }
OUT_OF_LINE void tile_store(int tile, char *p, ptrdiff_t pitch) {
    for (int row = 0; row < 16; row++) memcpy(p + row * pitch, tile_rows(tile) + row, 64);
}
OUT_OF_LINE void tile_dot_quads(int is_signed, int sums, int a, int b) {
    tile_row *total = tile_rows(sums), *right = tile_rows(b);
    const uint8_t *left = (const uint8_t *)tile_rows(a);
    for (int k = 0; k < 64; k++) {
        tile_row weights = (tile_row)((signed_row)(right[k / 4] << (24 - k % 4 * 8)) >> 24);
        for (int row = 0; row < 16; row++) {
            uint8_t code = left[64 * row + k];
            total[row] += weights * (uint32_t)(is_signed || QUAD_INPUT_IS_SIGNED ? (int8_t)code : code);
        }
    }
}
OUT_OF_LINE void tile_dot_bfloats(int sums, int a, int b) {
    float_row *total = (float_row *)tile_rows(sums);
    tile_row *left = tile_rows(a), *right = tile_rows(b);
    for (int k = 0; k < 32; k++) {
        int shift = k % 2 * 16;
        float_row weights = (float_row)(right[k / 2] >> shift << 16);
        for (int row = 0; row < 16; row++) {
            union { uint32_t bits; float real; } x = {left[row][k / 2] >> shift << 16};
            if (!(x.bits & 0x7F800000)) x.bits = 0;
            total[row] += weights * x.real;
        }
    }
}

OUT_OF_LINE vu bfloat_bits(vf v) {
    vu bits = (vu)v;
    vi rounded = (vi)(bits + 0x7FFF + (bits >> 16 & 1));
    rounded = vi_select((vi)((bits & 0x7F800000) == 0), (vi)(bits & 0x80000000), rounded);
    return (vu)vi_select(vf_is_nan(v), (vi)(bits | 0x400000), rounded) >> 16;
}
OUT_OF_LINE vi bfloats_in_turn(vf a, vf b) {
    uint16_t halves[2 * LANES];
    vu first = bfloat_bits(a), second = bfloat_bits(b);
    for (int i = 0; i < LANES; i++) halves[i] = first[i], halves[LANES + i] = second[i];
    return vi_load(halves);
}
OP vi bfloats_paired(vf a, vf b) { return (vi)(bfloat_bits(a) | bfloat_bits(b) << 16); }
OP vf infinity_as_one(vf v) {
    return vf_select(((vi)v & 0x7FFFFFFF) == 0x7F800000, (vf)((vi)v & ~0x40000000), v);
}
OP void store_half_line(void *p, const vb *line, int half, ptrdiff_t n) {
    memcpy(p, (const char *)line + 32 * half, n);
}

#endif

#define tile_dot(of_quads, is_signed, sums, a, b) \
    do { if (of_quads) tile_dot_quads(is_signed, sums, a, b); else tile_dot_bfloats(sums, a, b); } while (0)
