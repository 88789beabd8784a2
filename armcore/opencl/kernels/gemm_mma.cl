// The GEMM on NVIDIA's tensor cores (compute capability 8.0 and later), through inline PTX.
//
// A warp multiplies a panel of a by a panel of b: 4 by 8 products of shape m16n8k32 a step. Packing
// has put the operands in register order, so they are loaded straight from global memory, and the
// warps of a work-group share them through the L1 cache, with no barrier.
//
// An mma spreads its 16x8 result over the lanes: lane 4 * group + member holds rows group and
// group + 8, columns 2 * member and 2 * member + 1. Lines are dealt to the products so that a lane
// ends up with 16 (VEC) adjacent columns, and stores them at once.
//
// Build options, besides those of stage.cl:
//   STAGES                     steps held in registers: one in use, the others on their way

#define WARP 32

static inline void mma(uint c[4], uint4 a, uint2 b)
{
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

typedef struct {
    uint4 a[4], b[4];
} Step;

// The compiler would move a plain load down to its first use, and so undo the prefetching.
static inline uint4 load_now(__global const uint4 *from)
{
    uint x, y, z, w;
    __asm__ volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "l"(from));
    return (uint4)(x, y, z, w);
}

static inline void load_step(Step *step, __global const uint4 *a, __global const uint4 *b, long at)
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        step->a[i] = load_now(a + at * STEP_SIZE + i * 8 * OCTETS);
        step->b[i] = load_now(b + at * STEP_SIZE + i * 2 * OCTETS);
    }
}

static inline void multiply_step(uint tile[4][8][4], const Step *step)
{
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
        for (int j = 0; j < 4; j++) {
            mma(tile[i][2 * j], step->a[i], step->b[j].lo);
            mma(tile[i][2 * j + 1], step->a[i], step->b[j].hi);
        }
}

// The work-group's first dimension must be a multiple of WARP.
__kernel void gemm_mma(GEMM_PARAMETERS)
{
    const int left = get_global_id(0) / WARP * PANEL_LINES, top = get_global_id(1) * PANEL_LINES;
    const int group = get_global_id(0) % WARP / 4, member = get_global_id(0) % 4;
    const long batch = get_global_id(2);
    if (left >= width || top >= rows)
        return;

    const int2 source = sources[batch];
    const int a_line = top + 2 * group, b_line = left + group / 2 * 16 + group % 2 * 2;
    __global const uint4 *a = scratch + a_start + member, *b = scratch + b_start + member;
    a += packed_index(source.x, a_line, rows, steps);
    b += packed_index(source.y, b_line, width, steps);

    // The host makes `steps` a positive multiple of STAGES.
    uint tile[4][8][4] = {{{0}}};
    Step ring[STAGES];
#pragma unroll
    for (int i = 0; i < STAGES - 1; i++)
        load_step(&ring[i], a, b, i);
#pragma unroll 1
    for (int step = 0; step < steps; step += STAGES)
#pragma unroll
        for (int i = 0; i < STAGES; i++) {
            const int ahead = i + STAGES - 1;
            load_step(&ring[ahead % STAGES], a, b, min(step + ahead, steps - 1));
            multiply_step(tile, &ring[i]);
        }

    const int first = left + member * VEC;
    if (first >= width)
        return;
    __global const uint *sum_row =
        (__global const uint *)(scratch + sum_row_start) + sum_index(source.x, 0, rows);
    __global const uint *sum_col =
        (__global const uint *)(scratch + sum_col_start) + sum_index(source.y, 0, width);
    const Columns columns =
        load_columns(first, width, sum_col, a_offset, k_term, bias + bias_start, scales);
    out += out_start + batch * rows * width;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int row = a_line + i / 2 * 16 + i % 2;
        uint lanes[VEC];
#pragma unroll
        for (int column = 0; column < VEC; column++)
            lanes[column] = tile[i / 2][column / 4 * 2 + column % 2][i % 2 * 2 + column / 2 % 2];
        if (row < rows)
            store_results(finish(vload16(0, lanes), columns, b_offset * sum_row[row], result_offset,
                                 lower, upper),
                          out + (long)row * width, first, width);
    }
}
