// The stand-alone stage on dense (batches, rows, width) accumulators.
//
// Build options, besides those of stage.cl:
//   LEFTOVER                   width % VEC
//   ROWS                       rows per work-item
//   BATCHED_SUM_COL
//
// With a leftover, rows start at different places within a vector. Each row's vectors are moved
// left by that phase, which keeps every whole one aligned at any width. Rows PERIOD apart have the
// same phase, so a work-item takes those, and they share its column terms.

#define PERIOD (LEFTOVER ? VEC : 1)

static inline uints load_whole(__global const uint *from)
{
#if ALIGNED
    return *(__global const uints *)from;
#else
    return VECTOR(vload)(0, from);
#endif
}

__kernel void output_stage(__global const uint *restrict mm, long mm_start,
                           __global const uint *restrict sum_col, long sum_col_start,
                           __global const uint *restrict sum_row, long sum_row_start,
                           __global OUT_TYPE *restrict out, long out_start, long rows, int width,
                           STAGE_PARAMETERS)
{
    const long batch = get_global_id(2), y = get_global_id(1);
    const long top = batch * rows + y / PERIOD * (PERIOD * ROWS) + y % PERIOD;
    const long end = (batch + 1) * rows;
    const int first = (int)get_global_id(0) * VEC - (int)(top * LEFTOVER % VEC);
    if (first >= width || top >= end)
        return;

    mm += mm_start;
    out += out_start;
    sum_col += sum_col_start + (BATCHED_SUM_COL ? batch * width : 0);
    const Columns columns =
        load_columns(first, width, sum_col, a_offset, k_term, bias + bias_start, scales);
#define ROW_TERM(row) (HAS_SUM_ROW ? b_offset * sum_row[sum_row_start + (row)] : 0)

#if ROWS > 1
    if (is_whole(first, width) && top + (ROWS - 1) * PERIOD < end) {
        // All loads come first: bandwidth depends on how many are in flight.
        uints products[ROWS];
        uint row_terms[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            products[i] = load_whole(mm + (top + i * PERIOD) * width + first);
            row_terms[i] = ROW_TERM(top + i * PERIOD);
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            store_whole(finish(products[i], columns, row_terms[i], result_offset, lower, upper),
                        out + (top + i * PERIOD) * width + first);
        return;
    }
#endif
#pragma unroll 1
    for (long row = top; row < min(end, top + ROWS * PERIOD); row += PERIOD) {
        uints products = is_whole(first, width) ? load_whole(mm + row * width + first)
                                                : load_clamped(mm + row * width, first, width);
        store_results(finish(products, columns, ROW_TERM(row), result_offset, lower, upper),
                      out + row * width, first, width);
    }
}
