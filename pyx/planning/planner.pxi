# A layer's choice among the rows of its table, for each new shape.

cdef class Candidate:
    cdef Row row
    cdef object name
    cdef int given


cdef Candidate candidate(name, Row row, int given):
    cdef Candidate result = Candidate.__new__(Candidate)
    result.name, result.row, result.given = name, row, given
    return result


cdef double cycles_of(Candidate each, const Problem* problem) except -1:
    """A GEMM finds every tap of every pixel again for each group."""
    cdef double cycles = each.row.estimate(problem, each.given)
    if problem.groups > 1 and isinstance(each.row, GemmRow):
        cycles += 2.0 * problem.groups * pixels_of(&problem.geometry) * taps_of(&problem.geometry)
    return cycles


cdef class Planner:
    """Called with the TensorInfo of the output, the input and any residual, it gives the kernel.

    `layer` is an armcore.ops.conv.layer.Layer, and `rows` has those that may run it, by name.
    Without a residual, the tensors may have any strides.
    """

    cdef object layer
    cdef Problem blank
    cdef list candidates
    cdef dict operands
    cdef bint has_residual, is_depthwise, is_matrix

    def __init__(self, layer, dict rows not None):
        cdef Problem* problem = &self.blank
        cdef Geometry* geometry = &problem.geometry
        if not rows:
            raise ValueError("a planner needs at least one kernel")
        self.layer, self.operands = layer, {}
        self.candidates = [candidate(name, <Row?>row, 0) for name, row in rows.items()]
        self.is_depthwise = isinstance((<Candidate>self.candidates[0]).row, DepthwiseRow)
        self.has_residual, self.is_matrix = layer.epilogue.residual, layer.is_matrix
        size, stride, dilation, padding = layer.window
        top, left = (SAME, SAME) if padding == "same" else (padding[0][0], padding[1][0])
        geometry.rows = Axis(0, 0, size[0], stride[0], dilation[0], top, 0, 0)
        geometry.columns = Axis(0, 0, size[1], stride[1], dilation[1], left, 0, 0)
        problem.groups = layer.groups
        geometry.channels = layer.channels // layer.groups
        geometry.out_channels = layer.out_channels // layer.groups
        problem.itemsize, problem.output_itemsize = layer.dtype.itemsize, layer.output_itemsize
        problem.input_group_stride = geometry.channels * problem.itemsize
        problem.output_group_stride = geometry.out_channels * problem.output_itemsize

    cdef int pose(self, Problem* problem, Image output, Image x) except -1:
        problem[0] = self.blank
        if (x.channels != problem.groups * problem.geometry.channels
                or output.channels != problem.groups * problem.geometry.out_channels):
            raise ValueError(f"the tensors have {x.channels} and {output.channels} channels; "
                             f"expected {self.layer.channels} and {self.layer.out_channels}")
        describe_machine(problem)
        place_images(&problem.geometry, output, x)
        problem.input_channel_stride = x.channel_stride
        problem.output_channel_stride = output.channel_stride

    cdef int pose_size(self, Problem* problem, tuple size) except -1:
        """Enough for an estimate, which needs only the output's batches, rows and columns."""
        cdef Image image
        memset(&image, 0, sizeof(image))
        image.sizes, image.channels = size, self.blank.groups * self.blank.geometry.out_channels
        problem[0] = self.blank
        describe_machine(problem)
        place_images(&problem.geometry, image, image)

    cdef Candidate cheapest(self, const Problem* problem):
        cdef Candidate other, best = self.candidates[0]
        cdef double cycles, fewest = INFINITY
        for other in self.candidates:
            cycles = cycles_of(other, problem)
            if cycles < fewest:
                best, fewest = other, cycles
        return best

    cdef Operands operands_of(self, Candidate chosen, const Problem* problem):
        key = chosen.name, chosen.row.panel(problem, chosen.given)
        operands = self.operands.get(key)
        if operands is None:
            operands = self.operands.setdefault(key, chosen.row.operands(self.layer, key[1]))
        return <Operands?>operands

    cdef kernel(self, Candidate chosen, const Problem* problem):
        check_not_empty(&problem.geometry)
        return chosen.row.kernel(chosen.name, problem, chosen.given,
                                 self.operands_of(chosen, problem))

    cdef Candidate choice(self, Problem* problem, Image output, Image x):
        """Poses the problem, which is left planar only if the kernel takes it so."""
        self.pose(problem, output, x)
        cdef Candidate chosen = self.cheapest(problem)
        if not is_interleaved(problem, &output, &x) and (
                x.strides[2] == problem.itemsize and output.strides[2] == problem.output_itemsize):
            problem.is_planar = True
            chosen = planar_choice(self, chosen, problem)
            problem.is_planar = isinstance(chosen.row, PlanarRow)
        return chosen

    def __call__(self, output, x, residual=None):
        cdef Problem problem
        cdef Image written = image_of(output), read = image_of(x)
        if self.has_residual:
            check_residual(output, residual)
        cdef Candidate chosen = self.choice(&problem, written, read)
        if problem.is_planar or is_interleaved(&problem, &written, &read):
            return self.kernel(chosen, &problem)
        if self.has_residual:
            raise ValueError("a layer with a residual needs tensors whose channels are adjacent")
        return relaid_kernel(self, chosen, &problem, written, read)

    def chosen(self, output, x):
        """The name of the kernel that a call would give, without packing for it."""
        cdef Problem problem
        return self.choice(&problem, image_of(output), image_of(x)).name

    def estimates(self, tuple size not None, bint is_planar=False):
        """Each kernel's cycles by name, for an output of (batches, rows, columns)."""
        cdef Problem problem
        cdef Candidate each
        self.pose_size(&problem, size)
        problem.is_planar = is_planar
        return {each.name: cycles_of(each, &problem) + transposing_cycles(&problem) * (
            is_planar and not isinstance(each.row, PlanarRow)) for each in self.candidates}

    def best(self, tuple size not None):
        """The name, cycles and packing of the kernel for an output of that size."""
        cdef Problem problem
        self.pose_size(&problem, size)
        cdef Candidate best = self.cheapest(&problem)
        packing = best.row.packing, best.row.panel(&problem, best.given)
        return best.name, cycles_of(best, &problem), packing

    def restricted(self, packings):
        """A planner of only those kernels that read one of these packings, which `best` gave."""
        cdef Planner planner = Planner.__new__(Planner)
        cdef Candidate each
        planner.layer, planner.blank, planner.operands = self.layer, self.blank, self.operands
        planner.has_residual, planner.is_depthwise = self.has_residual, self.is_depthwise
        planner.is_matrix, planner.candidates = self.is_matrix, []
        for each in self.candidates:
            for packing, panel in dict.fromkeys(packings):
                if each.row.packing == packing and each.row.panel(&self.blank, panel) == panel:
                    planner.candidates.append(candidate(each.name, each.row, panel))
        if not planner.candidates:
            raise ValueError(f"no kernel reads any of the packings {packings}")
        return planner


cdef int check_residual(output, residual) except -1:
    """Kernels find it at a fixed distance from the output."""
    if residual is None or shape_of(residual) != shape_of(output):
        raise ValueError(f"the residual is {residual}; expected shape {shape_of(output)}")
    if strides_of(residual) == strides_of(output):
        return 0
    for size, own, wanted in zip(shape_of(output), strides_of(residual), strides_of(output)):
        if size > 1 and own != wanted:
            raise ValueError(f"the residual has strides {strides_of(residual)}; "
                             f"expected the output's, {strides_of(output)}")
