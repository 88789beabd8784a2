# Attention. The window counts panels of queries, through every matrix of the batch. Tensors are
# (output, queries, keys, values), and then the mask and the lengths where there are any.
#
# Both products are transposed, so that each lane is one query. A block of scores is then the next
# product's panel as it stands, and the softmax never looks across lanes. Blocks of keys pass in
# turn, and what has been summed so far is rescaled whenever a query's greatest score rises.
# A query on its own would leave all lanes but one idle, so there each lane is a key instead.

cpdef enum Zeroed:
    # The rows that give zeros, where a softmax would give NaN.
    NO_ROWS
    MASKED_ROWS
    NAN_ROWS

cdef int64_t FAR = <int64_t>1 << 56  # Beyond any key, and safe to add up.

cdef enum:
    TOGETHER = 4  # How many keys the softmax takes at once, to hide the latency of each step.

ctypedef struct Attention:
    Engine engine
    Matrix q, k, v, mask  # The values' lines are their channels, and the mask's the queries.
    Epilogue tanh
    Py_ssize_t queries, keys, depth, channels, output_step, block_keys
    Py_ssize_t offset, before, after  # Query i sees keys i + offset - before to ... + after.
    float scale, cap, fill
    int tile_rows, vectors, itemsize, zeroed
    int mask_at, lengths_at  # Among the tensors, or 0.
    bint by_query, stages_keys, stages_values, is_inverted

ctypedef struct AttentionArgs:
    Attention attention
    Batches batches

ctypedef struct AttentionSpace:
    const char** keys
    const char** channels
    char** outputs
    char* staged_keys
    char* staged_values
    vf* queries
    vf* scores
    vf* mask
    vf* sums
    vf* partial
    char* taken_keys  # These four are in the engine's own form, if it has one.
    char* taken_values
    char* taken_queries
    char* taken_scores

# Some queries, and the keys that they are meeting.
ctypedef struct Panel:
    Py_ssize_t first, count, key, keys
    Py_ssize_t position  # Of the first query, among the keys.
    const char* queries  # As the engine reads them.
    int vectors
    vf[4] peaks
    vf[4] totals
    vf[4] decays


