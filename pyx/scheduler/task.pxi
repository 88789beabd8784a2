# A routine with its window and policy, ready to launch.

cdef void call_python(const void* args, const Window* window, char** tensors,
                      const ThreadInfo* thread) noexcept with gil:
    (<object>(<void**>args)[0])(triples_of(window, MAX_DIMENSIONS), thread.thread_id,
                                thread.num_threads, <size_t>thread.working_space)


def python_routine(function):
    """Calls function(triples, thread_id, num_threads, address), which must not raise."""
    cdef void* pointer = <void*>function
    return routine(<Run>call_python, &pointer, sizeof(pointer))


def capsule_contents(capsule):
    """The address and the name in a capsule, or None for any other object."""
    if not PyCapsule_CheckExact(capsule):
        return None
    cdef const char* name = PyCapsule_GetName(capsule)
    address = <size_t>PyCapsule_GetPointer(capsule, name)
    return address, name.decode("utf-8", "replace") if name != NULL else ""


cdef class Task:
    cdef Run run
    cdef bytes args
    cdef Schedule schedule
    cdef int rank
    cdef object get_mws
    cdef readonly object working_size
    cdef Py_ssize_t slice_size  # The same, or -1 if no machine has that much.
    cdef readonly bint is_serial
    cdef readonly object name, routine, keep, flops, scratch_size
    cdef public object mws
    cdef public bint is_users
    cdef Py_ssize_t network_mws  # 0 if it is `mws`.
    cdef bytes network_schedule  # Or None, if only the mws differs there.
    cdef Py_ssize_t last_grid  # Its thread count << GRID_BITS | its inner parts.

    def __init__(self, routine, triples, int dimension, bint dynamic, Py_ssize_t threshold, mws,
                 bint parallelisable, working_size, Py_ssize_t network_mws, name, keep, flops,
                 Py_ssize_t granule=0, bytes cutting=None, bytes network_schedule=None):
        cdef int d
        self.name, self.routine, self.keep, self.flops = name, routine, keep, flops
        self.mws, self.network_mws, self.scratch_size = mws, network_mws, working_size
        self.network_schedule = network_schedule
        self.run = <Run><size_t>routine[0]
        self.args = routine[1]
        self.rank = len(triples)
        for d in range(MAX_DIMENSIONS):
            start, end, step = triples[d] if d < self.rank else (0, 1, 1)
            self.schedule.window.dims[d] = Dimension(start, end, step)
        self.schedule.dimension = dimension
        self.schedule.dynamic = dynamic
        self.schedule.threshold, self.schedule.granule = threshold, granule
        self.schedule.parallelisable = parallelisable
        if cutting is not None:
            self.schedule.cutting = (<const Cutting*><const char*>cutting)[0]
        self.get_mws = mws if callable(mws) else None
        self.schedule.mws = 1 if callable(mws) else mws
        # One spare line lets each thread align its slice of any byte array.
        lines = -(-working_size // CACHE_LINE)
        self.working_size = (lines + 1) * CACHE_LINE if lines else 0
        self.slice_size = self.working_size if self.working_size < 2 ** 52 else -1
        self.is_serial = plan_split(&self.schedule, 2).count <= 1

    @property
    def triples(self):
        return triples_of(&self.schedule.window, self.rank)

    @property
    def policy(self):
        """The dimension, whether it is dynamic, the threshold, and whether it is parallelisable."""
        return (self.schedule.dimension, self.schedule.dynamic, self.schedule.threshold,
                self.schedule.parallelisable)

    @property
    def cycles(self):
        """Its planner's estimate for one thread, or 0."""
        return self.schedule.cutting.cycles

    @property
    def balancing(self):
        """Its `granule`, `cutting` and `network_schedule`: how it may leave ACL's split."""
        return (self.schedule.granule, (<const char*>&self.schedule.cutting)[:sizeof(Cutting)],
                self.network_schedule)

    def for_network(self):
        """Its twin for threads that are awake already. They take smaller shares, and may have a
        grid of their own and weights to fetch ahead."""
        if self.network_schedule is None and self.network_mws in (0, self.schedule.mws):
            return self
        cdef Task twin = Task.__new__(type(self))
        twin.run, twin.args, twin.schedule = self.run, self.args, self.schedule
        twin.name, twin.routine, twin.keep = self.name, self.routine, self.keep
        twin.rank, twin.flops, twin.scratch_size = self.rank, self.flops, self.scratch_size
        twin.working_size, twin.slice_size = self.working_size, self.slice_size
        twin.schedule.mws = self.network_mws
        if self.network_schedule is not None:
            memcpy(&twin.schedule, <const char*>self.network_schedule, sizeof(Schedule))
        twin.mws, twin.is_serial = twin.schedule.mws, twin.split(2).count <= 1
        return twin

    cdef Split grid(self, Py_ssize_t threads) noexcept:
        cdef Py_ssize_t known = atomic_read(&self.last_grid)
        if known >> GRID_BITS != threads:
            known = threads << GRID_BITS | best_inner_parts(&self.schedule, threads)
            atomic_write(&self.last_grid, known)
        return grid_of(&self.schedule, threads, known & (<Py_ssize_t>1 << GRID_BITS) - 1)

    cdef Split split(self, Py_ssize_t threads) except *:
        if self.schedule.grid.most_parts:
            return self.grid(threads)
        cdef Split split = plan_split(&self.schedule, threads)
        if self.get_mws is not None and self.schedule.dimension != ALL_DIMENSIONS:
            iterations = num_iterations(&self.schedule.window.dims[self.schedule.dimension])
            while split.count > 1 and iterations // self.get_mws(split.count) < split.count:
                split.count -= 1
        return split

    cdef int prepare(self, Launch* launch, int threads) except -1:
        if self.slice_size < 0:
            raise MemoryError(f"cannot allocate {self.working_size} bytes of working space")
        launch.run = self.run
        launch.args = <const char*>self.args
        launch.schedule = &self.schedule
        launch.split = self.split(threads)
        launch.shares = launch.unclaimed = min(<Py_ssize_t>threads, launch.split.count)
        launch.cuts = cuts_for(&self.schedule, launch.split)
        launch.working_size = self.slice_size
        launch.spans = NULL
        memset(launch.tensors, 0, sizeof(launch.tensors))
        return 0

    def workloads(self, Py_ssize_t threads):
        """The triples of each sub-window, in workload order."""
        cdef Split split = self.split(threads)
        cdef Window window
        rank = max(self.rank, 2 if split.inner_parts < split.count
                   and self.schedule.dimension == ALL_DIMENSIONS else 0)
        result = []
        for index in range(split.count):
            window = workload(&self.schedule, split, index)
            result.append(triples_of(&window, rank))
        return result

    cpdef launch(self, tuple tensors, int threads, cnp.ndarray working_space=None,
                 bint timed=False):
        """Runs on (output, *inputs). If timed, returns rows of (thread, start, end) in ns: the
        whole launch as thread -1, then each workload."""
        cdef Launch launch
        cdef Block* block = NULL
        cdef char* space = NULL
        cdef cnp.ndarray spans = None
        cdef Caller caller
        cdef Py_ssize_t needed
        cdef int index, kind = USERS_KERNEL if self.is_users else KERNELS
        if len(tensors) > MAX_TENSORS:
            raise ValueError(f"a launch has at most {MAX_TENSORS} tensors, got {len(tensors)}")
        self.prepare(&launch, threads)
        for index in range(len(tensors)):
            launch.tensors[index] = cnp.PyArray_BYTES(<cnp.ndarray?>tensors[index])
        if timed:
            spans = np.empty((1 + launch.split.count, 3), np.int64)
            launch.spans = <Span*>cnp.PyArray_BYTES(spans)
        if launch.working_size:
            needed = launch.working_size * launch.shares
            if working_space is None:
                block = borrow_block(needed)
                space = block.data
            elif working_space.nbytes < needed:
                raise ValueError(f"working_space has {working_space.nbytes} bytes; expected at "
                                 f"least {needed} ({self.working_size} for each of "
                                 f"{launch.shares} threads)")
            else:
                space = cnp.PyArray_BYTES(working_space)
        with nogil:
            caller = arrive(threads, space, PYTHON if launch.run == <Run>call_python else kind)
            execute(&launch, 1, &caller, NULL, 0)
            leave(&caller)
        return_block(block)
        return spans
