# 8-bit 3x3 filters that roll along a row. Each input column becomes triples in registers, and
# serves its outputs from there, so nothing is staged.
#
# A block is a vector of bytes: so many channels of one row, or else 2 or 4 parts that hold the
# same fewer channels of successive rows.

from depthwise_args cimport LEAST_PART
from triples cimport *

cdef extern from *:
    bint usually "likely"(bint condition) nogil  # Cython defines it.

cdef enum:
    MOST_PARTS = VECTOR_BYTES // LEAST_PART

# What each copy of the loop is compiled for. triple_weights.pxi says how weights are factored.
ctypedef struct Roll:
    int stride
    bint is_factored
    int kind, parts

ctypedef struct Block:
    Py_ssize_t channel
    int parts

# Missing rows stand still, on padding or on scratch.
ctypedef struct Roller:
    const char* inputs[9]
    char* outputs[4]
    Py_ssize_t input_steps[9]
    Py_ssize_t output_steps[4]
    size_t column, columns
    const vi* constants
    vb flip, padding, low, high, recentre
    vi offsets
    bint has_negatives, only_narrows


cdef inline Block block_from(Py_ssize_t channel, Py_ssize_t end) noexcept nogil:
    """The widest that fits. The last may have to begin among the channels of the one before."""
    cdef int parts = 1
    while parts < MOST_PARTS and channel + VECTOR_BYTES // parts > end:
        parts *= 2
    return Block(min(channel, end - LEAST_PART), parts)


cdef inline vi4 next_column(Roller* r, Roll how) noexcept nogil:
    cdef vi4 triples
    cdef int i, stride = how.stride, parts = how.parts
    if usually(r.column < r.columns):
        triples = vi_interleave_triples(vb_xor(r.flip, vb_load_parts(r.inputs, stride, parts)),
                                        vb_xor(r.flip, vb_load_parts(r.inputs + 1, stride, parts)),
                                        vb_xor(r.flip, vb_load_parts(r.inputs + 2, stride, parts)))
    else:
        for i in range(4):
            triples.v[i] = vi_from_bytes(r.padding)
    r.column += 1
    for i in range((parts - 1) * stride + 3):
        r.inputs[i] += r.input_steps[i]
    return triples


cdef inline const vi* constants_of(const vi* block, int vector, Roll how) noexcept nogil:
    """A vector's stage table, then its weights for each filter column."""
    return block + vector * (PLANES + (6 if how.is_factored else 3))


cdef inline void add_column(vi* sums, const vi* constants, vi4 triples, int column,
                            Roll how) noexcept nogil:
    cdef const vi* own
    cdef int i
    for i in range(4):
        own = constants_of(constants, i, how)
        if column == 0:
            sums[i] = own[BIAS]
        if how.is_factored:
            sums[i] = vi_dot_factored(sums[i], triples.v[i], own[PLANES + 2 * column],
                                      own[PLANES + 2 * column + 1])
        else:
            sums[i] = vi_dot_quad(sums[i], triples.v[i], own[PLANES + column])


cdef inline void store_pixel(Roller* r, const Stage* stage, const vi* constants, vi* sums,
                             Roll how) noexcept nogil:
    cdef vi[4] spilled
    cdef const vi* own
    cdef int i
    for i in range(4):
        own = constants_of(constants, i, how)
        if how.kind == BOUNDED_FLOAT:
            sums[i] = vi_round(vf_from_int(sums[i]) * vf_from_bits(own[MULTIPLIER]))
        elif how.kind == BOUNDED_FIXEDPOINT:
            sums[i] = vi_mul_high(vi_shift_left(sums[i], own[LEFT]), own[MULTIPLIER])
        else:
            spilled[i] = sums[i]
    if how.kind == BOUNDED_FIXEDPOINT and r.has_negatives:
        for i in range(4):
            sums[i] = vi_add_if_negative(sums[i], constants_of(constants, i, how)[NEGATIVE],
                                         sums[i])
    for i in range(4):
        own = constants_of(constants, i, how)
        if how.kind == BOUNDED_FIXEDPOINT:
            sums[i] = vi_add(sums[i], own[ROUND]) >> own[RIGHT]
        elif how.kind != BOUNDED_FLOAT:
            (<Rescale>opaque(<const char*>rescale_in_memory))(stage, own, spilled + i, 1, 1)
            sums[i] = spilled[i]
    cdef vb codes = vb_narrow_triples(sums, how.kind == BOUNDED_FLOAT, r.offsets)
    if not r.only_narrows:
        codes = vb_xor(r.recentre, vb_clamp_signed(codes, r.low, r.high))
    for i in range(how.parts):
        vb_store_part(r.outputs[i], codes, i, how.parts)
        r.outputs[i] += r.output_steps[i]


cdef inline void roll_pixel(Roller* r, const Stage* stage, vi4* first, const vi4* second,
                            Roll how) noexcept nogil:
    """Leaves its last column in `first`. Only stride 1 has its second column already."""
    cdef const vi* constants = r.constants
    cdef vi[4] sums
    r.constants = constants = <const vi*>opaque(<const char*>constants)
    add_column(sums, constants, first[0], 0, how)
    add_column(sums, constants, second[0] if how.stride == 1 else next_column(r, how), 1, how)
    first[0] = next_column(r, how)
    add_column(sums, constants, first[0], 2, how)
    store_pixel(r, stage, constants, sums, how)


