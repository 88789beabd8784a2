# The cost and the bands of the planar and grouped kernels.
# The costs were checked with benchmarks/planar.py, on a Skylake Xeon.

from staged_args cimport (GROUPED_RUN, MIXING_VECTORS, PLANAR_LINES, GroupedArgs, Phases,
                          PlanarArgs, StagedArgs)

cdef enum:
    STAGED_FLOATS = 5 << 10  # What a band should keep in L1.
    PLANAR_WIDTH = 256  # The elements in a band's row, and the least that streams well.


cdef Phases phases_of(const Axis* axis, Py_ssize_t widest_gap) noexcept:
    """Taps that lie further apart than a band is long get a phase each, so scratch is bounded."""
    cdef Py_ssize_t common = axis.stride, rest = axis.dilation
    while rest:
        common, rest = rest, common % rest
    cdef Py_ssize_t gap = axis.dilation // common
    cdef Py_ssize_t count = axis.kernel if gap > widest_gap else min(axis.kernel,
                                                                     axis.stride // common)
    return Phases(count, gap, (axis.kernel - 1) // count * gap)


cdef inline Py_ssize_t even_part(Py_ssize_t size, Py_ssize_t most, Py_ssize_t unit) noexcept:
    """The length, in whole units, of the fewest equal parts of about `most` at most."""
    return round_up(ceil_div(size, ceil_div(size, round_up(max(most, 1), unit))), unit)


cdef void start_staged(StagedArgs* args, const Problem* problem, Py_ssize_t widest_gap) noexcept:
    args.geometry, args.groups, args.itemsize = problem.geometry, problem.groups, problem.itemsize
    args.geometry.rows.out_size = max(1, args.geometry.rows.out_size)
    args.geometry.columns.out_size = max(1, args.geometry.columns.out_size)
    args.down = phases_of(&args.geometry.rows, PLANAR_LINES)
    args.across = phases_of(&args.geometry.columns, widest_gap)


cdef staged_kernel(name, StagedArgs* args, size_t size, const Problem* problem, Operands operands,
                   double cycles, Extent channels, Py_ssize_t column_step, Py_ssize_t row_granule,
                   Py_ssize_t working_size):
    """`args` begins a struct of `size` bytes."""
    cdef const Geometry* shape = &problem.geometry
    cdef Py_ssize_t depth = args.geometry.channels, outputs = problem.groups * shape.out_channels
    args.weights, args.bias, args.stage = operands.weights, operands.bias, operands.stage
    args.epilogue = operands.epilogue
    args.flip, args.zero_point = operands.flip, operands.zero_point
    cdef Extent[4] extents
    extents[0] = channels
    extents[1] = Extent(args.geometry.columns.out_size, column_step, 1, 0.05 * cycles)
    extents[2] = Extent(args.geometry.rows.out_size, 1, row_granule, 0)
    extents[3] = Extent(args.geometry.batches, 1, 1, 0)
    cdef Sharing sharing = shared_out(cycles, extents, 4, problem.team)
    return new_kernel(name, routine(<Run>operands.run, args, size), &sharing, working_size,
                      operands.keep, flops_of(shape, taps_of(shape) * depth * outputs))


cdef class PlanarRow(Row):
    """Depthwise if `tile_channels` is 1. Its panel is 2 where channels are interleaved."""

    cdef readonly int tile_channels

    def __init__(self, int tile_channels):
        self.tile_channels = tile_channels

    cdef int panel(self, const Problem* problem, int given) except -1:
        return 1 + (self.tile_channels == 1 and not problem.is_planar
                    and problem.groups * problem.geometry.out_channels > 1)

    cdef void lay_out_depthwise(self, PlanarArgs* args, const Problem* problem) noexcept:
        cdef StagedArgs* s = &args.staged
        cdef Geometry* shape = &s.geometry
        cdef Py_ssize_t channels = s.groups * shape.channels
        cdef Py_ssize_t outputs = s.groups * shape.out_channels
        s.groups, shape.channels, shape.out_channels = channels, 1, outputs // channels
        if not problem.is_planar:
            args.period, args.multiplier = outputs, shape.out_channels
            s.groups = shape.out_channels = 1
        cdef bint is_tall = 2 * shape.rows.out_size > PLANAR_LINES
        cdef Py_ssize_t width = PLANAR_WIDTH * (1 if is_tall else PLANAR_LINES)
        s.band_columns = even_part(shape.columns.out_size, width // args.period, LANES)
        s.pitch = (min(s.band_columns, shape.columns.out_size) + s.across.halo) * args.period
        if is_tall:
            args.line = s.pitch = round_up(s.pitch, LANES)
        else:
            args.line = args.period * LANES
        s.band_rows = even_part(
            shape.rows.out_size, STAGED_FLOATS // ((1 + s.down.count * s.across.count) * s.pitch)
            - (PLANAR_LINES - 1) * is_tall, PLANAR_LINES if is_tall else 1)

    cdef void lay_out_mixing(self, PlanarArgs* args) noexcept:
        cdef StagedArgs* s = &args.staged
        cdef Geometry* shape = &s.geometry
        flatten(shape)
        cdef Py_ssize_t planes = shape.channels * s.down.count * s.across.count
        cdef Py_ssize_t most = max(STAGED_FLOATS // (planes + self.tile_channels), PLANAR_WIDTH)
        s.band_columns = min(shape.columns.out_size,
                             even_part(shape.columns.out_size, most, MIXING_VECTORS * LANES))
        s.pitch = s.band_columns + s.across.halo
        s.band_rows = even_part(shape.rows.out_size, max(most // s.pitch, 2 * s.down.halo), 1)

    cdef void lay_out(self, PlanarArgs* args, const Problem* problem) noexcept:
        cdef StagedArgs* s = &args.staged
        memset(args, 0, sizeof(PlanarArgs))
        start_staged(s, problem, PLANAR_WIDTH)
        args.period, args.multiplier, args.tile_channels = 1, 1, self.tile_channels
        args.input_channel_stride = problem.input_channel_stride
        args.output_channel_stride = problem.output_channel_stride
        if self.tile_channels == 1:
            self.lay_out_depthwise(args, problem)
        else:
            self.lay_out_mixing(args)
            args.mixes_in_place = (
                problem.is_planar and s.itemsize == s.geometry.columns.input_stride == 4
                and is_line(&s.geometry.rows) and is_line(&s.geometry.columns)
                and s.geometry.channels >= s.geometry.out_channels
                and s.band_columns >= MIXING_VECTORS * LANES)
        # An odd number of cache lines, so that planes fall in different sets.
        s.plane = round_up((s.band_rows + s.down.halo) * s.pitch + LANES, 16) | 16
        args.results_size = round_up(
            round_up(s.band_rows * s.pitch, max(1, PLANAR_LINES * args.line)) + VECTOR_BYTES, 16)
        args.raw_size = round_up(s.pitch, 16)
        s.staged_size = (s.geometry.channels * s.down.count * s.across.count * s.plane
                         + args.results_size - s.band_rows * s.pitch // 16 * 16)

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef PlanarArgs args
        self.lay_out(&args, problem)
        cdef const StagedArgs* s = &args.staged
        cdef const Geometry* shape = &s.geometry
        cdef double bands = (<double>shape.batches * s.groups
                             * ceil_div(shape.rows.out_size, s.band_rows)
                             * ceil_div(shape.columns.out_size, s.band_columns))
        cdef double vectors = ceil_div(s.band_rows * s.pitch, max(LANES, PLANAR_LINES * args.line))
        cdef double staged = (<double>shape.channels * s.down.count * s.across.count
                              * (s.band_rows + s.down.halo) * (ceil_div(s.pitch, LANES) + 2))
        cdef bint is_scattered = self.tile_channels > 1 and not problem.is_planar
        cdef bint is_gathered = is_scattered or args.multiplier > 1 or (
            shape.columns.stride > (2 if args.period == 1 else 1))
        # Deep bands are read from L2 again for each tile of outputs. In place, the weights are.
        cdef bint is_deep = (4.0 * shape.channels * shape.out_channels > problem.l2_size / 2
                             if args.mixes_in_place else s.staged_size > 5 * STAGED_FLOATS)
        cdef double per_product = 1.7 if is_deep else 1.1
        cdef double per_vector = (per_product * taps_of(shape) * shape.channels + 4
                                  + 20 * LANES * is_scattered)
        if self.tile_channels == 1:
            vectors *= PLANAR_LINES * args.line // LANES
            per_vector = 1.2 * taps_of(shape) + (9 if problem.itemsize == 1 else 4)
        cdef double cycles = bands * (
            round_up(shape.out_channels, self.tile_channels) * vectors * per_vector
            + staged * (4 * LANES if is_gathered else 3) + 100)
        # Whole vectors of interleaved channels need no staging, which then overflows L1.
        return cycles * (0.8 if LANES == 16 else 0.5) * (3 if args.period >= LANES else 1)

    cdef int band_dimension(self) noexcept:
        return 2 if self.tile_channels == 1 else 0

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef PlanarArgs args
        self.lay_out(&args, problem)
        cdef const Geometry* shape = &args.staged.geometry
        cdef double cycles = self.estimate(problem, 0)
        cdef Py_ssize_t tiles = ceil_div(shape.out_channels, self.tile_channels)
        args.fetches_ahead = (2.0 * pixels_of(shape) * problem.groups * problem.itemsize
                              * problem.geometry.out_channels > problem.l2_size / 2)
        cdef Py_ssize_t floats = (args.staged.staged_size + self.tile_channels * args.results_size
                                  + args.raw_size)
        # Threads that split a group's outputs each stage all of its inputs. Those that split the
        # rows of planes each start every plane.
        cdef Extent planes = Extent(args.staged.groups * tiles, 1, 1, (
            0.1 if args.staged.groups < problem.team else -0.02) * cycles)
        return staged_kernel(
            name, &args.staged, sizeof(args), problem, operands, cycles, planes, LANES,
            PLANAR_LINES if self.tile_channels == 1 else 1,
            4 * floats + 2 * sizeof(Py_ssize_t) * taps_of(shape) * shape.channels)


cdef class GroupedRow(Row):
    """`span` is how many adjacent input channels a vector multiplies at once."""

    cdef readonly int span

    def __init__(self, int span):
        self.span = span

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* shape = &problem.geometry
        cdef double runs = (<double>shape.batches * round_up(
            shape.rows.out_size * ceil_div(shape.columns.out_size, GROUPED_RUN), 2))
        cdef double products = taps_of(shape) * shape.channels
        cdef double per_pixel = (products * (1.5 if taps_of(shape) == 1 else 1.2)
                                 + 5 * self.span + 8 + 5 * (problem.itemsize == 1))
        return (runs * GROUPED_RUN * ceil_div(problem.groups * shape.out_channels, LANES)
                * per_pixel * (0.9 if LANES == 16 else 0.45))

    cdef int band_dimension(self) noexcept:
        return 2

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef GroupedArgs args
        cdef StagedArgs* s = &args.staged
        cdef const Geometry* shape = &s.geometry
        memset(&args, 0, sizeof(args))
        start_staged(s, problem, 4 * GROUPED_RUN)
        args.span = self.span
        cdef Py_ssize_t groups = ceil_div(LANES, shape.out_channels) + (
            LANES % shape.out_channels != 0 and shape.out_channels % LANES != 0)
        cdef Py_ssize_t planes = (ceil_div(groups * shape.channels, LANES)
                                  * s.down.count * s.across.count)
        s.band_columns = even_part(shape.columns.out_size, 4 * GROUPED_RUN, GROUPED_RUN)
        s.pitch = (s.band_columns + s.across.halo) * LANES
        s.band_rows = even_part(shape.rows.out_size, max(
            STAGED_FLOATS // (planes * s.pitch) - s.down.halo, 2 * s.down.halo), 2)
        s.plane = (s.band_rows + s.down.halo) * s.pitch
        s.staged_size = planes * s.plane
        cdef double cycles = self.estimate(problem, 0)
        cdef Py_ssize_t outputs = problem.groups * shape.out_channels
        # Each thread has weights of its own, but the next layer wants the rows.
        cdef double size = <double>pixels_of(shape) * outputs * problem.itemsize
        cdef Extent channels = Extent(outputs, LANES, 1,
                                      HANDOVER_CYCLES_PER_BYTE * size / problem.team)
        return staged_kernel(
            name, s, sizeof(args), problem, operands, cycles, channels, GROUPED_RUN, 1,
            4 * s.staged_size + sizeof(Py_ssize_t) * taps_of(shape))