cdef size_t lay_out_attention(AttentionSpace* s, const Attention* a, size_t space) noexcept nogil:
    cdef Py_ssize_t width = a.vectors * VECTOR_BYTES, channels = round_up(a.channels, LANES)
    s.keys = <const char**>carve(&space, a.keys * sizeof(char*))
    s.channels = <const char**>carve(&space, a.channels * sizeof(char*))
    s.outputs = <char**>carve(&space, max(a.block_keys, a.channels) * sizeof(char*))
    s.queries = <vf*>carve(&space, a.depth * width)
    s.scores = <vf*>carve(&space, round_up(a.block_keys, TOGETHER) * width)
    s.sums = <vf*>carve(&space, channels * width)
    s.partial = <vf*>carve(&space, channels * width)
    s.mask = <vf*>carve(&space, a.block_keys * width if a.mask_at else 0)
    s.staged_keys = carve(&space, a.keys * row_pitch(a.depth)) if a.stages_keys else NULL
    s.staged_values = carve(&space, a.channels * row_pitch(a.keys)) if a.stages_values else NULL
    s.taken_keys = carve(&space, taken_rows_size(&a.engine, a.keys, a.depth))
    s.taken_values = carve(&space, taken_rows_size(&a.engine, a.channels, a.keys))
    s.taken_queries = carve(&space, taken_panel_size(&a.engine, width // 4, a.depth))
    s.taken_scores = carve(&space, taken_panel_size(&a.engine, width // 4, a.block_keys))
    return space


cdef void multiply_panel(const AttentionSpace* s, const Attention* a, vf* target,
                         const char** inputs, Py_ssize_t rows, Py_ssize_t start, Py_ssize_t depth,
                         const char* panel, int vectors) noexcept nogil:
    cdef Block b
    point_at(<const char**>s.outputs, <char*>target, vectors * VECTOR_BYTES, rows)
    b.form, b.tile_rows, b.fetches, b.itemsize = FLOATS, a.tile_rows, OUTPUTS, 4
    b.inputs, b.outputs, b.weights, b.table = inputs, s.outputs, panel, NULL
    b.rows, b.depth, b.segments, b.table_pitch = rows, depth, 1, 0
    b.has_residual = False
    b.input_offset, b.output_offset, b.vectors, b.columns = 4 * start, 0, vectors, vectors * LANES
    (<Multiply>a.engine.multiply)(&b)


cdef void cap_scores(vf* scores, const Attention* a, Py_ssize_t count) noexcept nogil:
    cdef Results results = Results(<char*>scores, 1, 0, count * LANES, 0, 4)
    cdef Py_ssize_t i
    (<Finish>a.tanh.finish)(&a.tanh, &results)
    for i in range(count):
        scores[i] = scores[i] * vf_set(a.cap)


cdef inline void mask_as(vf* scores, const vf* mask, const Attention* a, const Panel* p,
                         bint is_per_key, bint is_boolean) noexcept nogil:
    cdef vf value, fill = vf_set(a.fill)
    cdef vi hidden, inverted = vi_set(-a.is_inverted)
    cdef Py_ssize_t key, keys = p.keys, v, vectors = p.vectors, i
    for v in range(vectors):
        for key in range(keys):
            i = key * vectors + v
            value = vf_broadcast(<const float*>mask + key) if is_per_key else mask[i]
            if is_boolean:
                hidden = vi_less(vi_from_bits(value), vi_set(1)) ^ inverted
                scores[i] = vf_select(hidden, fill, scores[i])
            else:
                scores[i] = scores[i] + value


cdef inline const char* mask_of(const char* mask, const Attention* a,
                                const Panel* p) noexcept nogil:
    return mask + p.first * a.mask.line_step + p.key * a.mask.depth_step


cdef void apply_mask(const AttentionSpace* s, const Attention* a, const Panel* p) noexcept nogil:
    """One that has been packed as the scores lie."""
    if a.mask.element == BOOLEAN:
        mask_as(s.scores, s.mask, a, p, False, True)
    else:
        mask_as(s.scores, s.mask, a, p, False, False)


cdef void mask_scores(const AttentionSpace* s, const Attention* a, const char* mask,
                      const Panel* p) noexcept nogil:
    if a.mask.line_step == 0:
        convert(<char*>s.mask, 0, mask, &a.mask, 1, p.keys)
        if a.mask.element == BOOLEAN:
            mask_as(s.scores, s.mask, a, p, True, True)
        else:
            mask_as(s.scores, s.mask, a, p, True, False)
    else:
        pack_panel(<char*>s.mask, mask, &a.mask, p.count, p.keys)
        apply_mask(s, a, p)


cdef void hide_far_keys(vf* scores, const Attention* a, const Panel* p) noexcept nogil:
    cdef Py_ssize_t v, key, ahead, early, late
    cdef vi seen
    for v in range(p.vectors):
        for key in range(p.keys):
            ahead = p.key + key - p.position - v * LANES  # Of the query in lane 0.
            early, late = ahead - a.after, ahead + a.before + 1
            if early > 0 or late < LANES:
                seen = vi_lanes_before(max(late, 0)) & ~vi_lanes_before(max(early, 0))
                scores[key * p.vectors + v] = vf_select(seen, scores[key * p.vectors + v],
                                                        vf_set(-INFINITY))


cdef inline void decay(vf* x, int count) noexcept nogil:
    """exp(x) for x <= 0, to 2e-7 of itself. It is exactly 1 at 0, and 0 from about -88 down."""
    # A minimax fit of 2**r - 1, for r within a half.
    cdef float[5] terms = [0.693146978, 0.240222421, 0.0555073375, 0.00967151297, 0.00132647274]
    # Adding this leaves no bits for a fraction, and the lowest ones are 2**n's exponent field.
    cdef vf rounder = vf_set(1.5 * 2 ** 23 + 127), log2_e = vf_set(1.4426950408889634)
    cdef vf[TOGETHER] whole
    cdef vf[TOGETHER] r
    cdef int i, term
    for i in range(count):
        x[i] = vf_max(vf_set(-88), x[i])
        whole[i] = vf_fma(rounder, x[i], log2_e)
        r[i] = vf_fma(rounder - whole[i], x[i], log2_e)
        x[i] = vf_set(terms[4])
    for term in range(3, -1, -1):
        for i in range(count):
            x[i] = vf_fma(vf_set(terms[term]), x[i], r[i])
    for i in range(count):
        x[i] = vf_fma(vf_set(1), x[i], r[i]) * vf_from_bits(
            vi_shift_all_left(vi_from_bits(whole[i]), 23))


cdef void weigh_scores(vf* scores, Panel* p, int v, bint by_query) noexcept nogil:
    """Replaces one vector of queries' scores with their exponentials, below the peak so far."""
    cdef Py_ssize_t _, groups = ceil_div(p.keys, TOGETHER), step = p.vectors, key
    cdef vf[TOGETHER] x
    cdef vf peak, total = vf_set(0)
    cdef vf* at = scores + v
    cdef int i
    for key in range(p.keys, groups * TOGETHER):
        at[key * step] = vf_set(-INFINITY)
    for i in range(TOGETHER):
        x[i] = p.peaks[v]
    for _ in range(groups):
        for i in range(TOGETHER):
            x[i] = vf_max(x[i], at[i * step])
        at += TOGETHER * step
    peak = vf_max(vf_max(x[0], x[1]), vf_max(x[2], x[3]))
    if by_query:
        peak = vf_peak(peak)
    x[0], p.peaks[v] = p.peaks[v], peak
    peak = vf_select(vf_equal(peak, vf_set(-INFINITY)), vf_set(0), peak)
    x[0] = x[0] - peak
    decay(x, 1)
    p.decays[v], at = x[0], scores + v
    for _ in range(groups):
        for i in range(TOGETHER):
            x[i] = at[i * step] - peak
        decay(x, TOGETHER)
        for i in range(TOGETHER):
            at[i * step] = x[i]
        total = total + ((x[0] + x[1]) + (x[2] + x[3]))
        at += TOGETHER * step
    p.totals[v] = vf_fma(total, p.totals[v], p.decays[v])


cdef void meet_keys(const AttentionSpace* s, const Attention* a, char** at, Panel* p,
                    bint is_first) noexcept nogil:
    cdef Py_ssize_t channel, i
    cdef int v
    multiply_panel(s, a, s.scores, s.keys + p.key, p.keys, 0, a.depth, p.queries, p.vectors)
    if a.cap:
        cap_scores(s.scores, a, p.keys * p.vectors)
    if a.mask_at:
        mask_scores(s, a, mask_of(at[a.mask_at], a, p), p)
    if p.key < p.position + p.count - 1 - a.before or p.key + p.keys - 1 > p.position + a.after:
        hide_far_keys(s.scores, a, p)
    for v in range(p.vectors):
        weigh_scores(s.scores, p, v, False)
    multiply_panel(s, a, s.sums if is_first else s.partial, s.channels, a.channels, p.key, p.keys,
                   hand_over_panel(&a.engine, s.taken_scores, <char*>s.scores, p.vectors, p.keys),
                   p.vectors)
    for v in range(0 if is_first else p.vectors):
        for channel in range(a.channels):
            i = channel * p.vectors + v
            s.sums[i] = vf_fma(s.partial[i], s.sums[i], p.decays[v])


cdef void meet_keys_alone(const AttentionSpace* s, const Attention* a, char** at,
                          Panel* p) noexcept nogil:
    """As `meet_keys`, for one query. `p` then counts its keys in vectors."""
    cdef Py_ssize_t i, keys = p.keys
    cdef const char* row
    p.keys = ceil_div(keys, LANES)
    memset(s.scores, 0, p.keys * VECTOR_BYTES)
    add_vector_product(s.scores, <const float*>s.queries, at[2] + p.key * a.k.line_step, &a.k, keys,
                       a.depth)
    if a.cap:
        cap_scores(s.scores, a, p.keys)
    if a.mask_at:
        stage_rows(&row, <char*>s.mask, mask_of(at[a.mask_at], a, p), &a.mask, 1, keys)
        apply_mask(s, a, p)
    i = p.keys - 1
    s.scores[i] = vf_select(vi_lanes_before(keys - i * LANES), s.scores[i], vf_set(-INFINITY))
    weigh_scores(s.scores, p, 0, True)
    for i in range(ceil_div(a.channels, LANES)):
        s.sums[i] = s.sums[i] * p.decays[0]
    add_vector_product(s.sums, <const float*>s.scores, at[3] + p.key * a.v.depth_step, &a.v,
                       a.channels, keys)


cdef inline vi is_zeroed(const Attention* a, vf total) noexcept nogil:
    return (vf_equal(total, vf_set(0)) & vi_set(-(a.zeroed != NO_ROWS))
            | vf_is_nan(total) & vi_set(-(a.zeroed == NAN_ROWS)))


cdef void store_row(char* output, vf* sums, const Attention* a, const Panel* p) noexcept nogil:
    cdef vf total = vf_total(p.totals[0]), share = vf_set(1) / total
    cdef Py_ssize_t i
    for i in range(ceil_div(a.channels, LANES)):
        store_floats(output + p.first * a.output_step + i * LANES * a.itemsize,
                     vf_select(is_zeroed(a, total), vf_set(0), sums[i] * share), a.itemsize,
                     min(a.channels - i * LANES, <Py_ssize_t>LANES))


cdef void store_panel(char* output, vf* sums, const Attention* a, const Panel* p) noexcept nogil:
    cdef Py_ssize_t v, group, i, queries, channels
    cdef vf[LANES] square
    cdef vf share
    cdef vi zeroed
    cdef char* target
    for v in range(p.vectors):
        share, queries = vf_set(1) / p.totals[v], min(p.count - v * LANES, <Py_ssize_t>LANES)
        zeroed = is_zeroed(a, p.totals[v])
        for group in range(ceil_div(a.channels, LANES)):
            channels = min(a.channels - group * LANES, <Py_ssize_t>LANES)
            for i in range(channels):
                square[i] = vf_select(zeroed, vf_set(0),
                                      sums[(group * LANES + i) * p.vectors + v] * share)
            target = output + (p.first + v * LANES) * a.output_step + group * LANES * a.itemsize
            if a.itemsize == 4 and channels == LANES:
                transpose_square(target, a.output_step, <char*>square, VECTOR_BYTES, queries)
                continue
            transpose_square(<char*>square, VECTOR_BYTES, <char*>square, VECTOR_BYTES, queries)
            for i in range(queries):
                store_floats(target + i * a.output_step, square[i], a.itemsize, channels)


cdef inline Py_ssize_t panel_width(const Attention* a) noexcept nogil:
    return 1 if a.by_query else a.vectors * LANES


cdef void attend(const AttentionSpace* s, const Attention* a, char** at, Py_ssize_t first,
                 Py_ssize_t keys, Py_ssize_t offset) noexcept nogil:
    """The panel from query `first`. It skips the keys that none of its queries sees."""
    cdef Py_ssize_t i, start, end
    cdef const char* queries = at[1] + first * a.q.line_step
    cdef Panel p
    p.first, p.position = first, first + offset
    p.count = min(a.queries - first, panel_width(a))
    p.vectors = <int>ceil_div(p.count, LANES)
    if a.by_query:
        stage_rows(&queries, <char*>s.queries, queries, &a.q, 1, a.depth)
    else:
        pack_panel(<char*>s.queries, queries, &a.q, p.count, a.depth)
    for i in range(ceil_div(a.depth, LANES) if a.by_query else a.depth * p.vectors):
        s.queries[i] = s.queries[i] * vf_set(a.scale)
    p.queries = hand_over_panel(&a.engine, s.taken_queries, <char*>s.queries, p.vectors, a.depth)
    for i in range(p.vectors):
        p.peaks[i], p.totals[i] = vf_set(-INFINITY), vf_set(0)
    start, end = max(0, p.position - a.before), min(keys, p.position + p.count + a.after)
    start -= start % a.engine.depth_multiple
    if start >= end or a.by_query:
        memset(s.sums, 0, a.channels * p.vectors * VECTOR_BYTES)
    p.key = start
    while p.key < end:
        p.keys = min(a.block_keys, end - p.key)
        if a.by_query:
            meet_keys_alone(s, a, at, &p)
        else:
            meet_keys(s, a, at, &p, p.key == start)
        p.key += a.block_keys
    if a.by_query:
        store_row(at[0], s.sums, a, &p)
    else:
        store_panel(at[0], s.sums, a, &p)


cdef void run_attention(const void* configured, const Window* window, char** tensors,
                        const ThreadInfo* thread) noexcept nogil:
    cdef const AttentionArgs* args = <const AttentionArgs*>configured
    cdef const Attention* a = &args.attention
    cdef Py_ssize_t width = panel_width(a), panels = ceil_div(a.queries, width)
    cdef Py_ssize_t item, keys = a.keys, offset = a.offset, staged = -1
    cdef int64_t length
    cdef char* at[MOST_OPERANDS]
    cdef const char* last_keys = NULL
    cdef const char* last_values = NULL
    cdef AttentionSpace s
    lay_out_attention(&s, a, <size_t>thread.working_space)
    notify(a.engine.enter)
    for item in range(window.dims[0].start, window.dims[0].end):
        if item == window.dims[0].start or item % panels == 0:
            locate(at, tensors, &args.batches, item // panels)
            if a.lengths_at:
                length = max(-FAR, min((<const int64_t*>at[a.lengths_at])[0], FAR))
                keys, offset = max(0, min(length, a.keys)), length - a.queries
            # Heads may share their keys and values.
            if not a.by_query and (keys != staged or at[2] != last_keys or at[3] != last_values):
                stage_rows(s.keys, s.staged_keys, at[2], &a.k, keys, a.depth)
                stage_rows(s.channels, s.staged_values, at[3], &a.v, a.channels, keys)
                hand_over_rows(&a.engine, s.taken_keys, s.keys, keys, a.depth)
                hand_over_rows(&a.engine, s.taken_values, s.channels, a.channels, keys)
                staged, last_keys, last_values = keys, at[2], at[3]
        attend(&s, a, at, item % panels * width, keys, offset)
    notify(a.engine.leave)


def attention(fields, axes):
    """The routine and its working size. `axes` are the batches', as (size, strides)."""
    cdef AttentionArgs args
    cdef AttentionSpace space
    memset(&args, 0, sizeof(args))
    args.attention = fields
    cdef Attention* a = &args.attention
    describe_batches(&args.batches, axes, 1 + max(3, a.mask_at, a.lengths_at))
    return routine(run_attention, &args, sizeof(args)), lay_out_attention(&space, a, 0)
