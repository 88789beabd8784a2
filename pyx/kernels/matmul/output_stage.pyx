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


cdef enum:
    LARGEST_BOUNDED_SUM = (1 << 29) - 1

largest_bounded_sum = LARGEST_BOUNDED_SUM


cdef inline vb narrowed(vi* sums, int count, const vi* table, const Stage* stage,
                        int kind) noexcept nogil:
    cdef vb result
    cdef int v, last = count - 1
    if kind == BOUNDED_FIXEDPOINT:  # Chosen only where larger sums would saturate all the same.
        for v in range(count):
            sums[v] = vi_max(vi_set(-LARGEST_BOUNDED_SUM),
                             vi_min(sums[v], vi_set(LARGEST_BOUNDED_SUM)))
        requantize(stage, table, sums, count, count, &result)
        return result
    for v in range(count):
        sums[v] = rescale(stage, kind, table + v * PLANES, sums[v])
    return vb_xor(vb_set(stage.recentre),
                  vb_narrow(sums[0], sums[min(1, last)], sums[min(2, last)], sums[last]))


cdef inline void narrow_row(char* target, const char* sums, const char* terms, const vi* table,
                            Py_ssize_t count, vi row_term, const Args* args,
                            int kind) noexcept nogil:
    cdef Stage stage = args.stage
    cdef vi[4] values
    cdef Py_ssize_t lanes, at, done = 0, table_step = args.table_step
    cdef int v
    stage.kind = kind
    while done + VECTOR_BYTES <= count:
        for v in range(4):
            at = 4 * done + v * VECTOR_BYTES
            values[v] = vi_add(vi_add(vi_load(sums + at), vi_load(terms + at)), row_term)
        vb_store(target + done, narrowed(values, 4, table, &stage, kind))
        done += VECTOR_BYTES
        table += 4 * table_step
    while done < count:
        lanes = min(count - done, <Py_ssize_t>LANES)
        values[0] = vi_add(vi_load_n(sums + 4 * done, lanes), vi_load_n(terms + 4 * done, lanes))
        values[0] = vi_add(values[0], row_term)
        vb_store_quarter_n(target + done, narrowed(values, 1, table, &stage, kind), 0, lanes)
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
            if args.stage.kind == BOUNDED_FIXEDPOINT:
                narrow_row(target, sums, terms, table, count, row_term, args, BOUNDED_FIXEDPOINT)
            elif args.stage.kind == FIXEDPOINT:
                narrow_row(target, sums, terms, table, count, row_term, args, FIXEDPOINT)
            elif args.stage.kind == INTEGER:
                narrow_row(target, sums, terms, table, count, row_term, args, INTEGER)
            elif args.stage.kind == FLOAT:
                narrow_row(target, sums, terms, table, count, row_term, args, FLOAT)
            else:
                narrow_row(target, sums, terms, table, count, row_term, args, SATURATING_FIXEDPOINT)


def configure(Args args):
    return routine(run, &args, sizeof(args))
