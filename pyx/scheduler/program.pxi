# A flat list of launches, run without the GIL.

ctypedef struct Place:
    Py_ssize_t buffer, offset

ctypedef struct Step:
    int tensor_count
    Place places[MAX_TENSORS]

cdef enum:
    # Taking the GIL can cost a 5 ms switch interval, so Ctrl-C is polled this rarely.
    SIGNAL_INTERVAL_NS = 50_000_000


cdef Py_ssize_t execute_for_a_while(Launch* launches, Py_ssize_t count, int threads,
                                    char* memory) noexcept nogil:
    cdef Progress* progress = <Progress*>align(memory)
    cdef Caller caller = arrive(threads, <char*>(progress + threads), KERNELS)
    count = execute(launches, count, &caller, progress, now_ns() + SIGNAL_INTERVAL_NS)
    leave(&caller)
    return count


cdef class Program:
    """Steps are (task, [(buffer index, byte offset) for the output and each input])."""

    cdef list tasks
    cdef Step* steps

    def __cinit__(self, steps):
        self.tasks = [<Task?>task for task, _ in steps]
        self.steps = <Step*>calloc(len(self.tasks) + 1, sizeof(Step))
        if self.steps == NULL:
            raise MemoryError("cannot allocate a program")
        for index, (_, places) in enumerate(steps):
            if len(places) > MAX_TENSORS:
                raise ValueError(f"a step has at most {MAX_TENSORS} tensors, got {len(places)}")
            self.steps[index].tensor_count = len(places)
            for slot, (buffer, offset) in enumerate(places):
                self.steps[index].places[slot] = Place(buffer, offset)

    def __dealloc__(self):
        free(self.steps)

    def run(self, buffers, int threads, bint timed=False):
        """If timed, returns each step's spans, as Task.launch does."""
        cdef Py_ssize_t index, span_count = 0, largest = 0, count = len(self.tasks)
        cdef int slot
        cdef Place place
        cdef Block* block = NULL
        cdef cnp.ndarray spans
        cdef list arrays = list(buffers), timings = None
        cdef Launch* launches = <Launch*>malloc((count + 1) * sizeof(Launch))
        if launches == NULL:
            raise MemoryError("cannot allocate a program")
        try:
            for index in range(count):
                (<Task>self.tasks[index]).prepare(&launches[index], threads)
                largest = max(largest, launches[index].working_size)
                span_count += 1 + launches[index].split.count
                for slot in range(self.steps[index].tensor_count):
                    place = self.steps[index].places[slot]
                    launches[index].tensors[slot] = (
                        cnp.PyArray_BYTES(<cnp.ndarray?>arrays[place.buffer]) + place.offset)
            for index in range(count):  # So a thread's working space stays in its own cache.
                launches[index].working_size = largest
            if timed:
                spans, timings, span_count = np.empty((span_count, 3), np.int64), [], 0
                for index in range(count):
                    launches[index].spans = <Span*>cnp.PyArray_BYTES(spans) + span_count
                    timings.append(spans[span_count:span_count + 1 + launches[index].split.count])
                    span_count += 1 + launches[index].split.count
            block = borrow_block(largest * threads + (1 + threads) * sizeof(Progress))
            index = 0
            while index < count:
                with nogil:
                    index += execute_for_a_while(launches + index, count - index, threads,
                                                 block.data)
                PyErr_CheckSignals()
        finally:
            return_block(block)
            free(launches)
        return timings
