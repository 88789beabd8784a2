# Fuses layers over row bands, where the tensors between them overflow L2.
#
# A layer is (what its Op's `prepare` gave, input, output), with the TensorInfo of each tensor.

# To write a byte beyond L2 and read it back, less what the arithmetic hides. From YuNet's profile.
cdef double SPILL_CYCLES_PER_BYTE = 0.2
cdef tuple BAND_ROWS = (16, 12, 8, 4, 2)  # Whole depthwise tiles.
cdef Py_ssize_t LEAST_JOINED_BAND = 4
cdef Py_ssize_t SHORTEST_ROW = 2048  # In bytes, to be worth a call.


cdef class Banded:
    """Configures a kernel that walks an image, for a layer that is no convolution.

    `reads(x)` gives the reach, the stride and the padding above of the rows that it reads. Without
    that, it needs all of its input, and so can only begin a chain.
    """

    cdef object configure, reads

    def __init__(self, configure, reads=None):
        self.configure, self.reads = configure, reads

    def __call__(self, output, x):
        return self.configure(output, x)


cdef class ByRow:
    """Stands for what configures an elementwise kernel, which a chain calls once for each row.

    `other` is the TensorInfo of a second operand, which comes before the input if `is_swapped`.
    One that `leads` does not take its input from the layer before.
    """

    cdef object configure, other
    cdef bint is_swapped, leads

    def __init__(self, configure, other=None, bint is_swapped=False, bint leads=False):
        self.configure, self.other, self.is_swapped = configure, other, is_swapped
        self.leads = leads


cdef Planner banded_planner(layer):
    """The layer's planner, or None if it is no convolution whose rows follow its input's."""
    if not isinstance(layer[0], Planner):
        return None
    cdef Planner planner = layer[0]
    return None if planner.is_matrix or planner.blank.geometry.rows.dilation != 1 else planner


cdef bint suits_rows(layer) except -1:
    """Whether an elementwise layer's rows are long, and lie in runs on both sides."""
    cdef tuple shape = shape_of(layer[2])
    if len(shape) != 4 or shape_of(layer[1]) != shape:
        return False
    return (shape[2] * shape[3] * itemsize_of(layer[2]) >= SHORTEST_ROW
            and itemsize_of(layer[1]) in strides_of(layer[1])[2:]
            and itemsize_of(layer[2]) == strides_of(layer[2])[3])


cdef double passed_on(layer) except -1:
    """The bytes in one image of its output."""
    cdef Image image = image_of(layer[2])
    return <double>image.sizes[1] * image.sizes[2] * image.channels * itemsize_of(layer[2])


cdef bint passes_on_too_much(layer, Py_ssize_t l2_size) except -1:
    return passed_on(layer) > l2_size // 3


cdef bint can_run_bands(layer) except -1:
    """A chain runs one image at a time, but must not displace a better kernel for the batch."""
    if 0 in shape_of(layer[1]) or 0 in shape_of(layer[2]):
        return False
    cdef Planner planner = banded_planner(layer)
    if planner is None:
        return isinstance(layer[0], Banded) or isinstance(layer[0], ByRow) and suits_rows(layer)
    if planner.is_depthwise:
        return True
    cdef Problem problem
    planner.pose(&problem, image_of(layer[2]), image_of(layer[1]))
    if not planner.cheapest(&problem).row.band_dimension():
        return False
    if problem.geometry.batches == 1:
        return True
    problem.geometry.batches = 1
    return planner.cheapest(&problem).row.band_dimension() != 0


cdef Image one_image(info, bint is_inside) except *:
    """Tensors inside a chain lie dense in its working space."""
    cdef Image image = image_of(info)
    image.sizes[0] = 1
    if is_inside:
        image.channel_stride = itemsize_of(info)
        image.strides[2] = image.channels * image.channel_stride
        image.strides[1] = image.sizes[2] * image.strides[2]
        image.strides[0] = image.sizes[1] * image.strides[1]
    return image


cdef one_image_info(info, bint is_inside):
    cdef Image image = one_image(info, is_inside)
    shape = 1, image.sizes[1], image.sizes[2], image.channels
    strides = image.strides[0], image.strides[1], image.strides[2], image.channel_stride
    return info._replace(shape=shape, strides=strides)


cdef bint must_lead(layer) except -1:
    if isinstance(layer[0], ByRow):
        return (<ByRow>layer[0]).leads
    return isinstance(layer[0], Banded) and (<Banded>layer[0]).reads is None


cdef int outline_link(Link* link, layer) except -1:
    """All that does not depend on the kernel."""
    cdef Image output = image_of(layer[2]), x = image_of(layer[1])
    cdef Planner planner = banded_planner(layer)
    cdef Axis rows
    link.input_rows, link.reach, link.stride, link.pad = x.sizes[1], 1, 1, 0
    link.row_size = output.sizes[2] * output.channels * itemsize_of(layer[2])
    if planner is not None:
        rows = planner.blank.geometry.rows
        place_axis(&rows, &output, &x, 1)
        link.reach, link.stride, link.pad = reach(&rows, 1), rows.stride, rows.pad
    elif isinstance(layer[0], Banded) and not must_lead(layer):
        link.reach, link.stride, link.pad = (<Banded>layer[0]).reads(layer[1])


