# Aligned outputs, and the working space that a launch borrows.

ctypedef struct Block:
    Py_ssize_t size
    char* data

cdef enum:
    LARGEST_SPARE = 64 << 20

# The last block is kept, since fresh pages cost more than most layers.
cdef void* spare_block = NULL


cdef inline char* align(char* address) noexcept nogil:
    return address + (-<size_t>address & (CACHE_LINE - 1))


cdef Block* borrow_block(Py_ssize_t size) except NULL:
    cdef Block* block = <Block*>atomic_swap(&spare_block, NULL)
    if block != NULL and block.size >= size:
        return block
    free(block)
    block = <Block*>malloc(sizeof(Block) + size)
    if block == NULL:
        raise MemoryError(f"cannot allocate {size} bytes of working space")
    block[0] = Block(size, <char*>(block + 1))
    return block


cdef void return_block(Block* block) noexcept:
    if block != NULL:
        free(block if block.size > LARGEST_SPARE else atomic_swap(&spare_block, block))


cpdef cnp.ndarray aligned_empty(tuple shape, cnp.dtype dtype):
    """Like numpy.empty, but starting on a cache line, so that no vector straddles two."""
    cdef cnp.npy_intp[64] sizes
    cdef double total = cnp.PyDataType_ELSIZE(dtype)
    cdef int axis, rank = len(shape)
    if rank > 64:
        raise ValueError(f"an array has at most 64 dimensions, got {rank}")
    for axis in range(rank):
        total *= <double>shape[axis]
        if total > 2.0 ** 52:
            raise MemoryError(f"cannot allocate an array of shape {shape} and dtype {dtype}")
        sizes[axis] = shape[axis]
    cdef cnp.npy_intp size = <cnp.npy_intp>total + CACHE_LINE
    cdef cnp.ndarray storage = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    if not cnp.PyTypeNum_ISNUMBER(dtype.type_num):  # A type number omits units, lengths and fields.
        return np.ndarray(shape, dtype, storage, -address_of(storage) % CACHE_LINE)
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(
        rank, sizes, dtype.type_num, align(cnp.PyArray_BYTES(storage)))
    cnp.set_array_base(array, storage)
    return array


def address_of(cnp.ndarray array not None):
    return <size_t>cnp.PyArray_BYTES(array)
