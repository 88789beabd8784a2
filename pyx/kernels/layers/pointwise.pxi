# The functions of one float, for every kernel's epilogue. A new one needs its line in `Function`,
# `functions`, `formula` and `sweep`; the rest of this file only makes it quick.


cdef enum Function:
    # Those that sweep several vectors at a time.
    GELU
    GELU_TANH
    SILU
    SIGMOID
    TANH
    EXP
    SWISH
    ERF
    SOFTPLUS
    MISH
    ELU
    SELU
    CELU
    CLAMP
    LEAKY_RELU
    CHANNEL_PRELU
    HARD_SIGMOID
    HARD_SWISH
    HARD_GATE
    # Those that sweep one: nothing in them waits long, or they have enough to do meanwhile.
    SQRT
    RSQRT
    RECIPROCAL
    SQUARE
    AFFINE
    ABS
    SIGN
    ROUND
    FLOOR
    CEIL
    THRESHOLDED_RELU
    SHRINK
    SOFTSIGN
    LOG
    POWER
    SIN
    COS

functions = {
    "gelu": GELU,
    "gelu_tanh": GELU_TANH,
    "silu": SILU,
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "exp": EXP,
    "swish": SWISH,
    "erf": ERF,
    "softplus": SOFTPLUS,
    "mish": MISH,
    "elu": ELU,
    "selu": SELU,
    "celu": CELU,
    "clamp": CLAMP,
    "leaky_relu": LEAKY_RELU,
    "prelu": CHANNEL_PRELU,
    "hard_sigmoid": HARD_SIGMOID,
    "hard_swish": HARD_SWISH,
    "hard_gate": HARD_GATE,
    "sqrt": SQRT,
    "rsqrt": RSQRT,
    "reciprocal": RECIPROCAL,
    "square": SQUARE,
    "affine": AFFINE,
    "abs": ABS,
    "sign": SIGN,
    "round": ROUND,
    "floor": FLOOR,
    "ceil": CEIL,
    "thresholded_relu": THRESHOLDED_RELU,
    "shrink": SHRINK,
    "softsign": SOFTSIGN,
    "log": LOG,
    "pow": POWER,
    "sin": SIN,
    "cos": COS,
}


cdef inline bint has_sigmoid(int function) noexcept nogil:
    return function == SIGMOID or function == SILU or function == SWISH


cdef inline vf exponent(int function, vf x, vf alpha) noexcept nogil:
    """What the function needs the exponential of. The compiler drops one that goes unused."""
    if has_sigmoid(function):
        # Of its negative. Any higher would vanish beside 1.
        return clamped(alpha * x if function == SWISH else x, -89, 20)
    if function == TANH:
        return clamped(x + x, -20, 20)
    if function == ERF:
        return log_of_erfc(x)
    if function == SOFTPLUS:
        return vf_max(vf_set(-104), -magnitude(x))
    if function == MISH:
        return clamped(x, -104, 20)
    if function == ELU or function == SELU:
        return clamped(x, -20, 0)
    return exp_argument(x / alpha if function == CELU else x)


cdef inline vf formula(int function, vf x, vf alpha, vf beta, vf q, vi n) noexcept nogil:
    """`q` and `n` are the parts of the exponential of `exponent`. PReLU's `alpha` is its slopes."""
    if function == CLAMP:
        return vf_clamp(x, alpha, beta)
    if function == LEAKY_RELU or function == CHANNEL_PRELU:
        return leaky(x, alpha)
    if function == SIGMOID:
        return sigmoid(q, n)
    if function == SILU or function == SWISH:
        return x * sigmoid(q, n)
    if function == TANH:
        return signed_as(hyperbolic_tangent(q, n), x)
    if function == EXP:
        return exp_from_parts(q, n)
    if function == ERF:
        return signed_as(magnitude(less_one(q, n)), x)
    if function == SOFTPLUS:
        return softplus(x, exp_from_parts(q, n))
    if function == MISH:
        return mish(x, q, n)
    if function == ELU or function == SELU:
        x = vf_select(vf_less(x, vf_set(0)), alpha * less_one(q, n), x)
        return x * beta if function == SELU else x
    if function == CELU:  # With an alpha below zero, the exponential may be of any size.
        q = vf_select(vi_less(vi_set(64), vi_max(n, -n)), exp_from_parts(q, n) - vf_set(1),
                      less_one(q, n))
        return vf_select(vf_less(x, vf_set(0)), signed_as(alpha * q, x), x)
    if function == HARD_SIGMOID:
        return hard_sigmoid(x, alpha, beta)
    if function == HARD_SWISH:
        return x * clamped((x + vf_set(3)) * vf_set(1 / 6.0), 0, 1)
    if function == HARD_GATE:
        return x * hard_sigmoid(x, alpha, beta)
    if function == SQRT:
        return vf_sqrt(x)
    if function == RSQRT:
        return vf_set(1) / vf_sqrt(x)
    if function == RECIPROCAL:
        return vf_set(1) / x
    if function == SQUARE:
        return x * x
    if function == AFFINE:
        return x * alpha + beta
    if function == ABS:
        return magnitude(x)
    if function == SIGN:
        return sign(x)
    if function == ROUND:
        return nearest_whole(x)
    if function == FLOOR:
        return whole_below(x)
    if function == CEIL:
        return -whole_below(-x)
    if function == THRESHOLDED_RELU:
        return where_else_zero(vf_less(alpha, x), x)
    if function == SHRINK:
        return shrink(x, alpha, beta)
    if function == SOFTSIGN:
        return softsign(x)
    if function == LOG:
        return logarithm(x)
    if function == POWER:
        return power(x, alpha)
    if function == SIN or function == COS:
        return wave(x, function == COS)
    return vf_set(NAN)