cdef int outline(ChainArgs* args, list layers) except -1:
    cdef int i
    memset(args, 0, sizeof(ChainArgs))
    args.count, args.rows = len(layers), shape_of(layers[len(layers) - 1][2])[1]
    for i in range(args.count):
        outline_link(&args.links[i], layers[i])


cdef one_row(info, Py_ssize_t* steps):
    """`steps` become the bytes to its next row and its next image, which are 0 to broadcast."""
    cdef tuple shape = ((1,) * 4 + shape_of(info))[len(shape_of(info)):]
    cdef tuple strides = ((0,) * 4 + strides_of(info))[len(shape_of(info)):]
    steps[0], steps[1] = strides[1] * (shape[1] > 1), strides[0] * (shape[0] > 1)
    return info._replace(shape=shape[2:], strides=strides[2:])


cdef row_kernel(Link* link, ByRow layer, output, x):
    cdef Py_ssize_t[2] steps
    operands = [one_row(output, steps)]
    link.row_steps[0] = steps[0]
    operands.append(one_row(x, steps))
    link.row_steps[1] = steps[0]
    if layer.other is not None:
        operands.insert(2 - layer.is_swapped, one_row(layer.other, steps))
        link.row_steps[2], link.other_batch_stride = steps[0], steps[1]
        link.has_other, link.is_swapped = True, layer.is_swapped
    return layer.configure(*operands)


cdef Candidate cheapest_in_bands(Planner planner, Problem problem, Py_ssize_t band_rows):
    """A depthwise tile that overhangs a band does so in every one."""
    if planner.is_depthwise:
        problem.geometry.rows.out_size = min(problem.geometry.rows.out_size, band_rows)
    return planner.cheapest(&problem)


cdef configure_link(Link* link, layer, Py_ssize_t band_rows, bint is_first, bint is_last):
    cdef Planner planner = banded_planner(layer)
    cdef Candidate chosen
    cdef Problem problem
    if planner is None:
        output, x = one_image_info(layer[2], not is_last), one_image_info(layer[1], not is_first)
        if isinstance(layer[0], ByRow):
            kernel = row_kernel(link, layer[0], output, x)
        else:
            kernel, link.row_dimension = layer[0](output, x), 2
    else:
        planner.pose(&problem, one_image(layer[2], not is_last), one_image(layer[1], not is_first))
        problem.input_is_near = not is_first
        chosen = cheapest_in_bands(planner, problem, band_rows)
        kernel, link.row_dimension = planner.kernel(chosen, &problem), chosen.row.band_dimension()
        link.has_other, link.other_batch_stride = planner.has_residual, strides_of(layer[2])[0]
    link.run, link.args = kernel.routine[0], <size_t>PyBytes_AS_STRING(kernel.routine[1])
    link.window = window_of(kernel)
    link.row_scale = shape_of(layer[2])[2] if link.row_dimension == 1 else 1
    return kernel


cdef Py_ssize_t place_buffers(ChainArgs* args, Py_ssize_t offset) noexcept:
    """Gives each intermediate the rows that a band of its reader needs, and returns their end."""
    cdef const Link* reader
    cdef Py_ssize_t held
    cdef int i
    for i in range(args.count - 1):
        reader = &args.links[i + 1]
        held = min((args.band_rows - 1) * reader.stride + reader.reach, reader.input_rows)
        args.links[i].buffer_offset = offset
        offset += round_up(held * args.links[i].row_size, 64)
    return offset


cdef inline Py_ssize_t room_for(Py_ssize_t band_rows, Py_ssize_t l2_size) noexcept:
    """Bands of two rows waste a tall tile, so those of four may crowd the cache."""
    return l2_size * (3 if band_rows == LEAST_JOINED_BAND else 2) // 4


cdef chain(list layers, Py_ssize_t l2_size):
    cdef ChainArgs args
    cdef Py_ssize_t scratch_size = 0
    cdef int i, last = len(layers) - 1
    cdef list parts = [], names = []
    outline(&args, layers)
    for args.band_rows in BAND_ROWS:
        if place_buffers(&args, 0) <= room_for(args.band_rows, l2_size):
            break
    flops = 0
    for i in range(last + 1):
        part = configure_link(&args.links[i], layers[i], args.band_rows, i == 0, i == last)
        scratch_size = max(scratch_size, <Py_ssize_t>part.scratch_size)
        flops += part.flops
        parts.append(part)
        names.append(part.name)
    cdef Image output = image_of(layers[last][2])
    args.input_batch_stride = strides_of(layers[0][1])[0]
    args.output_batch_stride = output.strides[0]
    cdef Py_ssize_t working_size = place_buffers(&args, round_up(scratch_size, 64))
    args.progress_offset = working_size
    cdef Sharing sharing = unshared(3)
    sharing.window.dims[1] = covering(args.rows, 1)
    sharing.window.dims[2] = covering(output.sizes[0], 1)
    sharing.dimension = 2 if (output.sizes[0] >= ceil_div(args.rows, 2)
                              or splits_evenly(output.sizes[0], planning_threads())) else 1
    cdef double cycles = output.sizes[0] * (flops / (3.0 * LANES) + passed_on(layers[last]) / 8)
    # Only a thread that helps another computes a seam, and it would else be idle.
    if sharing.dimension == 1:
        allow_cuts(&sharing, cycles, min(args.band_rows, LEAST_JOINED_BAND),
                   seam_cycles(layers) * output.sizes[0] / PIECE_OVER_OVERHEAD)
    else:
        allow_cuts(&sharing, cycles, 1, 0)
    cdef size_t run = cpu.kernels("chain").run_address
    return new_kernel(" + ".join(names), routine(<Run>run, &args, sizeof(args)), &sharing,
                      working_size + sizeof(ChainProgress), tuple(parts), flops * output.sizes[0])


