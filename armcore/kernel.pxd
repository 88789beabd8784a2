# armcore/kernel.h, for Cython. Compile with armcore.get_include() among the include_dirs.

from cpython.pycapsule cimport PyCapsule_New


cdef extern from "armcore/kernel.h" nogil:
    enum:
        ARMCORE_ABI_VERSION
        ARMCORE_MAX_DIMENSIONS
        ARMCORE_MAX_TENSORS
        ARMCORE_CACHE_LINE

    ctypedef struct armcore_dimension:
        Py_ssize_t start, end, step

    ctypedef struct armcore_window:
        armcore_dimension dims[6]

    ctypedef struct armcore_thread_info:
        int thread_id, num_threads
        char* working_space

    ctypedef void (*armcore_run)(const void* args, const armcore_window* window, char** tensors,
                                 const armcore_thread_info* thread) noexcept nogil


cdef inline object armcore_capsule(armcore_run function):
    """What armcore.scheduler.Kernel takes. Cython checks the signature, and that it is nogil."""
    return PyCapsule_New(<void*>function, NULL, NULL)
