# TensorInfo's arithmetic, which every tensor of a new shape needs. Sizes may be any Python numbers.

def dense_strides(tuple shape not None, itemsize):
    cdef list strides = [itemsize] * len(shape)
    cdef Py_ssize_t axis
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis] if shape[axis] > 1 else strides[axis]
    return tuple(strides)


def is_dense(tuple shape not None, tuple strides not None, itemsize):
    for size, stride, dense in zip(shape, strides, dense_strides(shape, itemsize)):
        if size > 1 and stride != dense:
            return False
    return True