cdef Py_ssize_t weights_of(layer) except -1:
    cdef Planner planner = banded_planner(layer)
    if planner is None:
        return 0
    cdef const Geometry* geometry = &planner.blank.geometry
    return (planner.blank.groups * taps_of(geometry) * geometry.out_channels
            * (1 if planner.is_depthwise else geometry.channels))


cdef double seam_cycles(list layers) except -1:
    """To compute again the rows that two threads' shares of a chain both need."""
    cdef double cycles = 0
    cdef Py_ssize_t i, rows = 0
    cdef Link link
    for i in range(len(layers) - 1, -1, -1):
        outline_link(&link, layers[i])
        cycles += rows * (<double>weights_of(layers[i]) * shape_of(layers[i][2])[2] / (1.5 * LANES)
                          + <double>link.row_size / VECTOR_BYTES)
        rows = max(0, (rows - 1) * link.stride + link.reach)
    return cycles


cdef bint is_worth_joining(list before, list after, Py_ssize_t l2_size, Py_ssize_t team) except -1:
    """Whether two chains, which may be single layers, do better as one."""
    cdef list layers = before + after
    last = before[len(before) - 1]
    if len(layers) > MOST_LINKS or must_lead(after[0]):
        return False
    if not (len(before) > 1 or can_run_bands(last)):
        return False
    if not (len(after) > 1 or can_run_bands(after[0])):
        return False
    cdef ChainArgs args
    outline(&args, layers)
    args.band_rows = LEAST_JOINED_BAND
    cdef double size = place_buffers(&args, 0)
    for layer in layers:  # Every band reads all the weights.
        size += <double>weights_of(layer) * itemsize_of(layer[1])
    if size > room_for(args.band_rows, l2_size) or args.rows < 4 * team:
        return False
    cdef double seam = seam_cycles(layers) - seam_cycles(before) - seam_cycles(after)
    return seam * (team - 1) < SPILL_CYCLES_PER_BYTE * passed_on(last)


cdef list depthwise_blocks(list layers, Py_ssize_t l2_size):
    """Cuts the layers into lists. A depthwise layer, which waits on memory, goes with the
    convolution before it, the pointwise one after it, or both; any other is alone."""
    cdef Py_ssize_t index, start, stop, free = 0, count = len(layers)
    cdef Planner before, planner, after
    cdef list blocks = []
    cdef bint takes_before
    for index in range(count):
        planner = banded_planner(layers[index])
        if planner is None or not planner.is_depthwise or index < free:
            continue
        before = banded_planner(layers[index - 1]) if index > free else None
        takes_before = (before is not None and not before.has_residual
                        and passes_on_too_much(layers[index - 1], l2_size)
                        and can_run_bands(layers[index - 1]))
        if not (takes_before or passes_on_too_much(layers[index], l2_size)):
            continue
        start, stop = index - takes_before, index + 1
        if stop < count and not planner.has_residual:
            after = banded_planner(layers[stop])
            stop += (after is not None and after.blank.geometry.rows.kernel == 1
                     and can_run_bands(layers[stop]))
        if stop - start > 1 and can_run_bands(layers[index]):
            blocks += [[layer] for layer in layers[free:start]] + [layers[start:stop]]
            free = stop
    return blocks + [[layer] for layer in layers[free:]]


def fuse(list layers not None, Py_ssize_t l2_size):
    """Joins across the largest tensors first, so that those which are stored are the small ones."""
    cdef Py_ssize_t start = 0, index, before, team = planning_threads()
    cdef list block, blocks = depthwise_blocks(layers, l2_size), seams = [], fused = []
    for index in range(1, len(blocks)):
        block = blocks[index - 1]
        if passes_on_too_much(block[len(block) - 1], l2_size):
            seams.append((-passed_on(block[len(block) - 1]), index))
    for _, index in sorted(seams):
        before = index - 1
        while not blocks[before]:
            before -= 1
        if is_worth_joining(blocks[before], blocks[index], l2_size, team):
            blocks[before], blocks[index] = blocks[before] + blocks[index], []
    for block in blocks:
        if len(block) > 1:
            fused.append((start, start + len(block), chain(block, l2_size)))
        start += len(block)
    return fused
