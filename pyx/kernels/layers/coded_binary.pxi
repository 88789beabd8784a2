# Arithmetic on two tensors of codes. The second may be floats instead. Either is contiguous along
# the columns, or broadcast along them.


cdef enum:
    ADD
    SUB
    MUL
    SUB_FROM  # The second less the first.

cdef enum:
    GATED_ROWS = 16
    FRACTION_BITS = 16

operations = {"add": ADD, "sub": SUB, "mul": MUL, "sub_from": SUB_FROM}


cdef struct CodedBinaryArgs:
    Walk walk
    int operation
    Coding output, a, b
    bint b_is_float


cdef inline vf operand_values(const char* x, int64_t column, int64_t count, Coding coding,
                              bint is_float, bint is_broadcast) noexcept nogil:
    if is_float:
        return vf_broadcast(x) if is_broadcast else vf_load_upto(x + 4 * column, count)
    if is_broadcast:
        return steps_of(vi_set(<uint8_t>x[0]), coding) * vf_set(coding.scale)
    return decoded(x + column, coding, count)


cdef inline void combine_vectors(const CodedBinaryArgs* args, Plane p, int64_t row, int64_t column,
                                 int vectors, int64_t count, int operation,
                                 bint is_plain) noexcept nogil:
    """Where it `is_plain`, both operands are contiguous codes."""
    cdef vi[4] codes
    cdef vf a, b
    cdef int v
    for v in range(vectors):
        a = operand_values(element(p.a, row, 0), column + v * LANES, count, args.a, False,
                           not is_plain and p.a.column == 0)
        b = operand_values(element(p.b, row, 0), column + v * LANES, count, args.b,
                           not is_plain and args.b_is_float, not is_plain and p.b.column == 0)
        if operation == ADD:
            a = a + b
        elif operation == MUL:
            a = a * b
        else:
            a = a - b if operation == SUB else b - a
        codes[v] = encoded(a, args.output)
    store_bytes(element(p.out, row, 0) + column, codes, vectors, count, args.output)


cdef inline void combine_rows(CodedBinaryArgs args, Plane p, int operation,
                              bint is_plain) noexcept nogil:
    cdef int64_t row, column
    for row in range(p.rows):
        column = 0
        while column + VECTOR_BYTES <= p.columns:
            combine_vectors(&args, p, row, column, 4, LANES, operation, is_plain)
            column += VECTOR_BYTES
        while column < p.columns:
            combine_vectors(&args, p, row, column, 1, p.columns - column, operation, is_plain)
            column += LANES


# A sum's signed code in fixed point, raised by a half and by the most that it can be in error.
cdef struct SumEstimate:
    float a_factor, b_factor, bias
    int32_t doubt  # A smaller fraction is too near a tie to trust.


cdef bint estimate_sums(SumEstimate* e, const CodedBinaryArgs* args) noexcept nogil:
    """False where the roundings of the two ways, each of one part in 2^24, have no useful bound."""
    cdef double unit = 1 << FRACTION_BITS, scale = args.output.scale
    cdef double a = args.a.scale / scale, b = args.b.scale / scale, reach = 255 * (abs(a) + abs(b))
    if not (args.a.flip == args.b.flip and 1e-20 < scale < 1e20 and reach < 8000):
        return False
    cdef int32_t error = 2 + <int32_t>((9 * reach + 400) * unit / (1 << 24))
    e.a_factor, e.b_factor, e.doubt = a * unit, b * unit, 2 * error
    e.bias = error + unit * (args.output.zero_point - 127.5 - a * (args.a.zero_point - args.a.flip)
                             - b * (args.b.zero_point - args.b.flip))
    return True


