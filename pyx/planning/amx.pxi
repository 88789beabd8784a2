# The cost and blocking of AMX's kernels.

cimport amx_layout as amx

# In the units of the target's estimates, which come to two for a cycle of a Sapphire Rapids Xeon,
# and less what both spend on memory. Fitted there to the layers of the zoo's networks.
ctypedef struct AmxCosts:
    double line  # Staging one.
    double product, step  # Of a pair of tiles, and of up to four.
    double sums, row  # Storing up to four tiles, and finishing one of their rows.
    double weights  # Streaming a tile of them. Split, they are twice the size of scaled int16's.

# By Kind.
cdef AmxCosts[3] AMX_COSTS = [
    AmxCosts(14, 14, 100, 390, 4, 0),
    AmxCosts(22, 29, 66, 100, 9, 0),
    AmxCosts(34, 114, 0, 150, 10, 750),
]
cdef double AMX_LAUNCH_CYCLES = 2000


cdef class AmxRow(GemmRow):
    cdef readonly int kind

    def __init__(self, int kind):
        GemmRow.__init__(self, QUADS if kind == amx.BYTES else FLOATS, amx.SPAN,
                         min(amx.SPAN // LANES, 4))
        self.kind = kind

    cpdef Py_ssize_t line_values(self) noexcept:
        return amx.LINE if self.kind == amx.BYTES else amx.LINE // 2

    cpdef bint merges_taps(self, Py_ssize_t taps, Py_ssize_t channels) noexcept:
        """Whether a filter row is staged as one tap, which must save a fifth of the steps."""
        cdef Py_ssize_t each = self.line_values()
        return 5 * ceil_div(taps * channels, each) <= 4 * taps * ceil_div(channels, each)

    cdef double tiles_cycles(self, Py_ssize_t rows, Py_ssize_t steps, Py_ssize_t columns) noexcept:
        cdef const AmxCosts* cost = &AMX_COSTS[self.kind]
        cdef double down = ceil_div(rows, amx.SIDE), across = ceil_div(columns, amx.SIDE)
        cdef double sets = ceil_div(rows, amx.SPAN), panels = ceil_div(columns, amx.SPAN)
        return (across * steps * down * cost.product
                + panels * (sets * (steps * cost.step + cost.sums) + rows * cost.row))

    cdef double cycles(self, Py_ssize_t pixels, Py_ssize_t depth, Py_ssize_t columns) noexcept:
        """Both operands are converted, and each panel's last sums are waited for."""
        cdef Py_ssize_t steps = ceil_div(depth, self.line_values())
        cdef double lines = <double>steps * (pixels + round_up(columns, amx.SIDE))
        return (self.tiles_cycles(pixels, steps, columns) + lines * AMX_COSTS[self.kind].line
                + 800.0 * ceil_div(columns, amx.SPAN))

    cdef int panel(self, const Problem* problem, int given) except -1:
        return 1

    cdef void describe(self, GemmArgs* args, const Problem* problem) noexcept:
        """The fields that decide the layout."""
        cdef const Axis* columns = &args.geometry.columns
        cdef Py_ssize_t taps, channels = problem.geometry.channels
        args.geometry, args.conversion = problem.geometry, self.kind
        args.tap_size = channels * problem.itemsize
        taps = columns.kernel
        if self.merges_taps(taps, channels):
            taps, channels = 1, taps * channels
        args.segments = args.geometry.rows.kernel * taps
        args.depth = ceil_div(channels, self.line_values())

    cdef double input_cycles(self, const Problem* problem, const GemmArgs* args) noexcept:
        cdef const Geometry* geometry = &problem.geometry
        cdef amx.Spread down = amx.spread_of(&geometry.rows, geometry.rows.kernel)
        cdef amx.Spread across = amx.spread_of(&geometry.columns, args.segments // down.taps)
        cdef double rows = (<double>geometry.batches * down.phases * across.phases
                            * (geometry.rows.out_size + down.margin)
                            * (geometry.columns.out_size + across.margin))
        cdef double cycles = rows * args.depth * AMX_COSTS[self.kind].line
        if across.taps < geometry.columns.kernel and (
                problem.groups > 1 or geometry.columns.dilation > 1):
            cycles += rows * (80 + 40 * geometry.columns.kernel)
        return problem.groups * cycles

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* geometry = &problem.geometry
        cdef GemmArgs args
        self.describe(&args, problem)
        cdef Py_ssize_t down = amx.spread_of(&geometry.rows, geometry.rows.kernel).margin
        cdef Py_ssize_t across = amx.spread_of(&geometry.columns,
                                               args.segments // geometry.rows.kernel).margin
        cdef Py_ssize_t positions = ((geometry.batches * (geometry.rows.out_size + down) - down)
                                     * (geometry.columns.out_size + across) - across)
        cdef Py_ssize_t steps = args.segments * args.depth
        return AMX_LAUNCH_CYCLES + self.input_cycles(problem, &args) + problem.groups * (
            800 + self.tiles_cycles(positions, steps, geometry.out_channels)
            + AMX_COSTS[self.kind].weights * steps * ceil_div(geometry.out_channels, amx.SIDE))

    cdef Sharing sharing(self, const Problem* problem, bint is_flat,
                         Py_ssize_t weights_size) except *:
        """Threads that split the channels each stage all of the input."""
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t pixels = pixels_of(geometry)
        cdef GemmArgs args
        self.describe(&args, problem)
        cdef double cycles = self.estimate(problem, 0), staging = self.input_cycles(problem, &args)
        cdef double handed_over = pixels * (
            <double>geometry.channels * problem.itemsize
            + <double>geometry.out_channels * problem.output_itemsize / problem.team)
        cdef Extent[3] extents
        extents[0] = Extent(geometry.out_channels, self.vectors * LANES, 1,
                            HANDOVER_CYCLES_PER_BYTE * handed_over + staging)
        extents[1] = Extent(pixels, 1, amx.SIDE,
                            rereading_cycles(weights_size // problem.groups, cycles, problem.team))
        extents[2] = Extent(problem.groups, 1, 1, 0)
        cdef Product product = Product(cycles, staging, weights_size, amx.SPAN, AMX_LAUNCH_CYCLES)
        return shared_product(&product, extents, 3, problem)

    cdef Py_ssize_t block_positions(self, const GemmArgs* args, bint are_few,
                                    Py_ssize_t l2_size) noexcept:
        """Few weights stay in L2 beside a small block, which a margin makes worth enlarging. Many
        come from far away for each block, so then it takes most of L2."""
        if are_few and args.is_flat and self.kind == amx.BYTES:
            return amx.SPAN
        cdef const Geometry* geometry = &args.geometry
        cdef amx.Spread down = amx.spread_of(&geometry.rows, geometry.rows.kernel)
        cdef amx.Spread across = amx.spread_of(&geometry.columns, args.segments // down.taps)
        cdef Py_ssize_t size = (down.phases * across.phases * max(args.depth, 1)
                                * amx.parts_of(self.kind) * amx.LINE * amx.SPAN)
        cdef Py_ssize_t budget = l2_size // 16 if are_few else l2_size * 5 // 8
        cdef Py_ssize_t most = 8 if are_few and not down.margin else 32
        if are_few and down.margin:
            budget *= 2
        return amx.SPAN * max(2, min(budget // size, most))

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef GemmArgs args
        cdef const Axis* columns = &args.geometry.columns
        cdef bint are_few = operands.size // problem.groups <= problem.l2_size // 2
        fill_gemm_args(&args, problem, operands)
        self.describe(&args, problem)
        flatten(&args.geometry)
        args.is_flat = is_pointwise(&args.geometry.rows) and is_pointwise(columns)
        args.taps_adjoin = columns.dilation == 1 and columns.input_stride == args.tap_size
        args.block_rows = self.block_positions(&args, are_few, problem.l2_size)
        args.fetches = INPUTS if are_few else WEIGHTS
        cdef Sharing sharing = self.sharing(problem, args.is_flat, operands.size)
        allow_fetching(&sharing, operands, problem)
        return gemm_kernel(name, &args, problem, operands, &sharing, amx.staging_layout(&args).size)
