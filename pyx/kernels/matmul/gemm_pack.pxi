# Packs a matrix that arrives with the call. Windows are (columns, matrices).

ctypedef struct PackArgs:
    Py_ssize_t rows, columns, row_stride, matrix_stride
    int form, vectors, flip


cdef void pack(const void* configured, const Window* window, char** tensors,
               const ThreadInfo* thread) noexcept nogil:
    """Writes the panels to tensors[0], and their column sums to tensors[2]."""
    cdef const PackArgs* args = <const PackArgs*>configured
    cdef Range columns = clipped(&window.dims[0], args.columns)
    cdef Py_ssize_t depth = ceil_div(args.rows, args.form), matrix, column, unit, row, width, vector
    cdef vb flip = vb_set(args.flip)
    cdef vi ones = vi_set(0x01010101 if args.form == QUADS else 0x00010001)
    cdef vb[4] lines
    cdef vi[4] sums
    cdef vi4 units
    cdef vi* panel
    cdef const char* source
    cdef int i, vectors
    for matrix in range(window.dims[1].start, window.dims[1].end):
        column = columns.start
        while column < columns.end:
            width = min(<Py_ssize_t>args.vectors * LANES, columns.end - column)
            vectors = <int>ceil_div(width, LANES)
            vector = matrix * ceil_div(args.columns, LANES) + column // LANES
            panel = <vi*>tensors[0] + vector * depth
            source = tensors[1] + matrix * args.matrix_stride + column
            for i in range(4):
                sums[i] = vi_set(0)
            for unit in range(depth):
                for i in range(4):
                    row = unit * args.form + i
                    lines[i] = vb_set(0)
                    if i < args.form and row < args.rows:
                        lines[i] = vb_xor(flip, vb_load_n(source + row * args.row_stride, width))
                if args.form == QUADS:
                    units = vi_interleave_quads(lines[0], lines[1], lines[2], lines[3])
                else:
                    units = vi_interleave_pairs(lines[0], lines[1])
                for i in range(vectors):
                    panel[unit * vectors + i] = units.v[i]
                    sums[i] = vi_dot(sums[i], ones, units.v[i], args.form)
            for i in range(vectors):
                vi_store(tensors[2] + (vector + i) * VECTOR_BYTES, sums[i])
            column += width


def configure_pack(PackArgs args):
    return routine(pack, &args, sizeof(args))
