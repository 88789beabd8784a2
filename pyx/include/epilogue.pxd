"""What a kernel does to its results: adds the residual, clamps, and applies a function or a table.

armcore.ops.epilogue fills the struct. The first two steps are each kernel's own. The last is
`finish`, compiled once in the elementwise module, and called on results that are still in L1.
"""

cdef enum:
    FINISH_BYTES = 16 << 10  # How much a kernel should store before it calls `finish`.
    WRAPPED_SLOPES = 64  # Slopes start over for this many more, so a vector may begin at any.

ctypedef struct Epilogue:
    float low, high  # For floats. An 8-bit kernel clamps in its Stage.
    bint residual  # For floats: tensors[2], which has the output's strides.
    size_t finish  # A Finish, or 0 if there is no function or table.
    int function
    float alpha, beta
    size_t table  # 256 bytes, or 0.
    size_t slopes  # PReLU's, one a channel.
    Py_ssize_t channels  # How many slopes there are.
    size_t rule  # The zero points and multipliers of an 8-bit PReLU.

# Rows of adjacent elements, of which the first in each row belongs to `channel`.
ctypedef struct Results:
    char* data
    Py_ssize_t rows, row_stride, columns, channel
    int itemsize

ctypedef void (*Finish)(const Epilogue* epilogue, const Results* results) noexcept nogil
