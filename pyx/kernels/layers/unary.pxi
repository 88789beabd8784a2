# Functions of one tensor: float32 activations, byte tables, and conversions between the two.


cdef enum Function:
    CLAMP
    LEAKY_RELU
    SIGMOID
    TANH
    HARD_SIGMOID
    HARD_SWISH
    EXP
    SQRT


cdef struct UnaryArgs:
    Walk walk
    int function
    float alpha
    float beta


cdef struct LookupArgs:
    Walk walk
    size_t table


cdef struct ConversionArgs:
    Walk walk
    size_t scales  # the address of one per column, or one vector of the only scale
    int64_t scale_step
    int32_t zero_point
    int32_t flip
    bint ties_away


cdef inline floats hyperbolic_tangent(floats x) noexcept nogil:
    """From exp(2x) - 1, which keeps its relative accuracy near zero."""
    cdef ints n
    cdef floats q = exp_remainder(clamped(x + x, -20, 20), &n)
    q = power_of_two(n) * q + (power_of_two(n) - floats_of(1))
    return q / (q + floats_of(2))


cdef inline floats activate(floats x, int function, float alpha, float beta) noexcept nogil:
    if function == CLAMP:
        return clamped(x, alpha, beta)
    if function == LEAKY_RELU:
        return floats_where(floats_less(x, floats_of(0)), x * floats_of(alpha), x)
    if function == SIGMOID:
        return floats_of(1) / (floats_of(1) + exponential(-x))
    if function == TANH:
        return hyperbolic_tangent(x)
    if function == HARD_SIGMOID:
        return clamped(x * floats_of(alpha) + floats_of(beta), 0, 1)
    if function == HARD_SWISH:
        return x * clamped((x + floats_of(3)) * floats_of(1 / 6.0), 0, 1)
    if function == EXP:
        return exponential(x)
    return square_root(x)


cdef inline void activate_rows(Plane p, int function, float alpha, float beta) noexcept nogil:
    cdef int64_t row, i, left
    cdef const char* x
    cdef char* out
    for row in range(p.rows):
        x, out = element(p.a, row, 0), element(p.out, row, 0)
        for i in range((p.columns + LANES - 1) // LANES):
            left = p.columns - i * LANES
            store_floats(
                out + 4 * LANES * i,
                activate(load_floats(x + 4 * LANES * i, left), function, alpha, beta),
                left,
            )


cdef void unary_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const UnaryArgs* args = <const UnaryArgs*>arguments
    # Only the cheapest functions would notice a branch in the loop.
    if args.function == CLAMP:
        activate_rows(p, CLAMP, args.alpha, args.beta)
    elif args.function == LEAKY_RELU:
        activate_rows(p, LEAKY_RELU, args.alpha, args.beta)
    elif args.function == HARD_SWISH:
        activate_rows(p, HARD_SWISH, args.alpha, args.beta)
    else:
        activate_rows(p, args.function, args.alpha, args.beta)


cdef void lookup_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const uint8_t* table = <const uint8_t*>(<const LookupArgs*>arguments).table
    cdef int64_t row, i, whole = p.columns // VECTOR_BYTES
    cdef const uint8_t* x
    cdef char* out
    for row in range(p.rows):
        x, out = <uint8_t*>element(p.a, row, 0), element(p.out, row, 0)
        for i in range(whole):
            look_up(out + i * VECTOR_BYTES, x + i * VECTOR_BYTES, table)
        for i in range(whole * VECTOR_BYTES, p.columns):
            out[i] = table[x[i]]


cdef inline floats scales_at(
    const ConversionArgs* args, int64_t column, int64_t count
) noexcept nogil:
    return load_floats(<const float*>args.scales + column * args.scale_step, count)


cdef void quantize_plane(const void* arguments, Plane p) noexcept nogil:
    cdef ConversionArgs args = (<const ConversionArgs*>arguments)[0]
    cdef int64_t row, i, left
    cdef floats x, almost_half
    cdef ints steps
    for row in range(p.rows):
        i = 0
        while i < p.columns:
            left = p.columns - i
            x = load_floats(element(p.a, row, 0) + 4 * i, left)
            x = x / scales_at(&args, p.index[0] + i, left)
            x = floats_where(is_nan(x), floats_of(0), x)
            x = clamped(x, -args.zero_point, 255 - args.zero_point)
            if args.ties_away:
                # Adding a whole half would carry the float just below it up to 1.
                almost_half = from_bits(shift_left(bits_of(x) >> 31, 31) | ints_of(0x3EFFFFFF))
                steps = truncated(x + almost_half)
            else:
                steps = rounded(x)
            steps = steps + ints_of(args.zero_point)
            store_codes(element(p.out, row, 0) + i, steps, args.flip, left)
            i += LANES


cdef void dequantize_plane(const void* arguments, Plane p) noexcept nogil:
    cdef ConversionArgs args = (<const ConversionArgs*>arguments)[0]
    cdef int64_t row, i, left
    cdef floats x
    cdef ints codes
    for row in range(p.rows):
        i = 0
        while i < p.columns:
            left = p.columns - i
            if p.a.column == 4:
                codes = load_ints(element(p.a, row, i), left)
            else:
                codes = load_codes(element(p.a, row, i), args.flip, left)
            x = to_floats(codes - ints_of(args.zero_point))
            x = x * scales_at(&args, p.index[0] + i, left)
            store_floats(element(p.out, row, 0) + 4 * i, x, left)
            i += LANES
