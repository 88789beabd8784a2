/* Any little-endian CPU, through the compiler's generic 128-bit vectors. */
#include <math.h>

#define REGISTERS 16
#define DEPTH_PER_LOAD 1
#define HAS_MASKS 0
#define HAS_QUAD_DOT 0
#define QUAD_INPUT_IS_SIGNED 0
#define PAIRS_ARE_INTERLEAVED 1

typedef int8_t vs __attribute__((vector_size(16)));
typedef int16_t vh __attribute__((vector_size(16)));
typedef uint16_t four_halves __attribute__((vector_size(8)));
#define EACH_LANE(value) {value(0), value(1), value(2), value(3)}

OP vf in_register(vf v) { return v; }
OP vf vf_load_n(const void *p, ptrdiff_t n) { return (vf)load_16_part(p, 4 * n); }
OP vb vb_load_n(const void *p, ptrdiff_t n) { return (vb)load_16_part(p, n); }

OUT_OF_LINE vf vf_load_half(const void *p) {
    four_halves halves;
    memcpy(&halves, p, 8);
    vi bits = __builtin_convertvector(halves, vi), magnitude = bits & 0x7FFF;
    vi normal = (magnitude << 13) + (112 << 23), subnormal = (vi)(vf_from_int(magnitude) * 0x1p-24f);
    vi value = vi_select(magnitude < 0x400, subnormal, normal) | ((magnitude >= 0x7C00) & 0x7F800000);
    return (vf)(value | (vi)((vu)(bits & 0x8000) << 16));
}
OUT_OF_LINE void vf_store_half(void *p, vf v) {
    vi magnitude = (vi)v & 0x7FFFFFFF;
    vi normal = vi_add(magnitude, 0xFFF - (112 << 23) + ((magnitude >> 13) & 1)) >> 13;
    /* Adding one half leaves a subnormal's rounded digits at the bottom of the mantissa. */
    vi subnormal = (vi)((vf)magnitude + 0.5f) & 0x7FF;
    vi value = vi_select(magnitude < 0x38800000, subnormal, normal);
    value = vi_select(magnitude >= 0x47800000, 0x7C00 | ((magnitude > 0x7F800000) & 0x200), value);
    four_halves halves = __builtin_convertvector(value | (((vi)v >> 16) & 0x8000), four_halves);
    memcpy(p, &halves, 8);
}

OP vf vf_fma(vf acc, vf a, vf b) { return acc + a * b; }
OP vf vf_max(vf bound, vf v) { return (vf)vi_select(bound > v, (vi)bound, (vi)v); }
OP vf vf_min(vf bound, vf v) { return (vf)vi_select(bound < v, (vi)bound, (vi)v); }
#define ROOT(l) sqrtf(v[l])
OP vf vf_sqrt(vf v) { return (vf)EACH_LANE(ROOT); }
/* Below 2^23, adding that much with the value's sign rounds the fraction off. */
OP vi vi_round(vf v) {
    vi magnitude = (vi)v & 0x7FFFFFFF;
    vf shifter = (vf)((((vi)v & INT32_MIN) | 0x4B000000) & (magnitude < 0x4B000000));
    vf in_range = (vf)vi_select(magnitude < 0x4F000000, (vi)(v + shifter - shifter), (vi)vf_set(-0x1p31f));
    return __builtin_convertvector(in_range, vi);
}
OP vi vi_max(vi a, vi b) { return vi_select(a > b, a, b); }
OP vi vi_min(vi a, vi b) { return vi_select(a < b, a, b); }
OP vb vb_max(vb a, vb b) { return (vb)vi_select((vi)(a > b), (vi)a, (vi)b); }
OP vb vb_min(vb a, vb b) { return (vb)vi_select((vi)(a < b), (vi)a, (vi)b); }
#define UNSIGNED(l) ((const uint8_t *)p)[l]
#define SIGNED(l) ((const int8_t *)p)[l]
OP vi vi_load_u8(const void *p) { return (vi)EACH_LANE(UNSIGNED); }
OP vi vi_load_s8(const void *p) { return (vi)EACH_LANE(SIGNED); }

OP vi vi_add_if_negative(vi v, vi amount, vi test) { return vi_add(v, amount & (test >> 31)); }
#define HIGH(l) (int32_t)((int64_t)a[l] * b[l] >> 32)
#define Q31(l) (int32_t)(((int64_t)a[l] * b[l] + (1 << 30)) >> 31)
OUT_OF_LINE vi vi_mul_high(vi a, vi b) { return (vi)EACH_LANE(HIGH); }
OUT_OF_LINE vi vi_mul_q31(vi a, vi b) { return (vi)EACH_LANE(Q31); }

OP vi vi_dot_pair(vi acc, vi a, vi w) {
#ifdef __SSE2__
    return vi_add(acc, (vi)__builtin_ia32_pmaddwd128((vh)a, (vh)w));
#else
    vi first = ((vi)((vu)a << 16) >> 16) * ((vi)((vu)w << 16) >> 16);
    return vi_add(acc, first + (a >> 16) * (w >> 16));
#endif
}
OP vi vi_dot_pair_broadcast(vi acc, vi a, vi w) { return vi_dot_pair(acc, a, w); }

OUT_OF_LINE vb vb_narrow(vi a, vi b, vi c, vi d) {
    int32_t words[16];
    vb bytes;
    vi_store(words, a), vi_store(words + 4, b), vi_store(words + 8, c), vi_store(words + 12, d);
    for (int i = 0; i < 16; i++) bytes[i] = words[i] < -128 ? -128 : words[i] > 127 ? 127 : words[i];
    return bytes;
}
OP vb vb_clamp_signed(vb v, vb low, vb high) {
    v = (vb)vi_select((vi)((vs)v < (vs)low), (vi)low, (vi)v);
    return (vb)vi_select((vi)((vs)v > (vs)high), (vi)high, (vi)v);
}
OP void vb_store_quarter(void *p, vb v, int quarter) { memcpy(p, (char *)&v + 4 * quarter, 4); }
OP vi4 vi_interleave_pairs(vb a, vb b) {
    vi4 pairs;
    for (int i = 0; i < 4; i++)
        pairs.v[i] = vi_load_u8((char *)&a + 4 * i) | vi_load_u8((char *)&b + 4 * i) << 16;
    return pairs;
}
OP vi4 vi_interleave_quads(vb a, vb b, vb c, vb d) { __builtin_trap(); }
OP vi vi_widen(vb v, int half) {
    typedef uint8_t eight_bytes __attribute__((vector_size(8)));
    eight_bytes bytes;
    memcpy(&bytes, (char *)&v + 8 * half, 8);
    return (vi)__builtin_convertvector(bytes, vh);
}
OUT_OF_LINE vb vb_lookup(const void *table, vb indices) {
    for (int i = 0; i < 16; i++) indices[i] = ((const uint8_t *)table)[indices[i]];
    return indices;
}
OP void look_up(void *to, const void *from, const uint8_t *table) {
    for (int i = 0; i < 16; i++) ((uint8_t *)to)[i] = table[((const uint8_t *)from)[i]];
}
OP int vi_lane_bits(vi mask) { return vi_sum(mask & (vi){1, 2, 4, 8}); }
OP vf vf_maximum(vf a, vf b) { return (vf)((vi)vf_max(b, a) | vf_is_nan(b)); }
#undef EACH_LANE
#undef ROOT
#undef UNSIGNED
#undef SIGNED
#undef HIGH
#undef Q31
