"""The offset-contribution output stage, in one pass. Windows are (columns, rows, batches).

Tensors are the output, the sums, the stage's table, and the row sums if they contribute. The
table's bias holds every term that depends on the column alone.
"""

from routine cimport ThreadInfo, Window, routine
from simd cimport *

include "requantize.pxi"

ctypedef struct Args:
    Stage stage
    Py_ssize_t rows, columns, table_batch_stride
    Py_ssize_t input_row_stride, input_batch_stride, output_row_stride, output_batch_stride
    int row_sum_factor


cdef inline void narrow_row(char* target, const char* sums, const vi* table, Py_ssize_t count,
                            vi row_term, const Stage* given, int kind) noexcept nogil:
    cdef Stage stage = given[0]
    cdef vb flip = vb_set(stage.recentre)
    cdef vi[4] values
    cdef Py_ssize_t lanes
    cdef int v
    while count >= VECTOR_BYTES:
        for v in range(4):
            values[v] = vi_add(vi_add(vi_load(sums + v * VECTOR_BYTES), row_term), table[BIAS])
            values[v] = rescale(&stage, kind, table, values[v])
            table += PLANES
        vb_store(target, vb_xor(flip, vb_narrow(values[0], values[1], values[2], values[3])))
        target, sums, count = target + VECTOR_BYTES, sums + 4 * VECTOR_BYTES, count - VECTOR_BYTES
    while count > 0:
        lanes = min(count, <Py_ssize_t>LANES)
        values[0] = vi_add(vi_add(vi_load_n(sums, lanes), row_term), table[BIAS])
        values[0] = rescale(&stage, kind, table, values[0])
        vb_store_quarter_n(
            target, vb_xor(flip, vb_narrow(values[0], values[0], values[0], values[0])), 0, lanes)
        target, sums, count = target + LANES, sums + VECTOR_BYTES, count - LANES
        table += PLANES


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Py_ssize_t batch, row, first = window.dims[0].start
    cdef Py_ssize_t count = min(window.dims[0].end, args.columns) - first
    cdef const vi* table
    cdef const char* sums
    cdef char* target
    cdef vi row_term = vi_set(0)
    for batch in range(window.dims[2].start, window.dims[2].end):
        table = <const vi*>(tensors[2] + batch * args.table_batch_stride) + first // LANES * PLANES
        for row in range(window.dims[1].start, window.dims[1].end):
            sums = (tensors[1] + batch * args.input_batch_stride + row * args.input_row_stride
                    + 4 * first)
            target = (tensors[0] + batch * args.output_batch_stride + row * args.output_row_stride
                      + first)
            if args.row_sum_factor:
                row_term = vi_set((<int*>tensors[3])[batch * args.rows + row] * args.row_sum_factor)
            if args.stage.kind == FIXEDPOINT:
                narrow_row(target, sums, table, count, row_term, &args.stage, FIXEDPOINT)
            elif args.stage.kind == INTEGER:
                narrow_row(target, sums, table, count, row_term, &args.stage, INTEGER)
            else:
                narrow_row(target, sums, table, count, row_term, &args.stage, FLOAT)


def configure(Args args):
    return routine(run, &args, sizeof(args))
