# A network's call on arrays like those of its last one, with next to no Python. The layers leave
# the interpreter cold in every cache, so finding the plan again would take about 0.1 ms.

ctypedef struct ReadyStep:
    Run run
    const void* args
    Window window
    char* tensors[MAX_TENSORS]

# A tensor of a step that lies in one of the call's own inputs or outputs.
ctypedef struct Patch:
    char** tensor
    Py_ssize_t array, offset


cdef inline bint is_dense_like(array, tuple shape, cnp.dtype dtype) noexcept:
    if type(array) is not cnp.ndarray:
        return False
    cdef cnp.ndarray view = <cnp.ndarray>array
    cdef int axis
    if not (view.ndim == len(shape) and cnp.PyArray_ISCARRAY_RO(view)
            and cnp.PyArray_EquivTypes(view.descr, dtype)):
        return False
    for axis in range(view.ndim):
        if view.shape[axis] != PyLong_AsSsize_t(shape[axis]):
            return False
    return True


cdef class Replay:
    """Runs a plan's `segments`, each of which is run like a Program.

    From `first` on, their buffers are each call's `inputs` and then its `outputs`, which are given
    as (shape, dtype). The first is the arena, and the others are always these. A call gives None,
    and does nothing, if its arrays are unlike `inputs`, or if `recording` holds a profile.
    """

    cdef readonly list segments
    cdef list buffers, inputs, outputs
    cdef Py_ssize_t first
    cdef object recording

    def __cinit__(self, list segments not None, list buffers not None, Py_ssize_t first,
                  list inputs not None, list outputs not None, recording, *_):
        self.segments, self.buffers, self.first = segments, buffers, first
        self.inputs, self.outputs, self.recording = inputs, outputs, recording

    cdef bint launch(self, list arrays) except -1:
        """Whether it could. `arrays` are the inputs and then the outputs."""
        raise NotImplementedError

    def by_name(self, inputs, names, list state not None):
        """For a dict, which must have just those `names`, and then the state."""
        if type(inputs) is not dict or len(inputs) != len(names):
            return None
        return self.run([(<dict>inputs).get(name) for name in names] + state)

    cpdef list run(self, list given):
        cdef list arrays = given[:]
        cdef Py_ssize_t index, count = len(self.inputs)
        if len(arrays) != count or self.recording.get() is not None:
            return None
        for index in range(count):
            shape, dtype = self.inputs[index]
            if not is_dense_like(arrays[index], shape, dtype):
                return None
        for shape, dtype in self.outputs:
            arrays.append(aligned_empty(shape, dtype))
        return arrays[count:] if self.launch(arrays) else None


cdef class TeamReplay(Replay):
    """For any number of callers, each of which borrows an arena and asks for its thread count."""

    cdef Arenas arenas
    cdef object arena_size, get_num_threads

    def __cinit__(self, segments, buffers, first, inputs, outputs, recording,
                  Arenas arenas not None, arena_size, get_num_threads):
        self.arenas, self.arena_size, self.get_num_threads = arenas, arena_size, get_num_threads

    cdef bint launch(self, list arrays) except -1:
        cdef list buffers = self.buffers[:]
        buffers[0] = self.arenas.borrow(self.arena_size)
        buffers[self.first:self.first + len(arrays)] = arrays
        threads = self.get_num_threads()
        for segment in self.segments:
            segment.run(buffers, threads, False)
        self.arenas.give_back(buffers[0])
        return True


cdef class SerialReplay(Replay):
    """For one small Program, whose layers take less time than preparing their launches would. It
    runs on the calling thread, in its own arena, for one caller at a time."""

    cdef cnp.ndarray working_space
    cdef ReadyStep* steps
    cdef Patch* patches
    cdef Py_ssize_t step_count, patch_count, is_running

    def __cinit__(self, *_):
        cdef Program program = self.segments[0]
        cdef Py_ssize_t index, largest = 0, count = len(program.tasks)
        cdef Task task
        self.steps = <ReadyStep*>calloc(count + 1, sizeof(ReadyStep))
        self.patches = <Patch*>malloc((count * MAX_TENSORS + 1) * sizeof(Patch))
        if self.steps == NULL or self.patches == NULL:
            raise MemoryError("cannot allocate a program")
        for index in range(count):
            task = program.tasks[index]
            if not is_empty(&task.schedule.window):
                self.add_step(task, &program.steps[index], self.first)
                largest = max(largest, <Py_ssize_t>task.working_size)
        self.working_space = aligned_empty((largest,), np.dtype(np.uint8))

    cdef int add_step(self, Task task, const Step* step, Py_ssize_t first) except -1:
        cdef ReadyStep* ready = &self.steps[self.step_count]
        cdef Place place
        cdef int slot
        ready.run, ready.args, ready.window = task.run, <const char*>task.args, task.schedule.window
        for slot in range(step.tensor_count):
            place = step.places[slot]
            if 0 <= place.buffer - first < len(self.inputs) + len(self.outputs):
                self.patches[self.patch_count] = Patch(&ready.tensors[slot], place.buffer - first,
                                                       place.offset)
                self.patch_count += 1
            else:
                ready.tensors[slot] = (
                    cnp.PyArray_BYTES(<cnp.ndarray?>self.buffers[place.buffer]) + place.offset)
        self.step_count += 1

    def __dealloc__(self):
        free(self.steps)
        free(self.patches)

    cdef bint launch(self, list arrays) except -1:
        cdef PieceInfo info = PieceInfo(ThreadInfo(0, 1, cnp.PyArray_BYTES(self.working_space)),
                                        NULL, 0)
        cdef const Patch* patch
        cdef ReadyStep* step
        cdef Py_ssize_t index
        if not atomic_replace(&self.is_running, False, True):
            return False
        for index in range(self.patch_count):
            patch = &self.patches[index]
            patch.tensor[0] = cnp.PyArray_BYTES(<cnp.ndarray>arrays[patch.array]) + patch.offset
        with nogil:
            for index in range(self.step_count):
                step = &self.steps[index]
                step.run(step.args, &step.window, step.tensors, &info.thread)
        atomic_write(&self.is_running, False)
        return True