cdef inline void roll_row(Roller* r, const Stage* stage, Py_ssize_t count, Roll how) noexcept nogil:
    cdef vi4 even = next_column(r, how)
    cdef vi4 odd = next_column(r, how) if how.stride == 1 else even
    while count:
        roll_pixel(r, stage, &even, &odd, how)
        count -= 1
        if how.stride == 1 and count:
            roll_pixel(r, stage, &odd, &even, how)
            count -= 1


cdef inline void roll_block(const Args* args, const View* view, char* space, Range rows,
                            Py_ssize_t channel, const vi* constants, Roll how) noexcept nogil:
    cdef const Stage* stage = &args.stage
    cdef Py_ssize_t top, y = rows.start, left = view.x.start * how.stride - view.columns.pad
    cdef size_t bottom = max(0, inputs_of(&view.rows, view.y).end)
    cdef const char* source = view.input + left * view.columns.input_stride + channel
    cdef char* target = view.output + view.x.start * view.columns.output_stride + channel
    cdef Roller r
    cdef int i
    r.flip, r.padding = vb_set(args.flip), vb_set(args.zero_point ^ args.flip)
    r.low, r.high = vb_set(stage.low - stage.recentre), vb_set(stage.high - stage.recentre)
    r.offsets = vi_set(((stage.offset - stage.recentre) & 0xFFFF) * 0x10001u)
    r.recentre, r.has_negatives = vb_set(stage.recentre), stage.low < stage.offset
    r.only_narrows = stage.low == -128 and stage.high == 127
    r.constants, r.columns = constants, view.columns.size
    while y < rows.end:
        top, r.column = y * how.stride - view.rows.pad, left
        for i in range((how.parts - 1) * how.stride + 3):
            r.inputs[i], r.input_steps[i] = space, 0
            if <size_t>(top + i) < bottom:
                r.inputs[i] = source + (top + i) * view.rows.input_stride
                r.input_steps[i] = view.columns.input_stride
        for i in range(how.parts):
            r.outputs[i], r.output_steps[i] = space + args.padding_size, 0
            if i == 0 or y + i < rows.end:
                r.outputs[i] = target + (y + i) * view.rows.output_stride
                r.output_steps[i] = view.columns.output_stride
        roll_row(&r, stage, view.x.end - view.x.start, how)
        y += how.parts


cdef inline void roll_parts(const Args* args, const View* view, char* space, Range rows,
                            Block block, const vi* constants, int stride, bint is_factored,
                            int kind) noexcept nogil:
    if block.parts == 1:
        roll_block(args, view, space, rows, block.channel, constants,
                   Roll(stride, is_factored, kind, 1))
    elif block.parts == 2 or MOST_PARTS == 2:
        roll_block(args, view, space, rows, block.channel, constants,
                   Roll(stride, is_factored, kind, 2))
    else:
        roll_block(args, view, space, rows, block.channel, constants,
                   Roll(stride, is_factored, kind, 4))


cdef inline void filter_rolling(const Args* args, const View* view, char* space, int stride,
                                bint is_factored) noexcept nogil:
    cdef Range rows = Range(0, view.y.start)
    cdef Roll how = Roll(stride, is_factored, 0, 0)
    cdef Py_ssize_t channel
    cdef const vi* constants
    cdef Block block
    while rows.end < view.y.end and view.x.start < view.x.end:
        rows = Range(rows.end, min(rows.end + args.chunk_rows, view.y.end))
        channel = view.channels.start
        constants = constants_of(<const vi*>args.weights, channel // VECTOR_BYTES * 4, how)
        while channel < view.channels.end:
            block = block_from(channel, view.channels.end)
            if args.stage.kind == BOUNDED_FLOAT:
                roll_parts(args, view, space, rows, block, constants, stride, is_factored,
                           BOUNDED_FLOAT)
            elif args.stage.kind == BOUNDED_FIXEDPOINT:
                roll_parts(args, view, space, rows, block, constants, stride, is_factored,
                           BOUNDED_FIXEDPOINT)
            else:
                roll_parts(args, view, space, rows, block, constants, stride, is_factored,
                           FIXEDPOINT)
            channel += VECTOR_BYTES // block.parts
            constants = constants_of(constants, 4, how)


cdef void factored_3x3_s1(const Args* args, const View* view, char* space) noexcept nogil:
    filter_rolling(args, view, space, 1, True)


cdef void factored_3x3_s2(const Args* args, const View* view, char* space) noexcept nogil:
    filter_rolling(args, view, space, 2, True)


cdef void triple_3x3_s1(const Args* args, const View* view, char* space) noexcept nogil:
    filter_rolling(args, view, space, 1, False)


cdef void triple_3x3_s2(const Args* args, const View* view, char* space) noexcept nogil:
    filter_rolling(args, view, space, 2, False)


# (4 for the dot product of quads or else 3, stride) -> function
rolling_tiles = {}
if HAS_TRIPLES:
    rolling_tiles[3, 1], rolling_tiles[3, 2] = <size_t>factored_3x3_s1, <size_t>factored_3x3_s2
if HAS_TRIPLES and HAS_QUAD_DOT:
    rolling_tiles[4, 1], rolling_tiles[4, 2] = <size_t>triple_3x3_s1, <size_t>triple_3x3_s2


def rolling_blocks(Py_ssize_t channels):
    """The first channel of each, and how many it holds."""
    cdef Py_ssize_t channel = 0
    cdef Block block
    blocks = []
    while channel < channels:
        block = block_from(channel, channels)
        blocks.append((block.channel, VECTOR_BYTES // block.parts))
        channel += VECTOR_BYTES // block.parts
    return blocks
