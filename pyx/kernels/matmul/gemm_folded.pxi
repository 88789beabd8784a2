# 8-bit layers of four output channels at most, which would leave most lanes empty. A vector holds
# each channel times FOLD units of depth, and neighbouring lanes are added at the end.

from gemm_args cimport FOLDED_CHANNELS, FOLDED_ROWS
from lane_groups cimport vf_evens, vf_odds, vf_repeat

cdef enum:
    FOLD = LANES // FOLDED_CHANNELS


cdef inline void add_neighbours(vi* sums, int count) noexcept nogil:
    """Leaves half as many vectors."""
    cdef vf a, b
    cdef int i
    for i in range(count // 2):
        a, b = vf_from_bits(sums[2 * i]), vf_from_bits(sums[2 * i + 1])
        sums[i] = vi_add(vi_from_bits(vf_evens(a, b)), vi_from_bits(vf_odds(a, b)))


cdef inline void folded_tile(Block* b, const Args* args, Py_ssize_t first, int form) noexcept nogil:
    """The last row stands in for any beyond it."""
    cdef const vi* weights = <const vi*>args.weights
    cdef const vi* table = <const vi*>args.stage.table
    cdef const char* ahead = b.ahead
    cdef const char* inputs[FOLDED_ROWS]
    cdef Py_ssize_t at = 0, end = 4 * args.depth, pace = b.ahead_step
    cdef vi[FOLDED_ROWS] sums
    cdef vb[2] narrowed
    cdef int row
    for row in range(FOLDED_ROWS):
        inputs[row], sums[row] = b.inputs[min(first + row, b.rows - 1)], vi_set(0)
    while at < end:
        for row in range(FOLDED_ROWS):
            sums[row] = vi_dot(sums[row], vi_from_bits(vf_repeat(inputs[row] + at, FOLD)),
                               weights[0], form)
        for row in range(ceil_div(FOLDED_ROWS * FOLD * form, CACHE_LINE)):
            prefetch_far(ahead + row * CACHE_LINE)
        at, weights, ahead = at + 4 * FOLD, weights + 1, ahead + pace
    b.ahead = ahead
    add_neighbours(sums, FOLDED_ROWS)
    if FOLD == 4:
        add_neighbours(sums, FOLDED_ROWS // 2)
    for row in range(FOLDED_ROWS // FOLD):
        sums[row] = vi_add(sums[row], table[BIAS])
    requantize(&args.stage, table, sums, FOLDED_ROWS // FOLD, 1, narrowed)
    cdef char** outputs = b.outputs + first
    cdef Py_ssize_t channels = args.geometry.out_channels & 7
    for row in range(min(<Py_ssize_t>FOLDED_ROWS, b.rows - first)):
        copy_short(outputs[row], <char*>narrowed + row * FOLDED_CHANNELS, channels)


cdef void run_folded(const void* configured, const Window* window, char** tensors,
                     const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    cdef Py_ssize_t tile
    cdef Block b
    b.outputs, b.itemsize = <char**>thread.working_space, 1
    b.inputs = <const char**>(b.outputs + args.block_rows)
    b.ahead_step = FOLDED_ROWS * FOLD * args.form if args.is_flat else 0
    while pixels.start < pixels.end:
        b.rows = min(args.block_rows, pixels.end - pixels.start)
        gather(&b, thread.working_space + args.patches_offset, NULL, args, tensors[1], tensors[0],
               pixels.start)
        pixels.start += b.rows
        b.ahead = tensors[1] + args.is_flat * pixels.start * shape.columns.input_stride
        for tile in range(ceil_div(b.rows, FOLDED_ROWS)):
            folded_tile(&b, args, tile * FOLDED_ROWS, QUADS if HAS_QUAD_DOT else PAIRS)
        if args.epilogue.finish:
            finish_block(&b, args, 0, Range(0, shape.out_channels))


folded_address = <size_t>run_folded if FOLD > 1 else 0
