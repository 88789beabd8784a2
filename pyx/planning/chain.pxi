# Fuses a depthwise layer with its neighbours over row bands, where the tensors between overflow L2.
#
# A layer is (planner, input, output), with the TensorInfo of each tensor.

cdef Planner banded_planner(layer):
    """The layer's planner, or None if it is no convolution whose rows follow its input's."""
    if not isinstance(layer[0], Planner):
        return None
    cdef Planner planner = layer[0]
    return None if planner.is_matrix or planner.blank.geometry.rows.dilation != 1 else planner


cdef bint passes_on_too_much(layer, Py_ssize_t l2_size) except -1:
    """Whether one image of its output overflows the cache, and may be kept from the caller."""
    cdef Planner planner = banded_planner(layer)
    if planner is None or planner.has_residual:
        return False
    cdef tuple shape = shape_of(layer[2])
    cdef double pixels = <double><Py_ssize_t>shape[1] * <Py_ssize_t>shape[2]
    return pixels * planner.blank.groups * planner.blank.output_group_stride > l2_size // 3


cdef bint can_run_bands(layer) except -1:
    """A chain runs one image at a time, but must not displace a better kernel for the batch."""
    cdef Planner planner = banded_planner(layer)
    if planner is None or 0 in shape_of(layer[1]) or 0 in shape_of(layer[2]):
        return False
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
        image.strides[2] = image.channels * itemsize_of(info)
        image.strides[1] = image.sizes[2] * image.strides[2]
        image.strides[0] = image.sizes[1] * image.strides[1]
    return image


cdef configure_link(Link* link, layer, bint is_first, bint is_last):
    cdef Planner planner = layer[0]
    cdef Image output = one_image(layer[2], not is_last)
    cdef Problem problem
    planner.pose(&problem, output, one_image(layer[1], not is_first))
    cdef Candidate chosen = planner.cheapest(&problem)
    kernel = planner.kernel(chosen, &problem)
    link.run, link.args = kernel.routine[0], <size_t>PyBytes_AS_STRING(kernel.routine[1])
    link.window = window_of(kernel)
    cdef const Axis* rows = &problem.geometry.rows
    link.row_dimension = chosen.row.band_dimension()
    link.row_scale = output.sizes[2] if link.row_dimension == 1 else 1
    link.input_rows, link.reach = rows.size, reach(rows, 1)
    link.stride, link.pad = rows.stride, rows.pad
    link.row_size = output.sizes[2] * output.channels * problem.output_itemsize
    return kernel


cdef Py_ssize_t place_buffers(ChainArgs* args, Py_ssize_t offset) noexcept:
    """Gives each intermediate the rows that a band of final rows needs, and returns their end."""
    cdef Py_ssize_t[MOST_LINKS] held
    cdef const Link* reader
    cdef int i, last = args.count - 1
    held[last] = args.band_rows
    for i in range(last, 0, -1):
        reader = &args.links[i]
        held[i - 1] = min((held[i] - 1) * reader.stride + reader.reach, reader.input_rows)
    for i in range(last):
        args.links[i].buffer_offset = offset
        offset += round_up(held[i] * args.links[i].row_size, 64)
    return offset


cdef chain(list layers, Py_ssize_t l2_size):
    cdef ChainArgs args
    cdef Py_ssize_t scratch_size = 0
    cdef int i, last = len(layers) - 1
    cdef list parts = [], names = []
    memset(&args, 0, sizeof(args))
    flops = 0
    for i in range(last + 1):
        part = configure_link(&args.links[i], layers[i], i == 0, i == last)
        scratch_size = max(scratch_size, <Py_ssize_t>part.scratch_size)
        flops += part.flops
        parts.append(part)
        names.append(part.name)
    cdef Image output = image_of(layers[last][2])
    args.count, args.rows = last + 1, output.sizes[1]
    args.input_batch_stride = strides_of(layers[0][1])[0]
    args.output_batch_stride = output.strides[0]
    # Bands are whole depthwise tiles, and as tall as half of L2 allows.
    for args.band_rows in (16, 12, 8, 4, 2):
        if place_buffers(&args, 0) <= l2_size // 2:
            break
    cdef Py_ssize_t working_size = place_buffers(&args, round_up(scratch_size, 64))
    cdef Sharing sharing = unshared(3)
    sharing.window.dims[1] = covering(args.rows, 1)
    sharing.window.dims[2] = covering(output.sizes[0], 1)
    sharing.dimension = 2 if (output.sizes[0] >= ceil_div(args.rows, 2)
                              or splits_evenly(output.sizes[0], planning_threads())) else 1
    cdef size_t run = cpu.kernels("chain").run_address
    return new_kernel(" + ".join(names), routine(<Run>run, &args, sizeof(args)), &sharing,
                      working_size, tuple(parts), flops * output.sizes[0])


def fuse(list layers not None, Py_ssize_t l2_size):
    """A chain is a depthwise layer with the layer before it, the one after it, or both. Longer
    ones would recompute too many rows where two threads' bands meet."""
    cdef Py_ssize_t index, start, stop, free = 0, count = len(layers)
    cdef Planner planner, after
    cdef list fused = []
    cdef bint takes_before
    for index in range(count):
        planner = banded_planner(layers[index])
        if planner is None or not planner.is_depthwise or index < free:
            continue
        takes_before = (index > free and passes_on_too_much(layers[index - 1], l2_size)
                        and can_run_bands(layers[index - 1]))
        if not (takes_before or passes_on_too_much(layers[index], l2_size)):
            continue
        start, stop = index - takes_before, index + 1
        if stop < count and not planner.has_residual:
            after = banded_planner(layers[stop])
            stop += (after is not None and after.blank.geometry.rows.kernel == 1
                     and can_run_bands(layers[stop]))
        if stop - start > 1 and can_run_bands(layers[index]):
            fused.append((start, stop, chain(layers[start:stop], l2_size)))
            free = stop
    return fused
