/* AArch64 NEON, with or without the dot product. */
#include <arm_neon.h>

#ifdef ARMCORE_NEON_DOT
#define HAS_QUAD_DOT 1
#else
#define HAS_QUAD_DOT 0
#endif
#define REGISTERS 32
#define DEPTH_PER_LOAD 4
#define HAS_MASKS 0
#define QUAD_INPUT_IS_SIGNED 1
#define PAIRS_ARE_INTERLEAVED 0

#define F(v) ((float32x4_t)(v))
#define I(v) ((int32x4_t)(v))
#define H(v) ((int16x8_t)(v))
#define U(v) ((uint8x16_t)(v))
#define S(v) ((int8x16_t)(v))
/* Intrinsics want a literal lane; after unrolling, only one arm of this is left. */
#define BY_LANE(lane, op) (lane == 0 ? op(0) : lane == 1 ? op(1) : lane == 2 ? op(2) : op(3))

OP vf in_register(vf v) { return v; }
OP vf vf_load_n(const void *p, ptrdiff_t n) { return (vf)load_16_part(p, 4 * n); }
OP vb vb_load_n(const void *p, ptrdiff_t n) { return (vb)load_16_part(p, n); }
OP vf vf_load_half(const void *p) {
    float16x4_t halves;
    memcpy(&halves, p, 8);
    return (vf)vcvt_f32_f16(halves);
}
OP void vf_store_half(void *p, vf v) {
    float16x4_t halves = vcvt_f16_f32(F(v));
    memcpy(p, &halves, 8);
}

OP vf vf_fma(vf acc, vf a, vf b) { return (vf)vfmaq_f32(F(acc), F(a), F(b)); }
OP vf vf_fma_lane(vf acc, vf w, vf a, int lane) {
#define FMA(l) vfmaq_laneq_f32(F(acc), F(w), F(a), l)
    return (vf)BY_LANE(lane, FMA);
}
OP vf vf_max(vf bound, vf v) { return (vf)vmaxq_f32(F(bound), F(v)); }
OP vf vf_min(vf bound, vf v) { return (vf)vminq_f32(F(bound), F(v)); }
OP vf vf_sqrt(vf v) { return (vf)vsqrtq_f32(F(v)); }
OP vi vi_round(vf v) { return (vi)vcvtnq_s32_f32(F(v)); }
OP vi vi_max(vi a, vi b) { return (vi)vmaxq_s32(I(a), I(b)); }
OP vi vi_min(vi a, vi b) { return (vi)vminq_s32(I(a), I(b)); }
OP vb vb_max(vb a, vb b) { return (vb)vmaxq_u8(U(a), U(b)); }
OP vb vb_min(vb a, vb b) { return (vb)vminq_u8(U(a), U(b)); }
OP vi vi_load_u8(const void *p) {
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8(U(vi_broadcast(p))))));
}
OP vi vi_load_s8(const void *p) {
    return (vi)vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8(S(vi_broadcast(p))))));
}

OP vi vi_add_if_negative(vi v, vi amount, vi test) { return vi_add(v, amount & (test >> 31)); }
OP vi vi_mul_high(vi a, vi b) { return (vi)vqdmulhq_s32(I(a), I(b)) >> 1; }
OP vi vi_mul_q31(vi a, vi b) { return (vi)vqrdmulhq_s32(I(a), I(b)); }

#if HAS_QUAD_DOT
OP vi vi_dot_quad(vi acc, vi a, vi w) { return (vi)vdotq_s32(I(acc), S(a), S(w)); }
OP vi vi_dot_quad_lane(vi acc, vi a, vi w, int lane) {
#define DOT(l) vdotq_laneq_s32(I(acc), S(w), S(a), l)
    return (vi)BY_LANE(lane, DOT);
}
#endif
/* A vector of pairs holds four first elements, then four second ones. */
OP vi vi_dot_pair(vi acc, vi a, vi w) {
    return (vi)vmlal_high_s16(vmlal_s16(I(acc), vget_low_s16(H(a)), vget_low_s16(H(w))), H(a), H(w));
}
OP vi vi_dot_pair_lane(vi acc, vi a, vi w, int lane) {
#define MLAL(l) vmlal_high_laneq_s16(vmlal_laneq_s16(I(acc), vget_low_s16(H(w)), H(a), 2 * l), \
                                     H(w), H(a), 2 * l + 1)
    return (vi)BY_LANE(lane, MLAL);
}
OP vi vi_dot_pair_broadcast(vi acc, vi a, vi w) { return vi_dot_pair_lane(acc, a, w, 0); }

OP vb vb_narrow(vi a, vi b, vi c, vi d) {
    return (vb)vqmovn_high_s16(vqmovn_s16(vqmovn_high_s32(vqmovn_s32(I(a)), I(b))),
                               vqmovn_high_s32(vqmovn_s32(I(c)), I(d)));
}
OP vb vb_clamp_signed(vb v, vb low, vb high) { return (vb)vminq_s8(vmaxq_s8(S(v), S(low)), S(high)); }
OP void vb_store_quarter(void *p, vb v, int quarter) {
    int32_t word = ((vi)v)[quarter];
    memcpy(p, &word, 4);
}
OP vi4 vi_interleave_quads(vb a, vb b, vb c, vb d) {
    int16x8_t low_ab = H(vzip1q_u8(U(a), U(b))), high_ab = H(vzip2q_u8(U(a), U(b)));
    int16x8_t low_cd = H(vzip1q_u8(U(c), U(d))), high_cd = H(vzip2q_u8(U(c), U(d)));
    return (vi4){{(vi)vzip1q_s16(low_ab, low_cd), (vi)vzip2q_s16(low_ab, low_cd),
                  (vi)vzip1q_s16(high_ab, high_cd), (vi)vzip2q_s16(high_ab, high_cd)}};
}
OP vi vi_widen(vb v, int half) {
    return half ? (vi)vmovl_high_u8(U(v)) : (vi)vmovl_u8(vget_low_u8(U(v)));
}
OP vi4 vi_interleave_pairs(vb a, vb b) {
    vb low = (vb)vzip1q_s32(I(a), I(b)), high = (vb)vzip2q_s32(I(a), I(b));
    return (vi4){{vi_widen(low, 0), vi_widen(low, 1), vi_widen(high, 0), vi_widen(high, 1)}};
}
OP vb vb_lookup(const void *table, vb indices) { return (vb)vqtbl1q_u8(vld1q_u8(table), U(indices)); }
OP void look_up(void *to, const void *from, const uint8_t *table) {
    uint8x16_t x = vld1q_u8(from), result = x;
    for (int i = 0; i < 4; i++, x -= 64) result = vqtbx4q_u8(result, vld1q_u8_x4(table + 64 * i), x);
    vst1q_u8(to, result);
}
OP int vi_lane_bits(vi mask) { return vi_sum(mask & (vi){1, 2, 4, 8}); }
OP vf vf_maximum(vf a, vf b) { return vf_max(a, b); }
#undef F
#undef I
#undef H
#undef U
#undef S
#undef FMA
#undef DOT
#undef MLAL
#undef BY_LANE
