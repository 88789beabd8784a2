# Transposes a piece of the input into working space, convolves it there, and transposes the result
# out while it is still in the cache. Windows are (output channels, pieces).

from relayout_args cimport Piece, RelayoutArgs, Side
from routine cimport Run as Routine


cdef void exchange_pixels(char* staged, char* own, const Side* side, int64_t pixels,
                          int64_t channels, bint is_output) noexcept nogil:
    """Planes go a cache line of channels at a time, since the hardware follows only so many."""
    cdef int64_t size = side.itemsize, most = 64 // size, count
    cdef bint is_planar = side.column_stride == size and side.channels > 1
    cdef Plane p
    while channels:
        count = most if is_planar and channels >= 2 * most else channels
        p.columns, p.rows = count, pixels
        p.out = Operand(staged, size, side.staged_pixel)
        p.a = Operand(own, side.channel_stride, side.column_stride)
        if is_output and is_planar:
            p.columns, p.rows = pixels, count
            p.out = Operand(own, size, side.channel_stride)
            p.a = Operand(staged, side.staged_pixel, size)
        elif is_output:
            p.out, p.a = p.a, p.out
        copy_rectangle(p, size)
        staged, own = staged + count * size, own + count * side.channel_stride
        channels -= count


cdef void exchange(char* staged, char* tensor, const Side* side, const Piece* piece, int64_t top,
                   int64_t rows, int64_t first, int64_t end, bint is_output) noexcept nogil:
    """Of the channels from `first` to `end`."""
    cdef int64_t image, row, together = rows if side.row_stride == (
        side.columns * side.column_stride) else 1
    staged, tensor = staged + first * side.itemsize, tensor + first * side.channel_stride
    for image in range(piece.image, piece.image + piece.images if side.columns else 0):
        row = top
        while row < top + rows:
            exchange_pixels(staged, tensor + image * side.batch_stride + row * side.row_stride,
                            side, together * side.columns, end - first, is_output)
            staged, row = staged + together * side.columns * side.staged_pixel, row + together


cdef void run_relaid(const void* configured, const Window* window, char** tensors,
                     const ThreadInfo* thread) noexcept nogil:
    cdef const RelayoutArgs* args = <const RelayoutArgs*>configured
    cdef int64_t index, first = 0, end = args.output.channels
    cdef const Piece* piece
    cdef Window inner
    cdef char* staged[3]
    staged[0] = thread.working_space + args.output_offset
    staged[1], staged[2] = thread.working_space + args.input_offset, NULL
    for index in range(window.dims[1].start, window.dims[1].end):
        piece = <const Piece*>args.pieces + index
        inner = piece.window
        if args.splits_channels:
            inner.dims[0] = window.dims[0]
            first, end = window.dims[0].start, min(window.dims[0].end, end)
        exchange(staged[1], tensors[1], &args.input, piece, piece.input_row, piece.input_rows, 0,
                 args.input.channels, False)
        (<Routine>piece.run)(<void*>piece.args, &inner, staged, thread)
        exchange(staged[0], tensors[0], &args.output, piece, piece.output_row, piece.output_rows,
                 first, end, True)


relayout_address = <size_t>run_relaid
