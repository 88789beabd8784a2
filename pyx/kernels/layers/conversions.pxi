# Conversions between float32 and codes.


cdef struct ConversionArgs:
    Walk walk
    size_t scales  # the address of one per column, or one vector of the only scale
    int64_t scale_step
    int32_t zero_point
    int32_t flip
    bint ties_away


cdef inline vf scales_at(
    const ConversionArgs* args, int64_t column, int64_t count
) noexcept nogil:
    return vf_load_upto(<const float*>args.scales + column * args.scale_step, count)


cdef void quantize_plane(const void* arguments, Plane p) noexcept nogil:
    cdef ConversionArgs args = (<const ConversionArgs*>arguments)[0]
    cdef int64_t row, i, left
    cdef vf x
    cdef vi steps, sign
    for row in range(p.rows):
        i = 0
        while i < p.columns:
            left = p.columns - i
            x = vf_load_upto(element(p.a, row, 0) + 4 * i, left)
            x = x / scales_at(&args, p.index[0] + i, left)
            x = vf_select(vf_is_nan(x), vf_set(0), x)
            x = clamped(x, -args.zero_point, 255 - args.zero_point)
            if args.ties_away:
                # Adding a whole half would carry the float just below it up to 1.
                sign = vi_shift_all_left(vi_from_bits(x) >> 31, 31)
                steps = vi_truncate(x + vf_from_bits(sign | vi_set(0x3EFFFFFF)))
            else:
                steps = vi_round(x)
            steps = steps + vi_set(args.zero_point)
            store_codes(element(p.out, row, 0) + i, steps, args.flip, left)
            i += LANES


cdef void dequantize_plane(const void* arguments, Plane p) noexcept nogil:
    cdef ConversionArgs args = (<const ConversionArgs*>arguments)[0]
    cdef int64_t row, i, left
    cdef vf x
    cdef vi codes
    for row in range(p.rows):
        i = 0
        while i < p.columns:
            left = p.columns - i
            if p.a.column == 4:
                codes = vi_load_upto(element(p.a, row, i), left)
            else:
                codes = load_codes(element(p.a, row, i), args.flip, left)
            x = vf_from_int(codes - vi_set(args.zero_point))
            x = x * scales_at(&args, p.index[0] + i, left)
            vf_store_upto(element(p.out, row, 0) + 4 * i, x, left)
            i += LANES
