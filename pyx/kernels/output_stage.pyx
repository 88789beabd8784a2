"""The offset-contribution output stage, in one pass. Windows are (columns, rows, batches).

Tensors are the output, the sums, every term that depends on the column alone, and the row sums
if they contribute.
"""

from routine cimport ThreadInfo, Window, routine
from simd cimport *

include "requantize.pxi"

ctypedef struct Args:
    Stage stage
    Py_ssize_t rows, columns, terms_batch_stride, table_step
    Py_ssize_t input_row_stride, input_batch_stride, output_row_stride, output_batch_stride
    int row_sum_factor


cdef inline void narrow_row(char* target, const char* sums, const char* terms, const vi* table,
                            Py_ssize_t count, vi row_term, const Args* args,
                            int kind) noexcept nogil:
    cdef Stage stage = args.stage
    cdef Py_ssize_t table_step = args.table_step
    cdef vb flip = vb_set(stage.recentre)
    cdef vi[4] values
    cdef Py_ssize_t lanes, at, done = 0
    cdef int v
    while done + VECTOR_BYTES <= count:
        for v in range(4):
            at = 4 * done + v * VECTOR_BYTES
            values[v] = vi_add(vi_add(vi_load(sums + at), vi_load(terms + at)), row_term)
            values[v] = rescale(&stage, kind, table, values[v])
            table += table_step
        vb_store(target + done, vb_xor(flip, vb_narrow(values[0], values[1], values[2], values[3])))
        done += VECTOR_BYTES
    while done < count:
        lanes = min(count - done, <Py_ssize_t>LANES)
        values[0] = vi_add(vi_load_n(sums + 4 * done, lanes), vi_load_n(terms + 4 * done, lanes))
        values[0] = rescale(&stage, kind, table, vi_add(values[0], row_term))
        vb_store_quarter_n(target + done,
                           vb_xor(flip, vb_narrow(values[0], values[0], values[0], values[0])), 0,
                           lanes)
        done += LANES
        table += table_step


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Py_ssize_t batch, row, first = window.dims[0].start
    cdef Py_ssize_t count = min(window.dims[0].end, args.columns) - first
    cdef const vi* table = <const vi*>args.stage.table + first // LANES * args.table_step
    cdef const char* terms
    cdef const char* sums
    cdef char* target
    cdef vi row_term = vi_set(0)
    for batch in range(window.dims[2].start, window.dims[2].end):
        terms = tensors[2] + batch * args.terms_batch_stride + 4 * first
        for row in range(window.dims[1].start, window.dims[1].end):
            sums = (tensors[1] + batch * args.input_batch_stride + row * args.input_row_stride
                    + 4 * first)
            target = (tensors[0] + batch * args.output_batch_stride + row * args.output_row_stride
                      + first)
            if args.row_sum_factor:
                row_term = vi_set((<int*>tensors[3])[batch * args.rows + row] * args.row_sum_factor)
            if args.stage.kind == FIXEDPOINT:
                narrow_row(target, sums, terms, table, count, row_term, args, FIXEDPOINT)
            elif args.stage.kind == INTEGER:
                narrow_row(target, sums, terms, table, count, row_term, args, INTEGER)
            elif args.stage.kind == FLOAT:
                narrow_row(target, sums, terms, table, count, row_term, args, FLOAT)
            else:
                narrow_row(target, sums, terms, table, count, row_term, args, SATURATING_FIXEDPOINT)


def configure(Args args):
    return routine(run, &args, sizeof(args))
