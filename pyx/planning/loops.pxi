# Turns shapes and strides into the loop nest that the kernels in pyx/kernels/layers walk.

cdef enum:
    MOST_AXES = 64  # NumPy's

ctypedef struct Loop:
    Py_ssize_t extent
    Py_ssize_t strides[OPERANDS]  # Those beyond the nest's operands are 0.

# Innermost first, as in a window.
ctypedef struct Nest:
    int count, operands
    Loop loops[MOST_AXES + 1]

LoopAxis = namedtuple("Axis", ["extent", "strides"], module="armcore.ops.walk")
LoopAxis.__doc__ = "One loop. `strides` are in bytes: the output's, then each input's."

cdef object new_tuple = tuple.__new__


# A TensorInfo is read by position, which is several times quicker than by name.
cdef inline tuple shape_of(info):
    return <tuple?>info[0]


cdef inline tuple strides_of(info):
    return <tuple?>info[1]


cdef inline Py_ssize_t itemsize_of(info) except -1:
    return info[2].itemsize


cdef int start_nest(Nest* nest, Py_ssize_t count, Py_ssize_t operands) except -1:
    if count > MOST_AXES or operands > OPERANDS:
        raise ValueError(f"a loop nest has at most {MOST_AXES} axes and {OPERANDS} operands, "
                         f"got {count} and {operands}")
    nest.count, nest.operands = count, operands
    memset(nest.loops, 0, count * sizeof(Loop))


cdef int take_extents(Nest* nest, tuple shape, Py_ssize_t operands) except -1:
    cdef int axis
    start_nest(nest, len(shape), operands)
    for axis in range(nest.count):
        nest.loops[nest.count - 1 - axis].extent = shape[axis]


cdef int take_strides(Nest* nest, int operand, tuple strides) except -1:
    cdef int axis
    if len(strides) != nest.count:
        raise ValueError(f"strides {strides} do not go with a shape of {nest.count} axes")
    for axis in range(nest.count):
        nest.loops[nest.count - 1 - axis].strides[operand] = strides[axis]


cdef int take_broadcast_strides(Nest* nest, int operand, info) except -1:
    cdef tuple shape = shape_of(info), strides = strides_of(info)
    cdef Py_ssize_t axis, rank = len(shape)
    if not len(strides) == rank <= nest.count:
        raise ValueError(f"shape {shape} does not broadcast to one of {nest.count} axes")
    for axis in range(rank):
        if shape[axis] != 1:
            nest.loops[rank - 1 - axis].strides[operand] = strides[axis]


cdef int take_axes(Nest* nest, axes) except -1:
    cdef list given = list(axes)
    cdef int d, operand
    start_nest(nest, len(given), len(given[0][1]) if given else 0)
    for d in range(nest.count):
        nest.loops[d].extent, strides = given[d][0], given[d][1]
        for operand in range(nest.operands):
            nest.loops[d].strides[operand] = strides[operand]


cdef list axes_in(const Nest* nest):
    cdef int d, operand
    cdef list axes = []
    for d in range(nest.count):
        strides = [nest.loops[d].strides[operand] for operand in range(nest.operands)]
        axes.append(new_tuple(LoopAxis, (nest.loops[d].extent, tuple(strides))))
    return axes


cdef bint continues(const Loop* inner, const Loop* outer) noexcept:
    cdef int operand
    for operand in range(OPERANDS):
        if outer.strides[operand] != inner.extent * inner.strides[operand]:
            return False
    return True


cdef void merge(Nest* nest) noexcept:
    cdef int d, count = 0
    for d in range(nest.count):
        if count and continues(&nest.loops[count - 1], &nest.loops[d]):
            nest.loops[count - 1].extent *= nest.loops[d].extent
        elif nest.loops[d].extent != 1:
            nest.loops[count] = nest.loops[d]
            count += 1
    nest.count = count


cdef void move_inwards(Nest* nest, int source, int target) noexcept:
    cdef Loop moved = nest.loops[source]
    cdef int d
    for d in range(source, target, -1):
        nest.loops[d] = nest.loops[d - 1]
    nest.loops[target] = moved


cdef Loop one_element(Py_ssize_t output_size, Py_ssize_t a_size, Py_ssize_t b_size) noexcept:
    cdef Loop loop
    loop.extent, loop.strides[0], loop.strides[1], loop.strides[2] = 1, output_size, a_size, b_size
    return loop


cdef void make_columns_dense(Nest* nest, Loop element, bint broadcast) noexcept:
    cdef bint is_dense = nest.count > 0
    cdef Py_ssize_t stride
    cdef int operand
    for operand in range(nest.operands if is_dense else 0):
        stride = nest.loops[0].strides[operand]
        is_dense &= stride == element.strides[operand] or (broadcast and stride == 0)
    if not is_dense:
        nest.loops[nest.count] = element
        move_inwards(nest, nest.count, 0)
        nest.count += 1


cdef int take_pair(Nest* nest, output, x) except -1:
    take_extents(nest, shape_of(output), 2)
    take_strides(nest, 0, strides_of(output))
    take_strides(nest, 1, strides_of(x))


cdef int take_elementwise(Nest* nest, output, x) except -1:
    take_pair(nest, output, x)
    merge(nest)
    make_columns_dense(nest, one_element(itemsize_of(output), itemsize_of(x), 0), False)


cdef int take_binary(Nest* nest, output, a, b) except -1:
    take_extents(nest, shape_of(output), 3)
    take_strides(nest, 0, strides_of(output))
    take_broadcast_strides(nest, 1, a)
    take_broadcast_strides(nest, 2, b)
    merge(nest)
    make_columns_dense(nest, one_element(itemsize_of(output), itemsize_of(a), itemsize_of(b)), True)


cdef int take_image(Nest* nest, output, x) except -1:
    if len(shape_of(output)) != 4:
        raise ValueError(f"the output has shape {shape_of(output)}; expected (N, H, W, C)")
    take_pair(nest, output, x)
    nest.loops[0].strides[0] = nest.loops[0].strides[1] = itemsize_of(x)
    nest.loops[1].strides[1] = nest.loops[2].strides[1] = 0


def axes_of(shape, *strides):
    """Innermost first, as in a window."""
    cdef Nest nest
    cdef int operand
    take_extents(&nest, tuple(shape), len(strides))
    for operand in range(nest.operands):
        take_strides(&nest, operand, tuple(strides[operand]))
    return axes_in(&nest)


def merged(axes):
    """Drops axes of one element, and joins neighbours that every operand crosses evenly."""
    cdef Nest nest
    take_axes(&nest, axes)
    merge(&nest)
    return axes_in(&nest)


def with_dense_columns(axes, sizes, *, bint broadcast=False):
    """Adds an innermost axis of one element, unless every operand is contiguous there already."""
    cdef Nest nest
    take_axes(&nest, [(1, sizes)])
    cdef Loop element = nest.loops[0]
    take_axes(&nest, axes)
    nest.operands = len(sizes)
    make_columns_dense(&nest, element, broadcast)
    return axes_in(&nest)