# Evenly spaced float32 vectors, along a row or down a column. `out` may be `x`.
cdef struct Sweep:
    char* out
    const char* x
    int64_t out_step, x_step, count
    int64_t channel, channel_step  # Both below the number of slopes, if there are any.


cdef inline void store_and_step(Sweep* s, const vf* y, int vectors) noexcept nogil:
    cdef int i
    for i in range(vectors):
        vf_store(s.out + i * s.out_step, y[i])
    s.x += vectors * s.x_step
    s.out += vectors * s.out_step
    s.count -= vectors


cdef inline void sweep_by(const Epilogue* e, Sweep* s, int function, int vectors) noexcept nogil:
    cdef vf[IN_FLIGHT] q
    cdef vi[IN_FLIGHT] n
    cdef vf alpha = vf_set(e.alpha), beta = vf_set(e.beta)
    cdef const float* slopes = <const float*>e.slopes
    cdef int64_t channels = e.channels
    cdef int i
    while s.count >= vectors:
        for i in range(vectors):
            q[i] = exponent(function, vf_load(s.x + i * s.x_step), alpha)
        if has_sigmoid(function):
            split_decays(q, n, vectors)
        else:
            split_exponentials(q, n, vectors)
        for i in range(vectors):
            if function == CHANNEL_PRELU:
                alpha = vf_load(slopes + s.channel)
                s.channel += s.channel_step
                s.channel -= channels if s.channel >= channels else 0
            q[i] = formula(function, vf_load(s.x + i * s.x_step), alpha, beta, q[i], n[i])
        store_and_step(s, q, vectors)


cdef inline void sweep_as(const Epilogue* e, Sweep s, int function) noexcept nogil:
    if function < SQRT:
        sweep_by(e, &s, function, IN_FLIGHT)
    sweep_by(e, &s, function, 1)


cdef inline void sweep_gelus_by(Sweep* s, bint by_tanh, int vectors) noexcept nogil:
    cdef vf[GELUS_IN_FLIGHT] y
    while s.count >= vectors:
        if by_tanh:
            tanh_gelus(y, s.x, s.x_step, vectors)
        else:
            gelus(y, s.x, s.x_step, vectors)
        store_and_step(s, y, vectors)


cdef inline void sweep_gelus(Sweep s, bint by_tanh) noexcept nogil:
    sweep_gelus_by(&s, by_tanh, GELUS_IN_FLIGHT)
    sweep_gelus_by(&s, by_tanh, 2)
    sweep_gelus_by(&s, by_tanh, 1)


cdef void sweep(const Epilogue* e, const Sweep* s) noexcept nogil:
    """Each function gets a loop of its own."""
    if e.function == GELU:
        sweep_gelus(s[0], False)
    elif e.function == GELU_TANH:
        sweep_gelus(s[0], True)
    elif e.function == SILU:
        sweep_as(e, s[0], SILU)
    elif e.function == SIGMOID:
        sweep_as(e, s[0], SIGMOID)
    elif e.function == TANH:
        sweep_as(e, s[0], TANH)
    elif e.function == EXP:
        sweep_as(e, s[0], EXP)
    elif e.function == SWISH:
        sweep_as(e, s[0], SWISH)
    elif e.function == ERF:
        sweep_as(e, s[0], ERF)
    elif e.function == SOFTPLUS:
        sweep_as(e, s[0], SOFTPLUS)
    elif e.function == MISH:
        sweep_as(e, s[0], MISH)
    elif e.function == ELU:
        sweep_as(e, s[0], ELU)
    elif e.function == SELU:
        sweep_as(e, s[0], SELU)
    elif e.function == CELU:
        sweep_as(e, s[0], CELU)
    elif e.function == CLAMP:
        sweep_as(e, s[0], CLAMP)
    elif e.function == LEAKY_RELU:
        sweep_as(e, s[0], LEAKY_RELU)
    elif e.function == CHANNEL_PRELU:
        sweep_as(e, s[0], CHANNEL_PRELU)
    elif e.function == HARD_SIGMOID:
        sweep_as(e, s[0], HARD_SIGMOID)
    elif e.function == HARD_SWISH:
        sweep_as(e, s[0], HARD_SWISH)
    elif e.function == HARD_GATE:
        sweep_as(e, s[0], HARD_GATE)
    elif e.function == SQRT:
        sweep_as(e, s[0], SQRT)
    elif e.function == RSQRT:
        sweep_as(e, s[0], RSQRT)
    elif e.function == RECIPROCAL:
        sweep_as(e, s[0], RECIPROCAL)
    elif e.function == SQUARE:
        sweep_as(e, s[0], SQUARE)
    elif e.function == AFFINE:
        sweep_as(e, s[0], AFFINE)
    elif e.function == ABS:
        sweep_as(e, s[0], ABS)
    elif e.function == SIGN:
        sweep_as(e, s[0], SIGN)
    elif e.function == ROUND:
        sweep_as(e, s[0], ROUND)
    elif e.function == FLOOR:
        sweep_as(e, s[0], FLOOR)
    elif e.function == CEIL:
        sweep_as(e, s[0], CEIL)
    elif e.function == THRESHOLDED_RELU:
        sweep_as(e, s[0], THRESHOLDED_RELU)
    elif e.function == SHRINK:
        sweep_as(e, s[0], SHRINK)
    elif e.function == SOFTSIGN:
        sweep_as(e, s[0], SOFTSIGN)
    elif e.function == LOG:
        sweep_as(e, s[0], LOG)
    elif e.function == POWER:
        sweep_as(e, s[0], POWER)
    elif e.function == SIN:
        sweep_as(e, s[0], SIN)
    elif e.function == COS:
        sweep_as(e, s[0], COS)
