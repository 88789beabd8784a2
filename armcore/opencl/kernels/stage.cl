// The offset contributions and the output stage, on VEC adjacent columns. Every kernel that
// produces results starts with this file. Sums are unsigned, so that they wrap by definition.
//
// Build options:
//   VEC                        4, 8 or 16
//   KIND                       NO_STAGE, FIXEDPOINT, INTEGER or FLOAT
//   OUT_TYPE                   uchar, char, or int without a stage
//   HAS_SUM_COL, HAS_SUM_ROW, HAS_BIAS, HAS_BOUNDS, PER_CHANNEL
//   PARTIAL_VECTORS            the width is not a multiple of VEC
//   ALIGNED                    whole vectors of the matrices lie at multiples of their size

#define NO_STAGE 0
#define FIXEDPOINT 1
#define INTEGER 2
#define FLOAT 3

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define VECTOR(name) JOIN(name, VEC)
#define AS_INTS VECTOR(as_int)
#define AS_UINTS VECTOR(as_uint)

typedef VECTOR(int) ints;
typedef VECTOR(uint) uints;
typedef VECTOR(OUT_TYPE) results;

// Values that change without a rebuild. Offsets are negated zero points, as in ACL.
// `scales` holds the multipliers' bits, then the shifts.
#define STAGE_PARAMETERS                                                                    \
    __global const uint *bias, long bias_start, __global const uint *scales, uint a_offset, \
        uint b_offset, uint k_term, int result_offset, int lower, int upper

// What depends on the column alone is loaded once, and serves several rows.
typedef struct {
    uints term, multiplier, shift;
} Columns;

// Lanes outside 0..width-1 repeat the nearest element; store_results drops them.
static inline uints load_clamped(__global const uint *row, int first, int width)
{
#if PARTIAL_VECTORS
    uint lanes[VEC];
#pragma unroll
    for (int i = 0; i < VEC; i++)
        lanes[i] = row[clamp(first + i, 0, width - 1)];
    return VECTOR(vload)(0, lanes);
#else
    return VECTOR(vload)(0, row + first);
#endif
}

static inline Columns load_columns(int first, int width, __global const uint *sum_col,
                                   uint a_offset, uint k_term, __global const uint *bias,
                                   __global const uint *scales)
{
    Columns columns = {(uints)k_term, (uints)0, (uints)0};
#if HAS_SUM_COL
    columns.term += a_offset * load_clamped(sum_col, first, width);
#endif
#if HAS_BIAS
    columns.term += load_clamped(bias, first, width);
#endif
#if PER_CHANNEL
    columns.multiplier = load_clamped(scales, first, width);
    columns.shift = load_clamped(scales + width, first, width);
#elif KIND != NO_STAGE
    columns.multiplier = (uints)scales[0];
    columns.shift = (uints)scales[1];
#endif
    return columns;
}

// x * multiplier / 2^31, with ties towards +infinity.
static inline ints doubling_high_multiply(ints x, ints multiplier)
{
    // In halves, since GPUs emulate 64-bit products. The low half adds 0, 1 or 2.
    uints low = AS_UINTS(x) * AS_UINTS(multiplier);
    ints high = AS_INTS(2 * AS_UINTS(mul_hi(x, multiplier)) + (((low >> 30) + 1) >> 1));
    // Only INT_MIN squared, the one product that overflows, lands on INT_MIN.
    return select(high, (ints)INT_MAX, high == INT_MIN);
}

// x / 2^shift, with ties away from zero.
static inline ints rounding_shift(ints x, ints shift)
{
    uints half_unit = (uints)1 << AS_UINTS(shift) >> 1;
    ints magnitude = AS_INTS((abs(x) + half_unit) >> AS_UINTS(shift));
    return select(magnitude, -magnitude, x < 0);
}

static inline results finish(uints products, Columns columns, uint row_term, int result_offset,
                             int lower, int upper)
{
    uints sum = products + columns.term + row_term;
    ints shift = AS_INTS(columns.shift);
#if KIND == FIXEDPOINT
    ints x = AS_INTS(sum << AS_UINTS(max(-shift, 0)));
    x = rounding_shift(doubling_high_multiply(x, AS_INTS(columns.multiplier)), max(shift, 0));
    x = AS_INTS(AS_UINTS(x) + (uint)result_offset);
#elif KIND == INTEGER
    ints x = AS_INTS((sum + (uint)result_offset) * columns.multiplier) >> shift;
#elif KIND == FLOAT
    VECTOR(float) real = VECTOR(convert_float)(AS_INTS(sum)) * VECTOR(as_float)(columns.multiplier);
    // Beyond 2^30 every result saturates, and within it the offset cannot overflow.
    ints x = VECTOR(convert_int)(rint(clamp(real, -0x1p30f, 0x1p30f))) + result_offset;
#else
    ints x = AS_INTS(sum);
#endif
#if HAS_BOUNDS
    return VECTOR(JOIN(convert_, OUT_TYPE))(clamp(x, lower, upper));
#else
    return JOIN(VECTOR(JOIN(convert_, OUT_TYPE)), _sat)(x);
#endif
}

static inline bool is_whole(int first, int width)
{
    return !PARTIAL_VECTORS || (first >= 0 && first + VEC <= width);
}

static inline void store_whole(results values, __global OUT_TYPE *to)
{
#if ALIGNED
    // vstore promises only an element's alignment, so some compilers split it into bytes.
    *(__global results *)to = values;
#else
    VECTOR(vstore)(values, 0, to);
#endif
}

static inline void store_results(results values, __global OUT_TYPE *row, int first, int width)
{
    if (is_whole(first, width)) {
        store_whole(values, row + first);
        return;
    }
    OUT_TYPE lanes[VEC];
    VECTOR(vstore)(values, 0, lanes);
#pragma unroll
    for (int i = 0; i < VEC; i++)
        if (first + i >= 0 && first + i < width)
            row[first + i] = lanes[i];
}
