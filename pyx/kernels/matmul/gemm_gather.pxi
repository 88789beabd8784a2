# Finds each output pixel's row of activations: in place through pointers where the micro-kernel
# can read the input as it is, and otherwise converted into working space, a block at a time.
# Needs what gemm_conversions.pxi defines.

from gemm_args cimport COPY, FLIP, FLIP_AND_WIDEN


cdef inline char* convert(char* target, const char* source, Py_ssize_t size, const char* limit,
                          vb flip, int conversion) noexcept nogil:
    """May read up to `limit`, and write two vectors past the end, which it returns."""
    cdef Py_ssize_t done = 0
    while done + VECTOR_BYTES < size:
        convert_vector(target + staged(done, conversion), vb_load(source + done), flip, conversion)
        done += VECTOR_BYTES
    convert_vector(target + staged(done, conversion),
                   vb_load(source + done) if source + done + VECTOR_BYTES <= limit
                   else vb_load_n(source + done, size - done), flip, conversion)
    return target + staged(size, conversion)


cdef inline char* fill_padding(char* target, Py_ssize_t size, vb padding, vb flip,
                               int conversion) noexcept nogil:
    cdef Py_ssize_t done = 0
    while done < size:
        convert_vector(target + staged(done, conversion), padding, flip, conversion)
        done += VECTOR_BYTES
    return target + staged(size, conversion)


cdef inline const char* end_of(const Args* args, const char* line) noexcept nogil:
    cdef const Axis* axis = &args.geometry.columns
    return line + max(0, (axis.size - 1) * axis.input_stride) + args.tap_size


cdef inline char* stage_taps(char* target, const Args* args, const char* line, Py_ssize_t left,
                             int conversion) noexcept nogil:
    """One filter row's inputs, from column `left` of `line`, which is NULL for a padding row."""
    cdef const Axis* axis = &args.geometry.columns
    cdef Py_ssize_t kx = 0, run, column, size = args.tap_size
    cdef vb flip = vb_set(args.flip), padding = vb_set(args.zero_point)
    cdef const char* source
    if line == NULL:
        return fill_padding(target, size * axis.kernel, padding, flip, conversion)
    while kx < axis.kernel:
        column, run = left + kx * axis.dilation, 1
        if 0 <= column < axis.size:
            if args.taps_adjoin:
                run = min(axis.kernel - kx, axis.size - column)
            source = line + column * axis.input_stride
            target = convert(target, source, run * size, end_of(args, line), flip, conversion)
        else:
            if args.taps_adjoin:
                run = min(axis.kernel - kx, -column) if column < 0 else axis.kernel - kx
            target = fill_padding(target, run * size, padding, flip, conversion)
        kx += run
    return target


# Adjacent output pixels of one row, of which those in `inner` meet no padding to either side.
ctypedef struct Run:
    const char* image
    Py_ssize_t top, left, count
    Range inner


cdef inline const char* line_of(const Args* args, const Run* run, Py_ssize_t ky) noexcept nogil:
    cdef const Axis* axis = &args.geometry.rows
    cdef Py_ssize_t row = run.top + ky * axis.dilation
    return run.image + row * axis.input_stride if 0 <= row < axis.size else NULL


cdef inline Py_ssize_t flip_pieces(char* patches, Py_ssize_t pitch, const char* source,
                                   Py_ssize_t step, const char* limit, Py_ssize_t first,
                                   Py_ssize_t end, vb flip, int pieces) noexcept nogil:
    """So many times 16 bytes for each pixel, up to the first that lacks them, which it returns."""
    cdef Py_ssize_t i
    cdef int piece
    while end > first and source + (end - 1) * step + 16 * pieces > limit:
        end -= 1
    for i in range(first, end):
        for piece in range(pieces):
            flip_16(patches + i * pitch + 16 * piece, source + i * step + 16 * piece, flip)
    return end


