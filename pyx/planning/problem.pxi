# What a row of a table of convolution kernels is given, and what it must answer.

cdef enum:
    SAME = -1  # As an axis's padding, until its size is known.

ctypedef struct Image:
    Py_ssize_t sizes[3]  # Batches, rows and columns.
    Py_ssize_t strides[3]
    Py_ssize_t channels, channel_stride

ctypedef struct Problem:
    Geometry geometry  # Its channel counts are one group's.
    Py_ssize_t groups, input_group_stride, output_group_stride
    Py_ssize_t input_channel_stride, output_channel_stride
    int itemsize, output_itemsize
    bint is_planar  # Whether a kernel is to take each channel as a plane of its own.
    bint input_is_near  # Whether a chain keeps it in L2.
    Py_ssize_t team, l2_size


cdef int describe_machine(Problem* problem) except -1:
    problem.team, problem.l2_size = planning_threads(), cpu.l2_size()
    problem.input_is_near = False


cdef inline Axis line_of(Py_ssize_t size, Py_ssize_t input_stride,
                         Py_ssize_t output_stride) noexcept:
    """The axis of a layer whose every output reads the input at its own place."""
    return Axis(size, size, 1, 1, 1, 0, input_stride, output_stride)


cdef inline Py_ssize_t reach(const Axis* axis, Py_ssize_t outputs) noexcept:
    """How many inputs that many adjacent outputs span."""
    return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1


cdef inline Py_ssize_t pixels_of(const Geometry* geometry) noexcept:
    return geometry.batches * geometry.rows.out_size * geometry.columns.out_size


cdef inline Py_ssize_t taps_of(const Geometry* geometry) noexcept:
    return geometry.rows.kernel * geometry.columns.kernel


cdef int check_not_empty(const Geometry* geometry) except -1:
    if pixels_of(geometry) == 0:
        raise ValueError("an empty output has no kernel")


cdef flops_of(const Geometry* geometry, Py_ssize_t weights):
    return <object>pixels_of(geometry) * (2 * weights)


cdef Image image_of(info) except *:
    """A matrix product's (..., K) is one too. Above four dimensions, it must be dense."""
    cdef tuple shape = shape_of(info), strides = strides_of(info)
    cdef Py_ssize_t axis, rank = len(shape)
    cdef Image image
    if not 0 < rank == len(strides):
        raise ValueError(f"a tensor of shape {shape} and strides {strides} has no channels")
    for axis in range(3):
        image.sizes[axis], image.strides[axis] = 1, 0
    image.channels, image.channel_stride = shape[rank - 1], strides[rank - 1]
    if rank > 4:
        for axis in range(rank - 1):
            image.sizes[2] *= <Py_ssize_t>shape[axis]
        image.strides[2] = image.channels * itemsize_of(info)
        return image
    for axis in range(rank - 1):
        image.sizes[4 - rank + axis], image.strides[4 - rank + axis] = shape[axis], strides[axis]
    return image


cdef void place_axis(Axis* axis, const Image* output, const Image* x, int index) noexcept:
    axis.size, axis.input_stride = x.sizes[index], x.strides[index]
    axis.out_size, axis.output_stride = output.sizes[index], output.strides[index]
    if axis.pad == SAME:
        axis.pad = max(0, reach(axis, axis.out_size) - axis.size) // 2


cdef int place_images(Geometry* geometry, Image output, Image x) except -1:
    """Completes a geometry that has its filter and channels."""
    if <double>output.sizes[0] * output.sizes[1] * output.sizes[2] * output.channels >= 2.0 ** 62:
        shape = output.sizes[0], output.sizes[1], output.sizes[2], output.channels
        raise MemoryError(f"cannot allocate an output of shape {shape}")
    geometry.batches = output.sizes[0]
    geometry.input_batch_stride, geometry.output_batch_stride = x.strides[0], output.strides[0]
    place_axis(&geometry.rows, &output, &x, 1)
    place_axis(&geometry.columns, &output, &x, 2)


cdef class Operands:
    """Packed weights, and the other arguments that no shape changes. `epilogue` is what
    Epilogue.struct gives, and `stage` a PackedStage."""

    cdef size_t run, weights, bias, repeat_pattern
    cdef Py_ssize_t size
    cdef Stage stage
    cdef Epilogue epilogue
    cdef int flip, zero_point, row_sum_factor
    cdef tuple keep

    def __init__(self, size_t run, weights, epilogue, *, bias=None, stage=None,
                 repeat_pattern=None, int flip=0, int zero_point=0, int row_sum_factor=0):
        self.run, self.weights, self.size = run, address_of(weights), weights.nbytes
        self.epilogue = epilogue[0]
        self.flip, self.zero_point, self.row_sum_factor = flip, zero_point, row_sum_factor
        self.keep = weights, bias, stage, repeat_pattern, epilogue[1]
        if bias is not None:
            self.bias = address_of(bias)
        if stage is not None:
            self.stage = stage.struct
        if repeat_pattern is not None:
            self.repeat_pattern = address_of(repeat_pattern)


cdef void allow_fetching(Sharing* sharing, Operands operands, const Problem* problem) noexcept:
    """For weights that are packed one vector of channels after another. A network does not see
    what is changed in `sharing` after this."""
    if problem.groups > 1:
        return
    if not sharing.has_network_schedule:
        keep_for_network(sharing)
    cdef Py_ssize_t columns = round_up(problem.geometry.out_channels, LANES)
    sharing.network_schedule.weights = Weights(<const char*>operands.weights, columns,
                                               operands.size // columns, problem.l2_size // 4)


cdef class Row:
    """The part of a table's row that depends on the shape. Python subclasses give the rest.

    A panel is how many vectors of output channels lie together in the packed weights. Where a
    row has a choice, `given` is the panel that it must use, or 0 for the best.
    """

    cdef int panel(self, const Problem* problem, int given) except -1:
        return 1

    cdef double estimate(self, const Problem* problem, int given) except -1:
        """In cycles on one thread."""
        raise NotImplementedError

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        raise NotImplementedError

    cdef int band_dimension(self) noexcept:
        """The dimension along which a window can select rows of the output, or 0 if none can."""
        return 0
