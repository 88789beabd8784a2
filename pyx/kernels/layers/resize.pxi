# Resizing. Columns are channels, rows are the pixels of one output row, and dimension 2 counts
# those rows. Where each output reads, and with what weights, comes in one table per axis.


cdef enum Interpolation:
    NEAREST
    LINEAR_FLOAT32
    LINEAR_UINT8
    LINEAR_INT8

interpolations = {"nearest": NEAREST, "linear_float32": LINEAR_FLOAT32,
                  "linear_uint8": LINEAR_UINT8, "linear_int8": LINEAR_INT8}


cdef struct Sample:
    int64_t low  # in bytes
    int64_t high
    double weight  # of `high`


cdef struct ResizeArgs:
    Walk walk
    size_t down  # addresses of Sample tables
    size_t across
    int interpolation
    int64_t size


cdef inline vf blend(vf low, vf high, float weight) noexcept nogil:
    return low * vf_set(1 - weight) + high * vf_set(weight)


cdef inline vf weighted(const char* x, float down, float across, int64_t count) noexcept nogil:
    return vf_from_int(vi_load_u8_upto(x, count)) * vf_set(down) * vf_set(across)


cdef inline vi blend_codes(const char* x, Sample across, int64_t count) noexcept nogil:
    cdef int32_t weight = <int32_t>(across.weight * 1024)
    return (
        load_codes(x + across.low, 128, count) * vi_set(1024 - weight)
        + load_codes(x + across.high, 128, count) * vi_set(weight)
    )


cdef inline void interpolate(
    char* out, const char* x, Sample down, Sample across, int64_t count, int interpolation
) noexcept nogil:
    """The 8-bit forms repeat LiteRT's arithmetic: float32 for uint8, ten bits an axis for int8."""
    cdef const char* top = x + down.low
    cdef const char* bottom = x + down.high
    cdef float dy = down.weight, dx = across.weight
    cdef int32_t weight = <int32_t>(down.weight * 1024)
    cdef vf y, below
    cdef vi total
    if interpolation == LINEAR_FLOAT32:
        y = blend(vf_load_upto(top + across.low, count), vf_load_upto(top + across.high, count), dx)
        below = vf_load_upto(bottom + across.low, count)
        below = blend(below, vf_load_upto(bottom + across.high, count), dx)
        vf_store_upto(out, blend(y, below, dy), count)
    elif interpolation == LINEAR_UINT8:
        y = weighted(top + across.low, 1 - dy, 1 - dx, count)
        y = y + weighted(bottom + across.low, dy, 1 - dx, count)
        y = y + weighted(top + across.high, 1 - dy, dx, count)
        y = y + weighted(bottom + across.high, dy, dx, count)
        vi_store_u8_upto(out, vi_truncate(y + vf_set(0.5)), count)
    else:
        total = blend_codes(top, across, count) * vi_set(1024 - weight)
        total = total + blend_codes(bottom, across, count) * vi_set(weight)
        total = total + vi_set(1 << 19) + vi_less(total, vi_set(128 << 20))
        store_codes(out, total >> 20, 128, count)


cdef inline void resize_pixels(const ResizeArgs* args, Plane p, int interpolation) noexcept nogil:
    cdef Sample down = (<const Sample*>args.down)[p.index[2]], across
    cdef int64_t pixel, c, size = args.size
    cdef char* out
    for pixel in range(p.rows):
        across = (<const Sample*>args.across)[p.index[1] + pixel]
        out, c = element(p.out, pixel, 0), 0
        if interpolation == NEAREST:
            copy_cell(out, p.a.data + down.low + across.low, p.columns * size)
            continue
        while c < p.columns:
            interpolate(
                out + c * size, p.a.data + c * size, down, across, p.columns - c, interpolation
            )
            c += LANES


cdef inline void pick_elements(const ResizeArgs* args, Plane p, int size) noexcept nogil:
    """Nearest, where a pixel is one move of a constant size."""
    cdef const char* x = p.a.data + (<const Sample*>args.down)[p.index[2]].low
    cdef const Sample* across = <const Sample*>args.across + p.index[1]
    cdef int64_t pixel
    for pixel in range(p.rows):
        memcpy(element(p.out, pixel, 0), x + across[pixel].low, size)


cdef void resize_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const ResizeArgs* args = <const ResizeArgs*>arguments
    if args.interpolation == NEAREST and p.columns * args.size == 4:
        pick_elements(args, p, 4)
    elif args.interpolation == NEAREST and p.columns * args.size == 1:
        pick_elements(args, p, 1)
    elif args.interpolation == NEAREST:
        resize_pixels(args, p, NEAREST)
    elif args.interpolation == LINEAR_FLOAT32:
        resize_pixels(args, p, LINEAR_FLOAT32)
    elif args.interpolation == LINEAR_UINT8:
        resize_pixels(args, p, LINEAR_UINT8)
    else:
        resize_pixels(args, p, LINEAR_INT8)
