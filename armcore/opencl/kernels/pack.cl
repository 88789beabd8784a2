// Packs a strided operand (see packed.cl) as int8, and adds up each line into zeroed sums.
// A work-item takes four lines, and one octet of each of STEPS steps.
//
// Build options:
//   STEPS
//   IS_A                       which operand's word order to write
//   IS_UNSIGNED                subtract 128, by flipping the top bit
//   DEPTH_CONTIGUOUS           octets can be read as aligned 8-byte words
//   LINES_CONTIGUOUS           four lines can be read as an aligned 4-byte word

#define FLIP (IS_UNSIGNED ? 0x80 : 0)

static inline int add_bytes(uint2 words)
{
    int8 bytes = convert_int8(as_char8(words));
    int4 halves = bytes.lo + bytes.hi;
    return halves.x + halves.y + halves.z + halves.w;
}

static inline void read_block(uint2 block[4], __global const uchar *from, long line_stride,
                              long depth_stride, int lines_left, int depth_left)
{
    const bool whole = lines_left >= 4 && depth_left >= 8;
    if (DEPTH_CONTIGUOUS && whole) {
#pragma unroll
        for (int line = 0; line < 4; line++)
            block[line] = *(__global const uint2 *)(from + line * line_stride) ^ FLIP * 0x01010101u;
    } else if (LINES_CONTIGUOUS && whole) {
        uint across[8];
#pragma unroll
        for (int k = 0; k < 8; k++)
            across[k] = *(__global const uint *)(from + k * depth_stride) ^ FLIP * 0x01010101u;
        uchar16 near = as_uchar16(vload4(0, across)), far = as_uchar16(vload4(1, across));
        block[0] = (uint2)(as_uint(near.s048c), as_uint(far.s048c));
        block[1] = (uint2)(as_uint(near.s159d), as_uint(far.s159d));
        block[2] = (uint2)(as_uint(near.s26ae), as_uint(far.s26ae));
        block[3] = (uint2)(as_uint(near.s37bf), as_uint(far.s37bf));
    } else {
#pragma unroll
        for (int line = 0; line < 4; line++) {
            uchar bytes[8];
#pragma unroll
            for (int k = 0; k < 8; k++)
                bytes[k] = line < lines_left && k < depth_left
                               ? from[line * line_stride + k * depth_stride] ^ FLIP
                               : 0;
            block[line] = as_uint2(vload8(0, bytes));
        }
    }
}

static inline uint4 join_lines(uint2 even, uint2 odd)
{
    return IS_A ? (uint4)(even.x, odd.x, even.y, odd.y) : (uint4)(even, odd);
}

__kernel void pack(__global const uchar *restrict source, long source_start, long batch_stride,
                   long line_stride, long depth_stride, int lines, int depth, int steps,
                   __global uint4 *restrict scratch, long packed_start, long sums_start)
{
    const int octet = get_global_id(0) % OCTETS, line = get_global_id(0) / OCTETS * 4;
    const int first_step = get_global_id(1) * STEPS;
    const long batch = get_global_id(2);
    if (line >= count_panels(lines) * PANEL_LINES || first_step >= steps)
        return;

    source += source_start + batch * batch_stride + line * line_stride;
    __global uint4 *to = scratch + packed_start + packed_index(batch, line, lines, steps) + octet;
    int4 sum = 0;
    for (int step = first_step; step < min(steps, first_step + STEPS); step++) {
        const int k = step * STEP_DEPTH + octet * 8;
        uint2 block[4];
        read_block(block, source + k * depth_stride, line_stride, depth_stride, lines - line,
                   depth - k);
        to[(long)step * STEP_SIZE] = join_lines(block[0], block[1]);
        to[(long)step * STEP_SIZE + OCTETS] = join_lines(block[2], block[3]);
        sum += (int4)(add_bytes(block[0]), add_bytes(block[1]), add_bytes(block[2]),
                      add_bytes(block[3]));
    }
    __global uint *sums = (__global uint *)(scratch + sums_start) + sum_index(batch, line, lines);
    atomic_add(sums, (uint)sum.x);
    atomic_add(sums + 1, (uint)sum.y);
    atomic_add(sums + 2, (uint)sum.z);
    atomic_add(sums + 3, (uint)sum.w);
}
