// The layout of a packed GEMM operand. A line is a row of a or a column of b.
//
//   [batch][panel of 64 lines][step of 32 depths][pair of lines: 32][octet of depths: 4] uint4
//
// A uint4 holds eight int8 depths of two lines, as two words a line. In a they alternate between
// the lines (.xz and .yw) and in b they do not (.xy and .zw): the tensor cores' register order.
// Lines and depths past the end are zero.

#define PANEL_LINES 64
#define STEP_DEPTH 32
#define OCTETS 4
#define STEP_SIZE (PANEL_LINES / 2 * OCTETS)

static inline int count_panels(int lines)
{
    return (lines + PANEL_LINES - 1) / PANEL_LINES;
}

// The index of the first uint4 of an even line.
static inline long packed_index(long batch, int line, int lines, int steps)
{
    long panel = batch * count_panels(lines) + line / PANEL_LINES;
    return panel * steps * STEP_SIZE + line % PANEL_LINES / 2 * OCTETS;
}

// The index of a line's sum.
static inline long sum_index(long batch, int line, int lines)
{
    return batch * count_panels(lines) * PANEL_LINES + line;
}

// Both operands and their sums lie in one scratch buffer. `sources` holds, for each batch of the
// result, the batch of a and the batch of b that broadcasting pairs.
#define GEMM_PARAMETERS                                                                    \
    __global const uint4 *restrict scratch, long a_start, long b_start, long sum_row_start, \
        long sum_col_start, __global const int2 *restrict sources,                         \
        __global OUT_TYPE *restrict out, long out_start, int rows, int width, int steps,   \
        STAGE_PARAMETERS
