# The kernels that walk a loop nest: their windows and splits, and the strided copy's three paths.

# Columns are shared out in runs that fill whole vectors and cache lines.
COLUMN_STEP = 64
# A core copies about this much per cycle, once the data is beyond its L1 cache.
BYTES_PER_CYCLE = 16

cdef enum:
    # With this many iterations, a few threads' shares are nearly equal.
    ENOUGH_ITERATIONS = 16
    # A shorter contiguous run is copied as one cell, which leaves the kernel two more loops to run.
    CELL_BYTES = 64

# A routine is made once with a blank walk. Each shape's is then written over it, in its bytes.
cdef dict BLANK_WALK = {"strides": [[-1] * MAX_DIMENSIONS] * OPERANDS,
                        "extents": [-1] * MAX_DIMENSIONS, "operands": -1}
cdef bytes BLANK_BYTES = b"\xff" * (8 * MAX_DIMENSIONS * (OPERANDS + 1) + 4)


cdef class Walker:
    """A kernel's arguments but for its loop nest. Its methods give the kernel for a nest.

    `cycles` and `flops` are rough costs of one point of the nest.
    """

    cdef object name, run, flops, keep
    cdef bytes args
    cdef Py_ssize_t walk_offset
    cdef Py_ssize_t steps[MAX_DIMENSIONS]
    cdef double cycles

    def __init__(self, name, make_routine, dict arguments not None, *, double cycles,
                 steps=(COLUMN_STEP,), flops=0, keep=None):
        cdef int d
        self.name, self.cycles, self.flops, self.keep = name, cycles, flops, keep
        self.run, self.args = make_routine({"walk": BLANK_WALK, **arguments})
        self.walk_offset = self.args.index(BLANK_BYTES)
        for d in range(MAX_DIMENSIONS):
            self.steps[d] = steps[d] if d < len(steps) else 1
            if self.steps[d] < 1:
                raise ValueError(f"steps are {steps}; expected each to be at least 1")

    cdef kernel(self, const Nest* nest):
        if not 0 < nest.count <= MAX_DIMENSIONS:
            raise ValueError(f"the arrays have {nest.count} axes that cannot be merged; "
                             f"expected at most {MAX_DIMENSIONS}")
        cdef Sharing sharing = unshared(nest.count)
        cdef Py_ssize_t iterations, most = 0, points = 1, team = planning_threads()
        cdef int d, operand
        cdef Walk walk
        memset(&walk, 0, sizeof(walk))
        walk.operands = nest.operands
        for d in range(MAX_DIMENSIONS):
            walk.extents[d] = nest.loops[d].extent if d < nest.count else 1
        for d in range(nest.count):
            for operand in range(OPERANDS):
                walk.strides[operand][d] = nest.loops[d].strides[operand]
            points *= walk.extents[d]
            sharing.window.dims[d] = covering(walk.extents[d], self.steps[d])
            iterations = min(num_iterations(&sharing.window.dims[d]), <Py_ssize_t>ENOUGH_ITERATIONS)
            if iterations >= most or splits_evenly(iterations, team):
                sharing.dimension, most = d, max(most, iterations)
        iterations = num_iterations(&sharing.window.dims[sharing.dimension])
        sharing.mws = mws_for(self.cycles * points, iterations, team)
        allow_cuts(&sharing, self.cycles * points, 1, 0)
        args = PyBytes_FromStringAndSize(self.args, len(self.args))
        memcpy(PyBytes_AS_STRING(args) + self.walk_offset, &walk, sizeof(walk))
        return new_kernel(self.name, (self.run, args), &sharing, 0, self.keep, self.flops * points)

    def over(self, axes):
        cdef Nest nest
        take_axes(&nest, axes)
        return self.kernel(&nest)

    def elementwise(self, output, x):
        cdef Nest nest
        take_elementwise(&nest, output, x)
        return self.kernel(&nest)

    def binary(self, output, a, b):
        cdef Nest nest
        take_binary(&nest, output, a, b)
        return self.kernel(&nest)

    def image(self, output, x):
        cdef Nest nest
        take_image(&nest, output, x)
        return self.kernel(&nest)


def walking_kernel(name, make_routine, axes, arguments, *, cycles, steps=(COLUMN_STEP,), flops=0,
                   keep=None):
    """For arguments that change with the shape, and so leave no use for a Walker."""
    walker = Walker(name, make_routine, arguments, cycles=cycles, steps=steps, flops=flops,
                    keep=keep)
    return walker.over(axes)


cdef dict copiers = {}


cdef Walker copier(str path, Py_ssize_t itemsize, Py_ssize_t cell):
    key = path, itemsize, cell
    if key not in copiers:
        step, cycles = max(COLUMN_STEP // cell, 1), cell / BYTES_PER_CYCLE
        copiers[key] = Walker(
            f"{cpu.ISA}_x{8 * itemsize}_{path}", cpu.kernels("movement").copy, {"size": cell},
            cycles={"copy": cycles, "copy_strided": cycles + 0.5, "transpose": 2 * cycles}[path],
            steps=(step, step) if path == "transpose" else (step,))
    return copiers[key]


cdef void sort_by_output(Nest* nest) noexcept:
    cdef int d, place
    for d in range(1, nest.count):
        place = d
        while place and abs(nest.loops[place - 1].strides[0]) > abs(nest.loops[d].strides[0]):
            place -= 1
        move_inwards(nest, d, place)


cdef inline bint is_run(const Loop* loop, Py_ssize_t size) noexcept:
    return loop.strides[0] == size and loop.strides[1] == size


def copy_kernel(output, x):
    """output[...] = x, for any strides on either side."""
    cdef Py_ssize_t itemsize = itemsize_of(x), cell = itemsize
    cdef Nest nest
    cdef int d
    take_pair(&nest, output, x)
    sort_by_output(&nest)
    merge(&nest)
    if nest.count > 1 and is_run(nest.loops, cell) and nest.loops[0].extent * cell <= CELL_BYTES:
        cell *= nest.loops[0].extent
        nest.count -= 1
        for d in range(nest.count):
            nest.loops[d] = nest.loops[d + 1]
    if not nest.count:
        make_columns_dense(&nest, one_element(cell, cell, 0), False)
    if is_run(nest.loops, cell):
        return copier("copy", itemsize, cell).kernel(&nest)
    for d in range(1, nest.count):
        if nest.loops[0].strides[0] == cell and nest.loops[d].strides[1] == cell:
            move_inwards(&nest, d, 1)
            return copier("transpose", itemsize, cell).kernel(&nest)
    return copier("copy_strided", itemsize, cell).kernel(&nest)