cdef inline Py_ssize_t add_until_in_doubt(char* out, const char* a, const char* b, int64_t count,
                                          SumEstimate e, Coding coding,
                                          bint is_signed) noexcept nogil:
    """Whole vectors of bytes, without the division. Returns how many bytes it stored."""
    cdef vb low = vb_set(coding.low - 128), high = vb_set(coding.high - 128), narrowed
    cdef vi[4] codes
    cdef vi x, y, least
    cdef int64_t at, done = 0
    cdef int v
    while done + VECTOR_BYTES <= count:
        for v in range(4):
            at = done + v * LANES
            x = vi_load_s8(a + at) if is_signed else vi_load_u8(a + at)
            y = vi_load_s8(b + at) if is_signed else vi_load_u8(b + at)
            x = vi_round(vf_fma(vf_fma(vf_set(e.bias), vf_from_int(x), vf_set(e.a_factor)),
                                vf_from_int(y), vf_set(e.b_factor)))
            codes[v], x = x >> FRACTION_BITS, x & vi_set((1 << FRACTION_BITS) - 1)
            least = vi_min(least, x) if v else x
        if vi_lane_bits(vi_less(least, vi_set(e.doubt))):
            break
        narrowed = vb_clamp_signed(vb_narrow(codes[0], codes[1], codes[2], codes[3]), low, high)
        vb_store(out + done, vb_xor(narrowed, vb_set(128 ^ coding.flip)))
        done += VECTOR_BYTES
    return done


cdef inline void add_rows(CodedBinaryArgs args, Plane p, SumEstimate e,
                          bint is_signed) noexcept nogil:
    cdef int64_t row, column
    for row in range(p.rows):
        column = 0
        while column < p.columns:
            column += add_until_in_doubt(
                element(p.out, row, 0) + column, element(p.a, row, 0) + column,
                element(p.b, row, 0) + column, p.columns - column, e, args.output, is_signed)
            if column + VECTOR_BYTES <= p.columns:
                combine_vectors(&args, p, row, column, 4, LANES, ADD, True)
                column += VECTOR_BYTES
                continue
            while column < p.columns:
                combine_vectors(&args, p, row, column, 1, p.columns - column, ADD, True)
                column += LANES


cdef inline void gate_strip(const CodedBinaryArgs* args, Plane p, int64_t column, int vectors,
                            int64_t count) noexcept nogil:
    cdef vf[4] gates
    cdef vi[4] codes
    cdef int64_t row
    cdef int v
    for v in range(vectors):
        gates[v] = decoded(p.b.data + column + v * LANES, args.b, count)
    for row in range(p.rows):
        for v in range(vectors):
            codes[v] = encoded(
                decoded(element(p.a, row, 0) + column + v * LANES, args.a, count) * gates[v],
                args.output)
        store_bytes(element(p.out, row, 0) + column, codes, vectors, count, args.output)


cdef void gate_rows(CodedBinaryArgs args, Plane p) noexcept nogil:
    """Every row times the same one, as in squeeze-and-excite, which is decoded once a strip."""
    cdef int64_t column, top = 0
    cdef Plane strip
    while top < p.rows:
        strip, column = part_of(p, top, GATED_ROWS, 0, p.columns), 0
        while column + VECTOR_BYTES <= p.columns:
            gate_strip(&args, strip, column, 4, LANES)
            column += VECTOR_BYTES
        while column < p.columns:
            gate_strip(&args, strip, column, 1, p.columns - column)
            column += LANES
        top += GATED_ROWS


cdef void coded_binary_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const CodedBinaryArgs* args = <const CodedBinaryArgs*>arguments
    cdef bint is_plain = p.a.column == p.b.column == 1
    cdef SumEstimate estimate
    if is_plain and args.operation == ADD and estimate_sums(&estimate, args):
        if args.a.flip:
            add_rows(args[0], p, estimate, True)
        else:
            add_rows(args[0], p, estimate, False)
    elif is_plain and args.operation == MUL and p.b.row == 0 and p.rows > 1:
        gate_rows(args[0], p)
    elif is_plain and args.operation == MUL:
        combine_rows(args[0], p, MUL, True)
    else:
        combine_rows(args[0], p, args.operation, False)
