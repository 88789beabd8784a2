"""Convolutions whose vectors run along the image's row. Windows are (output planes, columns, rows,
batches).

A band of each input plane is staged as float32 with its padding, so that a tap is an offset. Sums
start from the bias and take the taps in order, as the depthwise and GEMM tiles' do, so the bits
are the same. 8-bit products are exact in float32 too.
"""

from lane_groups cimport vf_evens
from libc.math cimport INFINITY
from libc.string cimport memcpy
from routine cimport ThreadInfo, Window, round_up
from simd cimport *
from staged_args cimport PlanarArgs as Args

include "float_elements.pxi"
include "geometry.pxi"
include "staging.pxi"
include "results.pxi"
include "matmul/requantize.pxi"
include "planar_rows.pxi"
include "planar_tiles.pxi"
include "planar_streams.pxi"
include "planar_points.pxi"


cdef Filter located_filter(Py_ssize_t* offsets, const Args* args) noexcept nogil:
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t tap, width = s.geometry.columns.kernel
    cdef Py_ssize_t taps = s.geometry.rows.kernel * width * s.geometry.channels
    cdef Filter f = Filter(offsets, taps, taps, args.line)
    locate_taps(offsets, s, args.period, s.geometry.channels)
    if args.tile_channels == 1:
        if args.line == s.pitch and s.down.gap == 1:
            f.lag = s.down.count * width
        for tap in range(taps - f.lag, taps):
            offsets[tap + f.lag] = offsets[tap] + args.line
    for tap in range(taps + f.lag * (args.tile_channels == 1)):
        offsets[tap] *= 4
    return f


cdef void finish_planes(const Work* work) noexcept nogil:
    cdef const Args* args = work.args
    cdef const Epilogue* epilogue = &args.staged.epilogue
    cdef Results stored = Results(
        work.corner, work.band.y.end - work.band.y.start, args.staged.geometry.rows.output_stride,
        (work.band.x.end - work.band.x.start) * args.period, 0, 4)
    cdef Py_ssize_t _
    for _ in range(work.channels if epilogue.finish else 0):
        (<Finish>epilogue.finish)(epilogue, &stored)
        stored.data += args.output_channel_stride


cdef inline Py_ssize_t corner_of(const Geometry* shape, const Band* band) noexcept nogil:
    return (band.rows.start * shape.rows.input_stride
            + band.columns.start * shape.columns.input_stride)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.staged.geometry
    cdef Range x = clipped(&window.dims[1], shape.columns.out_size)
    cdef Range y = clipped(&window.dims[2], shape.rows.out_size)
    if args.mixes_in_place and can_store(args) and x.end - x.start >= LANES:
        mix_in_place(args, window, tensors, y, x, thread.working_space)
        return
    cdef float* staged = cleared(thread.working_space, &args.staged)
    if can_stream(args):
        stream_planes(args, window, tensors, <const char*>staged)
        return
    cdef float* results = staged + args.staged.staged_size
    cdef float* raw = results + args.tile_channels * args.results_size
    cdef Filter f = located_filter(<Py_ssize_t*>(raw + args.raw_size), args)
    cdef Py_ssize_t tiles = ceil_div(shape.out_channels, args.tile_channels)  # In a group.
    cdef bint has_residual = args.staged.epilogue.residual
    cdef Py_ssize_t residual_offset = tensors[2] - tensors[0] if has_residual else 0
    cdef Py_ssize_t batch, tile, group, first, channel, i, upcoming
    cdef Range own = Range(window.dims[0].start, window.dims[0].end)
    cdef const float* weights
    cdef const char* image
    cdef const char* source
    cdef char* corner
    cdef Band band, following
    cdef bint has_more
    cdef Work work
    cdef Compute compute = filter_plane if args.tile_channels == 1 else mix_planes
    for batch in range(window.dims[3].start, window.dims[3].end):
        image, following = tensors[1] + batch * shape.input_batch_stride, before_bands(y, x)
        has_more = next_band(&following, &args.staged, y, x)
        while has_more:
            band = following
            has_more = next_band(&following, &args.staged, y, x)
            upcoming = (corner_of(shape, &band) + args.input_channel_stride
                        if own.end - own.start > tiles else corner_of(shape, &following))
            group, first = own.start // tiles, own.start % tiles * args.tile_channels
            for tile in range(own.start, own.end):
                source = image + group * shape.channels * args.input_channel_stride
                if first == 0 or tile == own.start:
                    stage_planes(staged, source, args, &band, <char*>raw)
                channel = group * shape.out_channels + first
                weights = (<const float*>args.staged.weights
                           + tile * args.tile_channels * (1 + f.taps))
                corner = (tensors[0] + batch * shape.output_batch_stride
                          + band.y.start * shape.rows.output_stride
                          + band.x.start * shape.columns.output_stride
                          + channel * args.output_channel_stride)
                work = Work(args, &band, staged, weights, results, corner, source + upcoming, f,
                            min(args.tile_channels, shape.out_channels - first))
                if compute(&work):
                    finish_planes(&work)
                else:
                    for i in range(work.channels):
                        store_plane(corner + i * args.output_channel_stride,
                                    results + i * args.results_size, args, &band, channel + i,
                                    residual_offset)
                first += args.tile_channels
                if first >= shape.out_channels:
                    group, first = group + 1, 0


run_address = <size_t>run
mixing_channels = MIXING_CHANNELS
