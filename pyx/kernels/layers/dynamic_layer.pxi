# An 8-bit layer whose input's zero point and scale come with the call.
#
# The GEMM or depthwise kernel runs as if the zero point were 0, but pads with the real one, and
# stores int32 sums. This is its `finish`: it corrects and scales them in place, while in L1.

from depthwise_args cimport DepthwiseArgs
from epilogue cimport Epilogue, Finish, Results
from gemm_args cimport GemmArgs
from routine cimport PieceInfo, Run


cdef enum:
    STRIP_ROWS = 8  # They share a vector of channels' constants, and fit in one set of the cache.


cdef struct Scaling:
    size_t run
    bint is_depthwise, is_signed
    int64_t channels
    # Each has one value for a channel. Without `scales`, the results are int32.
    size_t weight_sums, factors, scales, bias
    # The places of these among the call's tensors, or 0. The zero point is at 2.
    int totals_at, scale_at, residual_at
    Epilogue epilogue


cdef struct Call:
    const Scaling* scaling
    const char* output
    const int32_t* totals  # One for each row of the output, which is then dense.
    Py_ssize_t residual_offset
    int32_t zero_point
    float scale


cdef inline void scale_strip(const Call* call, char* y, int64_t row_stride, int64_t rows,
                             int64_t channel, int64_t count, bint is_general) noexcept nogil:
    """Up to one vector of channels. Only the general form takes totals, or leaves sums."""
    cdef const Scaling* s = call.scaling
    cdef vi offset = vi_mul(vi_load_upto(<const int32_t*>s.weight_sums + channel, count),
                            vi_set(call.zero_point))
    cdef vi sums, factors = vi_set(0)
    cdef vf value, scales = vf_set(0), bias = vf_set(0)
    cdef vf low = vf_set(s.epilogue.low), high = vf_set(s.epilogue.high)
    cdef Py_ssize_t residual_offset = call.residual_offset
    cdef bint has_residual = s.residual_at, is_scaled = not is_general or s.scales
    cdef const int32_t* totals = NULL
    cdef int64_t row
    if is_scaled:
        scales = vf_load_upto(<const float*>s.scales + channel, count) * vf_set(call.scale)
        bias = vf_load_upto(<const float*>s.bias + channel, count)
    if is_general and call.totals:
        factors = vi_load_upto(<const int32_t*>s.factors + channel, count)
        totals = call.totals + (y - call.output) // (4 * s.channels)
    for row in range(rows):
        sums = vi_sub(vi_load_upto(y, count), offset)
        if totals:
            sums = vi_add(sums, vi_mul(factors, vi_set(totals[row])))
        value = vf_from_bits(sums)
        if is_scaled:
            value = vf_from_int(sums) * scales + bias
            if has_residual:
                value = value + vf_load_upto(y + residual_offset, count)
            value = vf_clamp(value, low, high)
        vf_store_upto(y, value, count)
        y += row_stride


cdef void finish_sums(const Epilogue* hook, const Results* results) noexcept nogil:
    cdef const Call* call = <const Call*>hook.rule
    cdef const Epilogue* epilogue = &call.scaling.epilogue
    cdef Results r = results[0]
    cdef int64_t rows, column, top = 0
    cdef char* y
    while top < r.rows:
        y, rows, column = r.data + top * r.row_stride, min(r.rows - top, <int64_t>STRIP_ROWS), 0
        if call.scaling.scales and call.totals == NULL:
            while column + LANES <= r.columns:
                scale_strip(call, y + 4 * column, r.row_stride, rows, r.channel + column, LANES,
                            False)
                column += LANES
        while column < r.columns:
            scale_strip(call, y + 4 * column, r.row_stride, rows, r.channel + column,
                        r.columns - column, True)
            column += LANES
        top += rows
    if epilogue.finish:
        (<Finish>epilogue.finish)(epilogue, results)


cdef void run_dynamic_layer(const void* configured, const Window* window, char** tensors,
                            const ThreadInfo* thread) noexcept nogil:
    cdef const Scaling* s = <const Scaling*>configured
    cdef uint8_t padding = tensors[2][0]
    cdef Call call = Call(s, tensors[0], NULL, 0, padding, 1)
    cdef GemmArgs gemm
    cdef DepthwiseArgs depthwise
    cdef Epilogue* hook = &depthwise.epilogue if s.is_depthwise else &gemm.epilogue
    if s.is_signed:
        call.zero_point = <signed char>padding
    if s.totals_at:
        call.totals = <const int32_t*>tensors[s.totals_at]
    if s.scale_at:
        call.scale = (<const float*>tensors[s.scale_at])[0]
    if s.residual_at:
        call.residual_offset = tensors[s.residual_at] - tensors[0]
    if s.is_depthwise:
        depthwise = (<const DepthwiseArgs*>(s + 1))[0]
        depthwise.zero_point = padding
    else:
        gemm = (<const GemmArgs*>(s + 1))[0]
        gemm.zero_point = padding
    hook.finish, hook.rule = <size_t>finish_sums, <size_t>&call
    cdef const void* inner = <void*>&depthwise if s.is_depthwise else <void*>&gemm
    cdef PieceInfo info = (<const PieceInfo*>thread)[0]
    info.continued = inner if info.continued == configured else NULL
    (<Run>s.run)(inner, window, tensors, &info.thread)
