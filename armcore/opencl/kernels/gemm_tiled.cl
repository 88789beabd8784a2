// The portable GEMM: a work-item keeps 4 rows by 8 columns (VEC) in registers. It uses no local
// memory, which Mali lacks, and so runs with any work-group size.

#define TILE_ROWS 4

// Adds the four depths held by one word of each row and of each column.
static inline void multiply_words(uint8 tile[TILE_ROWS], uint4 a, uint8 b)
{
#pragma unroll
    for (int bits = 0; bits < 32; bits += 8) {
        int4 a_values = as_int4(a << bits) >> 24;
        int8 b_values = as_int8(b << bits) >> 24;
        tile[0] += as_uint8(a_values.x * b_values);
        tile[1] += as_uint8(a_values.y * b_values);
        tile[2] += as_uint8(a_values.z * b_values);
        tile[3] += as_uint8(a_values.w * b_values);
    }
}

__kernel void gemm_tiled(GEMM_PARAMETERS)
{
    const int first = get_global_id(0) * VEC, top = get_global_id(1) * TILE_ROWS;
    const long batch = get_global_id(2);
    if (first >= width || top >= rows)
        return;

    const int2 source = sources[batch];
    __global const uint4 *a = scratch + a_start + packed_index(source.x, top, rows, steps);
    __global const uint4 *b = scratch + b_start + packed_index(source.y, first, width, steps);
    uint8 tile[TILE_ROWS] = {(uint8)0, (uint8)0, (uint8)0, (uint8)0};
    for (int step = 0; step < steps; step++, a += STEP_SIZE, b += STEP_SIZE) {
        for (int i = 0; i < OCTETS; i++) {
            uint4 upper_rows = a[i], lower_rows = a[OCTETS + i];
            uint16 words = (uint16)(b[i], b[OCTETS + i], b[2 * OCTETS + i], b[3 * OCTETS + i]);
            multiply_words(tile, (uint4)(upper_rows.lo, lower_rows.lo), words.even);
            multiply_words(tile, (uint4)(upper_rows.hi, lower_rows.hi), words.odd);
        }
    }

    __global const uint *sum_row =
        (__global const uint *)(scratch + sum_row_start) + sum_index(source.x, top, rows);
    __global const uint *sum_col =
        (__global const uint *)(scratch + sum_col_start) + sum_index(source.y, 0, width);
    const Columns columns =
        load_columns(first, width, sum_col, a_offset, k_term, bias + bias_start, scales);
    out += out_start + (batch * rows + top) * width;
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++)
        if (top + row < rows)
            store_results(
                finish(tile[row], columns, b_offset * sum_row[row], result_offset, lower, upper),
                out + (long)row * width, first, width);
}
