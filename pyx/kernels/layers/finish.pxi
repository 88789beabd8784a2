# The epilogue's function or table, over a plane: another kernel's results, in place, or the unary
# kernel's input.

from epilogue cimport FINISH_BYTES, WRAPPED_SLOPES, Results
from libc.string cimport memset


cdef enum:
    STRIP = 64  # The most vectors in a sweep down a column, or in one that is staged.


cdef struct UnaryArgs:
    Walk walk
    Epilogue epilogue


cdef inline int64_t wrapped(const Epilogue* e, int64_t channel) noexcept nogil:
    return channel % e.channels if 0 < e.channels <= channel else channel


cdef inline void staged_sweep(const Epilogue* e, Sweep s, int itemsize,
                              int64_t lanes) noexcept nogil:
    """For float16, and for the ragged ends of rows."""
    cdef vf[STRIP] staged
    cdef int64_t i
    cdef Sweep inner = Sweep(<char*>staged, <char*>staged, VECTOR_BYTES, VECTOR_BYTES, 0, 0,
                             s.channel_step)
    while s.count:
        inner.count, inner.channel = min(s.count, <int64_t>STRIP), wrapped(e, s.channel)
        for i in range(inner.count):
            staged[i] = load_floats(s.x + i * s.x_step, itemsize, lanes)
        sweep(e, &inner)
        for i in range(inner.count):
            store_floats(s.out + i * s.out_step, staged[i], itemsize, lanes)
        s.x += inner.count * s.x_step
        s.out += inner.count * s.out_step
        s.channel += inner.count * s.channel_step
        s.count -= inner.count


cdef void sweep_elements(const Epilogue* e, const Sweep* s, int itemsize,
                         int64_t lanes) noexcept nogil:
    if lanes < LANES:
        staged_sweep(e, s[0], itemsize, lanes)
    elif itemsize == 2:
        staged_sweep(e, s[0], 2, LANES)
    else:
        sweep(e, s)


cdef void activate_floats(const Epilogue* e, const Plane* p, int64_t channel) noexcept nogil:
    """Sweeps along long rows, and down whatever is too short to keep several vectors in flight."""
    cdef int64_t row, column, rows, top = 0, along = p.columns // LANES
    cdef int size = p.out.column
    cdef Sweep s
    if along < min(p.rows, 4 * IN_FLIGHT):
        along = 0
    elif p.rows >= IN_FLIGHT:
        along -= along % IN_FLIGHT
    while top < p.rows:
        rows = min(p.rows - top, <int64_t>STRIP)
        for row in range(top, top + rows if along else top):
            s = Sweep(element(p.out, row, 0), element(p.a, row, 0), LANES * size, LANES * size,
                      along, wrapped(e, channel), wrapped(e, LANES))
            sweep_elements(e, &s, size, LANES)
        column = along * LANES
        while column < p.columns:
            s = Sweep(element(p.out, top, column), element(p.a, top, column), p.out.row, p.a.row,
                      rows, wrapped(e, channel + column), 0)
            sweep_elements(e, &s, size, min(p.columns - column, <int64_t>LANES))
            column += LANES
        top += rows


cdef void look_up_rows(const uint8_t* table, const Plane* p) noexcept nogil:
    cdef int64_t row, i, columns = p.columns
    cdef const uint8_t* x
    cdef char* out
    cdef vb last = vb_set(0)
    for row in range(p.rows):
        x, out = <uint8_t*>element(p.a, row, 0), element(p.out, row, 0)
        if columns >= VECTOR_BYTES:
            # The last vector may overlap the one before, so it is read before that is written.
            look_up(&last, x + columns - VECTOR_BYTES, table)
            for i in range((columns - 1) // VECTOR_BYTES):
                look_up(out + i * VECTOR_BYTES, x + i * VECTOR_BYTES, table)
            vb_store(out + columns - VECTOR_BYTES, last)
        elif HAS_MASKS:
            last = vb_load_n(x, columns)
            look_up(&last, &last, table)
            vb_store_n(out, last, columns)
        else:
            for i in range(columns):
                out[i] = table[x[i]]


cdef void prelu_codes(const Epilogue* e, const Plane* p, int64_t channel) noexcept nogil:
    """The quantised binary kernel, with the slopes as its second operand."""
    cdef int64_t first, column = 0
    cdef Plane part
    while column < p.columns:
        first = wrapped(e, channel + column)
        part = part_of(p[0], 0, p.rows, column, e.channels + WRAPPED_SLOPES - first)
        part.b = Operand(<char*>e.slopes + first, 1, 0)
        quantized_binary_plane(<const void*>e.rule, part)
        column += part.columns


def prelu_rule(int flip, zero_points, multipliers):
    """What an 8-bit PReLU's `rule` points to. The lists are as for `quantized_binary`."""
    cdef QuantizedBinaryArgs args
    memset(&args, 0, sizeof(args))
    args.operation, args.flip, args.high = PRELU, flip, 255
    args.zero_points, args.multipliers = zero_points, multipliers
    return (<const char*>&args)[:sizeof(args)]


cdef void activate_plane(const Epilogue* e, Plane* p, int64_t channel) noexcept nogil:
    """From `a` to `out`. `channel` is the first column's."""
    cdef int64_t size = p.out.column
    if p.out.row == p.a.row == p.columns * size and e.channels in (0, p.columns):
        p.rows, p.columns = 1, p.rows * p.columns
    if size > 1:
        activate_floats(e, p, channel)
    elif e.table:
        look_up_rows(<const uint8_t*>e.table, p)
    elif e.rule:
        prelu_codes(e, p, channel)


cdef void finish(const Epilogue* e, const Results* results) noexcept nogil:
    cdef Operand y = Operand(results.data, results.itemsize, results.row_stride)
    cdef Plane p = Plane(results.columns, results.rows, NULL, y, y, y)
    activate_plane(e, &p, results.channel)


cdef void run_and_finish(Body body, const void* args, Plane p, const Epilogue* e) noexcept nogil:
    """Parts are small, since the body's inputs pass through L1 too."""
    cdef int64_t most = FINISH_BYTES // 4 // p.out.column, column, row = 0
    cdef int64_t rows = max(most // p.columns, 1)
    cdef Plane part
    if not e.finish:
        body(args, p)
        return
    while row < p.rows:
        column = 0
        while column < p.columns:
            part = part_of(p, row, rows, column, most)
            body(args, part)
            part.a = part.out
            activate_plane(e, &part, p.index[0] + column)
            column += most
        row += rows


cdef void clamp_plane(const void* arguments, Plane p) noexcept nogil:
    cdef Epilogue clamp = (<const UnaryArgs*>arguments).epilogue
    clamp.function, clamp.alpha, clamp.beta, clamp.channels = CLAMP, clamp.low, clamp.high, 0
    activate_plane(&clamp, &p, 0)


cdef void unary_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const Epilogue* e = &(<const UnaryArgs*>arguments).epilogue
    if p.out.column > 1 and (e.low > -INFINITY or e.high < INFINITY or not e.finish):
        run_and_finish(clamp_plane, arguments, p, e)
    else:
        activate_plane(e, &p, p.index[0])


cdef void binary_plane(const void* arguments, Plane p) noexcept nogil:
    run_and_finish(combine_plane, arguments, p, &(<const BinaryArgs*>arguments).epilogue)