cdef inline void stage_run_as(char* patches, const Args* args, const Run* run,
                              int conversion) noexcept nogil:
    cdef const Axis* axis = &args.geometry.columns
    cdef Py_ssize_t ky, i, pitch = args.patch_size, size = args.tap_size * axis.kernel
    cdef Py_ssize_t step = axis.stride * axis.input_stride
    cdef vb flip = vb_set(args.flip)
    cdef const char* line
    cdef const char* source
    cdef const char* limit
    for ky in range(args.geometry.rows.kernel):
        line = line_of(args, run, ky)
        source = limit = NULL
        if line != NULL:
            source = line + run.left * axis.input_stride
            limit = end_of(args, line)
        if args.is_flat:
            convert(patches, source, size * run.count, NULL, flip, conversion)
            return
        i = 0
        while i < run.count:
            if line != NULL and args.taps_adjoin and run.inner.start <= i < run.inner.end:
                # A stem's filter row is a few bytes; whole vectors would straddle cache lines.
                if conversion == FLIP and step > 0 and size <= 16:
                    i = flip_pieces(patches, pitch, source, step, limit, i, run.inner.end, flip, 1)
                elif conversion == FLIP and step > 0 and size <= 32 < VECTOR_BYTES:
                    i = flip_pieces(patches, pitch, source, step, limit, i, run.inner.end, flip, 2)
                elif conversion == FLIP_AND_WIDEN and 2 * size <= VECTOR_BYTES:
                    while i < run.inner.end and source + i * step + VECTOR_BYTES <= limit:
                        vi_store(patches + i * pitch,
                                 vi_widen(vb_xor(flip, vb_load(source + i * step)), 0))
                        i += 1
                for i in range(i, run.inner.end):
                    convert(patches + i * pitch, source + i * step, size, limit, flip, conversion)
                i = run.inner.end
            else:
                stage_taps(patches + i * pitch, args, line, run.left + i * axis.stride, conversion)
                i += 1
        patches += staged(size, conversion)


cdef inline void fill_pointers(const char** table, const char* first, Py_ssize_t step,
                               Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        table[i] = first
        first += step


cdef void point_at_run(const char** inputs, char* patches, const char* zeros, const Args* args,
                       const Run* run) noexcept nogil:
    """A segment is one tap, or a whole filter row, which is copied if it meets the padding."""
    cdef const Axis* axis = &args.geometry.columns
    cdef Py_ssize_t ky, kx, i, left, per_row = args.segments // args.geometry.rows.kernel
    cdef const char* line
    for ky in range(args.geometry.rows.kernel):
        line = line_of(args, run, ky)
        for kx in range(per_row):
            left = run.left + kx * axis.dilation
            if line == NULL:
                fill_pointers(inputs, zeros, 0, run.count)
            else:
                fill_pointers(inputs, line + left * axis.input_stride,
                              axis.stride * axis.input_stride, run.count)
                i = 0 if run.inner.start else run.inner.end
                while i < run.count:
                    if per_row < axis.kernel:
                        inputs[i] = patches + i * args.patch_size + 4 * ky * args.depth
                        stage_taps(<char*>inputs[i], args, line, left + i * axis.stride, COPY)
                    elif not 0 <= left + i * axis.stride < axis.size:
                        inputs[i] = zeros
                    i = run.inner.end if i + 1 == run.inner.start else i + 1
            inputs += args.block_rows


cdef void gather(Block* block, char* patches, const char* zeros, const Args* args,
                 const char* input, char* output, Py_ssize_t pixel) noexcept nogil:
    """Fills the block's tables for its rows, which are the output pixels from `pixel` on."""
    cdef const Geometry* shape = &args.geometry
    cdef const Axis* axis = &shape.columns
    cdef Py_ssize_t x = pixel % axis.out_size, y = pixel // axis.out_size % shape.rows.out_size
    cdef Py_ssize_t batch = pixel // axis.out_size // shape.rows.out_size, done = 0
    cdef Run run
    while done < block.rows:
        run.image = input + batch * shape.input_batch_stride
        run.top, run.left = y * shape.rows.stride - shape.rows.pad, x * axis.stride - axis.pad
        run.count = min(block.rows - done, axis.out_size - x)
        run.inner.start = max(0, min(args.inner_start - x, run.count))
        run.inner.end = max(run.inner.start, min(args.inner_end - x, run.count))
        if args.conversion == COPY:
            point_at_run(block.inputs + done, patches + done * args.patch_size, zeros, args, &run)
        else:
            stage_run(block.inputs + done, patches + done * args.patch_size, args, &run)
        fill_pointers(<const char**>block.outputs + done,
                      output + batch * shape.output_batch_stride + y * shape.rows.output_stride
                      + x * axis.output_stride, axis.output_stride, run.count)
        done += run.count
        x, y = 0, y + 1
        if y == shape.rows.out_size:
            y, batch = 0, batch + 1


cdef void finish_block(const Block* b, const Args* args, Py_ssize_t group,
                       Range channels) noexcept nogil:
    """Takes the block's rows in runs that are evenly spaced."""
    cdef Py_ssize_t row, first = 0
    cdef Results results = Results(
        NULL, 0, args.geometry.columns.output_stride, channels.end - channels.start,
        group * args.geometry.out_channels + channels.start, b.itemsize)
    for row in range(1, b.rows + 1):
        if row == b.rows or b.outputs[row] != b.outputs[row - 1] + results.row_stride:
            results.data, results.rows = b.outputs[first] + channels.start * b.itemsize, row - first
            (<Finish>args.epilogue.finish)(&args.epilogue, &results)
            first = row
