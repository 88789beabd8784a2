# Quads of any weights, on targets that add adjacent products in int16.
#
# That sum cannot saturate if the two inputs add up to 255 at most, and a network's activations
# seldom do more, once their zero point is shifted low. So a block's rows are capped, and its few
# outliers are multiplied apart. A block that has too many is multiplied as pairs instead.

from split_args cimport CORRECTION_VECTORS, Outlier, SplitArgs
from split_quads cimport *

# Rows of a block that lie end to end.
ctypedef struct Stretch:
    const char* start
    Py_ssize_t size, end_row


cdef inline Stretch stretch_from(const Block* b, Py_ssize_t first, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t row = first + 1
    while row < b.rows and b.inputs[row] == b.inputs[row - 1] + size:
        row += 1
    return Stretch(b.inputs[first], (row - first) * size, row)


cdef inline vb load_stretch(const Args* args, Stretch stretch, Py_ssize_t at) noexcept nogil:
    """Patches have room to spare, unlike the input itself."""
    if at + VECTOR_BYTES <= stretch.size or args.conversion != COPY:
        return vb_load(stretch.start + at)
    return vb_load_n(stretch.start + at, stretch.size - at)


cdef inline vb flip_of(const Args* args) noexcept nogil:
    return vb_set(args.flip if args.conversion == COPY else 0)


cdef inline unsigned cap_vector(char* target, vb x, vb shift) noexcept nogil:
    """Returns a bit for each lane that is an outlier."""
    cdef vb kept = vb_cap_pairs(vb_sub(vb_max(x, shift), shift))
    vb_store(target, kept)
    return ((1 << LANES) - 1) ^ vi_lane_bits(
        vi_equal(vi_from_bytes(vb_add(kept, shift)), vi_from_bytes(x)))


cdef inline Py_ssize_t cap_until_outlier(char* target, Stretch stretch, Py_ssize_t at, vb flip,
                                         vb shift) noexcept nogil:
    """Also stops before a partial vector. Returns where it stopped."""
    while at + VECTOR_BYTES <= stretch.size and not cap_vector(
            target + at, vb_xor(flip, vb_load(stretch.start + at)), shift):
        at += VECTOR_BYTES
    return at


cdef Py_ssize_t cap_rows(const SplitArgs* split, const Block* b, char* space) noexcept nogil:
    """Returns the number of outliers, or -1 as soon as they prove too many."""
    cdef const Args* args = &split.gemm
    cdef Outlier* outliers = <Outlier*>(space + split.outliers_offset)
    cdef char* capped = space + split.rows_offset
    cdef vb flip = flip_of(args), shift = vb_set(split.shift), x, raised
    cdef Py_ssize_t at, done = 0, count = 0, spare = b.rows * args.depth // 16
    cdef uint32_t row, unit, depth = args.depth, last_row = b.rows
    cdef uint32_t[16] lost, gained
    cdef Stretch stretch = Stretch(NULL, 0, 0)
    cdef unsigned lanes
    cdef int lane
    while stretch.end_row < b.rows:
        stretch = stretch_from(b, stretch.end_row, 4 * args.depth)
        at = cap_until_outlier(capped + done, stretch, 0, flip, shift)
        while at < stretch.size:
            x = vb_xor(flip, load_stretch(args, stretch, at))
            lanes = cap_vector(capped + done + at, x, shift)
            lanes &= (1 << min((stretch.size - at) // 4, <Py_ssize_t>LANES)) - 1
            raised = vb_max(x, shift)
            vb_store(lost, vb_sub(vb_sub(raised, shift), vb_load(capped + done + at)))
            vb_store(gained, vb_sub(raised, x))
            while lanes:
                lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
                unit = (done + at) // 4 + lane
                if count * split.units_per_outlier > unit + spare:
                    return -1
                row = unit // depth
                outliers[count] = Outlier(row, unit - row * depth, lost[lane], gained[lane],
                                          -1 if row == last_row else 0)
                count, last_row = count + 1, row
            at = cap_until_outlier(capped + done, stretch, at + VECTOR_BYTES, flip, shift)
        done += stretch.size
    return count


cdef inline void widen_vector(char* pairs, vb x, int shift) noexcept nogil:
    vi_store(pairs, vi_sub_words(vi_widen(x, 0), shift))
    vi_store(pairs + VECTOR_BYTES, vi_sub_words(vi_widen(x, 1), shift))


cdef void widen_rows(const SplitArgs* split, const Block* b, char* pairs) noexcept nogil:
    cdef const Args* args = &split.gemm
    cdef Stretch stretch = Stretch(NULL, 0, 0)
    cdef vb flip = flip_of(args)
    cdef int shift = split.shift
    cdef Py_ssize_t at
    while stretch.end_row < b.rows:
        stretch, at = stretch_from(b, stretch.end_row, 4 * args.depth), 0
        while at + VECTOR_BYTES <= stretch.size:
            widen_vector(pairs + 2 * at, vb_xor(flip, vb_load(stretch.start + at)), shift)
            at += VECTOR_BYTES
        if at < stretch.size:
            widen_vector(pairs + 2 * at, vb_xor(flip, load_stretch(args, stretch, at)), shift)
        pairs += 2 * stretch.size


cdef inline void widen_panel(vi* pairs, const vi* quads, Py_ssize_t depth,
                             int vectors) noexcept nogil:
    cdef Py_ssize_t _
    cdef vi[2] loaded
    cdef int i
    for _ in range(depth):
        for i in range(vectors):
            loaded[i] = quads[i]
        for i in range(2 * vectors):
            pairs[i] = vi_pair_of_quad(loaded[i % vectors], i // vectors)
        pairs, quads = pairs + 2 * vectors, quads + vectors


cdef inline void multiply_outliers(vi* corrections, const Outlier* outliers, Py_ssize_t count,
                                   const vi* panel, int vectors) noexcept nogil:
    """Only odd bytes lose anything, and none gains over 128, so these cannot saturate either."""
    cdef const Outlier* outlier
    cdef vi* sums
    cdef vi weights
    cdef Py_ssize_t i
    cdef int v
    for i in range(count):
        outlier = outliers + i
        sums = corrections + outlier.row * CORRECTION_VECTORS
        for v in range(vectors):
            weights = panel[outlier.unit * vectors + v]
            sums[v] = vi_sub(
                vi_dot_small_quad(sums[v] & vi_set(outlier.follows), vi_set(outlier.lost), weights),
                vi_dot_small_quad(vi_set(0), vi_set(outlier.gained), weights))


cdef Py_ssize_t split_block(const SplitArgs* split, Block* b, char* space) noexcept nogil:
    """Turns the gathered rows into capped quads or into pairs. Returns as cap_rows does."""
    cdef const Args* args = &split.gemm
    cdef Py_ssize_t outliers = cap_rows(split, b, space)
    b.form, b.depth, b.fetches, b.corrections = QUADS, args.depth, args.fetches, NULL
    if outliers > 0:
        b.corrections = space + split.corrections_offset
        memset(<char*>b.corrections, 0, b.rows * CORRECTION_VECTORS * VECTOR_BYTES)
    elif outliers < 0:
        widen_rows(split, b, space + split.rows_offset)
        b.form = PAIRS
        b.depth = ceil_div(args.tap_size * args.geometry.rows.kernel * args.geometry.columns.kernel,
                           PAIRS)
        b.fetches = NAMED_WEIGHTS if args.fetches == WEIGHTS else args.fetches
    fill_pointers(b.inputs, space + split.rows_offset, 16 // b.form * args.depth, b.rows)
    return outliers


cdef inline void prepare_panel(const SplitArgs* split, Block* b, char* space, Py_ssize_t outliers,
                               int vectors) noexcept nogil:
    if outliers < 0:
        widen_panel(<vi*>(space + split.panel_offset), <const vi*>b.weights, split.gemm.depth,
                    vectors)
        b.weights = space + split.panel_offset
    else:
        multiply_outliers(<vi*>b.corrections, <const Outlier*>(space + split.outliers_offset),
                          outliers, <const vi*>b.weights, vectors)


cdef void run_split(const void* configured, const Window* window, char** tensors,
                    const ThreadInfo* thread) noexcept nogil:
    cdef const SplitArgs* split = <const SplitArgs*>configured
    cdef const Args* args = &split.gemm
    cdef const Geometry* shape = &args.geometry
    cdef Range channels = clipped(&window.dims[0], shape.out_channels)
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    cdef Py_ssize_t group, pixel, channel, first_vector, outliers
    cdef char* space = thread.working_space
    cdef Block b
    memset(&b, 0, sizeof(b))
    b.outputs = <char**>space
    b.inputs = <const char**>(b.outputs + args.block_rows)
    b.segments, b.tile_rows, b.itemsize, b.stage = 1, args.tile_rows, 1, &args.stage
    for group in range(window.dims[2].start, window.dims[2].end):
        pixel, first_vector = pixels.start, group * ceil_div(shape.out_channels, LANES)
        while pixel < pixels.end:
            b.rows = min(args.block_rows, pixels.end - pixel)
            gather(&b, space + args.patches_offset, NULL, args,
                   tensors[1] + group * args.input_group_stride,
                   tensors[0] + group * args.output_group_stride, pixel)
            outliers, channel = split_block(split, &b, space), channels.start
            while channel < channels.end:
                aim_at_panel(&b, args, <const char*>args.weights
                             + first_vector * args.depth * VECTOR_BYTES, channel, channels, 0)
                b.table = (<const char*>args.stage.table
                           + (first_vector + channel // LANES) * PLANES * VECTOR_BYTES)
                if b.vectors == 2:
                    prepare_panel(split, &b, space, outliers, 2)
                else:
                    prepare_panel(split, &b, space, outliers, 1)
                multiply(&b)
                channel += b.columns
            if args.epilogue.finish:
                finish_block(&b, args, group, channels)
            pixel += b.rows


split_address = <size_t>run_split if HAS_SMALL_QUAD_DOT else 0
