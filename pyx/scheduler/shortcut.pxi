# An operator's call on arrays like those of its last one, without any Python in between.

cdef inline bint has_layout(array, tuple info) noexcept:
    """`info` is (shape, strides, dtype)."""
    if type(array) is not cnp.ndarray:
        return False
    cdef cnp.ndarray view = <cnp.ndarray>array
    cdef tuple shape = <tuple>info[0], strides = <tuple>info[1]
    cdef int axis
    if not (view.ndim == len(shape) and cnp.PyArray_ISALIGNED(view)
            and cnp.PyArray_EquivTypes(view.descr, <cnp.dtype>info[2])):
        return False
    for axis in range(view.ndim):
        if (view.shape[axis] != PyLong_AsSsize_t(shape[axis])
                or view.strides[axis] != PyLong_AsSsize_t(strides[axis])):
            return False
    return True


cdef inline bint is_wholly_before(cnp.ndarray first, cnp.ndarray second) noexcept:
    cdef char* end = cnp.PyArray_BYTES(first) + cnp.PyArray_ITEMSIZE(first)
    cdef char* start = cnp.PyArray_BYTES(second)
    cdef int axis
    for axis in range(first.ndim):
        end += max(0, (first.shape[axis] - 1) * first.strides[axis])
    for axis in range(second.ndim):
        start += min(0, (second.shape[axis] - 1) * second.strides[axis])
    return end <= start


def launch_if_alike(Task task not None, tuple output not None, tuple input not None, x, out,
                    get_num_threads):
    """The output, or None if the arrays are not what the task was configured for."""
    if not has_layout(x, input):
        return None
    if out is None:
        out = aligned_empty(output[0], output[2])
    elif not (has_layout(out, output) and cnp.PyArray_ISWRITEABLE(out)
              and (is_wholly_before(x, out) or is_wholly_before(out, x))):
        return None
    Task.launch(task, (out, x), 1 if task.is_serial else get_num_threads())
    return out
