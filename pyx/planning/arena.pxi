# Packs tensors with known lifetimes into one block of memory.

ctypedef struct Resident:
    Py_ssize_t storage, nbytes, first, last  # The steps that first write it and last read it.
    Py_ssize_t neighbours, neighbour_count  # Its part of the list of overlapping lifetimes.
    Py_ssize_t offset, best_offset

ctypedef struct Ranked:
    double weight
    Py_ssize_t index

ctypedef struct Stretch:
    Py_ssize_t start, stop

cdef enum:
    ARENA_BUFFER = 0
    PRESET_BUFFER = 1
    ORDERS = 3
    # The search costs a little more than the number of pairs that live together. Past this many,
    # which real networks stay a hundredfold below, tensors are laid end to end instead.
    MOST_PAIRS = 2_000_000


cdef int by_weight(const void* left, const void* right) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>left
    cdef const Ranked* b = <const Ranked*>right
    if a.weight != b.weight:
        return -1 if a.weight > b.weight else 1
    return -1 if a.index < b.index else 1


cdef int by_start(const void* left, const void* right) noexcept nogil:
    cdef Py_ssize_t a = (<const Stretch*>left).start, b = (<const Stretch*>right).start
    return (a > b) - (a < b)


cdef class Scratch:
    """Zeroed memory that is freed with this object."""

    cdef void* data

    def __cinit__(self, size_t count, size_t size):
        self.data = calloc(count + 1, size)
        if self.data == NULL:
            raise MemoryError("cannot allocate a plan")

    def __dealloc__(self):
        free(self.data)


cdef Py_ssize_t count_neighbours(Resident* residents, Py_ssize_t count) noexcept:
    """Residents are in order of their first step. Stops once there are too many pairs."""
    cdef Py_ssize_t index, other, pairs = 0
    for index in range(count):
        other = index + 1
        while other < count and residents[other].first <= residents[index].last:
            residents[index].neighbour_count += 1
            residents[other].neighbour_count += 1
            other, pairs = other + 1, pairs + 1
        if pairs > MOST_PAIRS:
            break
    return pairs


cdef void list_neighbours(Resident* residents, Py_ssize_t count, Py_ssize_t* lists) noexcept:
    cdef Py_ssize_t index, other, end = 0
    for index in range(count):
        end += residents[index].neighbour_count
        residents[index].neighbours = end
    for index in range(count):
        other = index + 1
        while other < count and residents[other].first <= residents[index].last:
            residents[index].neighbours -= 1
            residents[other].neighbours -= 1
            lists[residents[index].neighbours], lists[residents[other].neighbours] = other, index
            other += 1


cdef double weight_in(int order, const Resident* resident, const Py_ssize_t* live) noexcept:
    """By size, by the fullest step that it lives through, or by size and length of life."""
    cdef Py_ssize_t step, fullest = 0
    if order != 1:
        return <double>resident.nbytes * (resident.last - resident.first + 1 if order else 1)
    for step in range(resident.first, resident.last + 1):
        fullest = max(fullest, live[step])
    return fullest


cdef Py_ssize_t place_in_order(Resident* residents, Py_ssize_t count, const Ranked* ranked,
                               const Py_ssize_t* lists, Stretch* taken) noexcept:
    """Puts each tensor in the lowest gap that is free for its whole life."""
    cdef Py_ssize_t index, part, found, offset, size = 0
    cdef Resident* resident
    cdef const Resident* other
    for index in range(count):
        residents[index].offset = -1
    for index in range(count):
        resident, found, offset = &residents[ranked[index].index], 0, 0
        for part in range(resident.neighbour_count):
            other = &residents[lists[resident.neighbours + part]]
            if other.offset >= 0:
                taken[found] = Stretch(other.offset, other.offset + other.nbytes)
                found += 1
        qsort(taken, found, sizeof(Stretch), by_start)
        for part in range(found):
            if offset + resident.nbytes <= taken[part].start:
                break
            offset = max(offset, taken[part].stop)
        resident.offset, size = offset, max(size, offset + resident.nbytes)
    return size


cdef Py_ssize_t pack_residents(Resident* residents, Py_ssize_t count, const Py_ssize_t* live,
                               Py_ssize_t least) except -1:
    """Sets each `best_offset` by the best of a few greedy orders, and returns the size."""
    cdef Py_ssize_t index, size = 0, best = -1, pairs = count_neighbours(residents, count)
    cdef int order
    if pairs > MOST_PAIRS:
        for index in range(count):
            residents[index].best_offset, size = size, size + residents[index].nbytes
        return size
    cdef Scratch lists = Scratch(2 * pairs, sizeof(Py_ssize_t))
    cdef Scratch ranks = Scratch(count, sizeof(Ranked)), taken = Scratch(count, sizeof(Stretch))
    cdef Ranked* ranked = <Ranked*>ranks.data
    list_neighbours(residents, count, <Py_ssize_t*>lists.data)
    for order in range(ORDERS):
        for index in range(count):
            ranked[index] = Ranked(weight_in(order, &residents[index], live), index)
        qsort(ranked, count, sizeof(Ranked), by_weight)
        size = place_in_order(residents, count, ranked, <Py_ssize_t*>lists.data,
                              <Stretch*>taken.data)
        if best < 0 or size < best:
            best = size
            for index in range(count):
                residents[index].best_offset = residents[index].offset
        if best == least:
            break
    return best


def lay_out(list steps, list nbytes, list buffers):
    """Each storage's offset, then the bytes of the arena, of its largest set of live tensors, and
    of the preset tensors. Steps are tuples of the storages that they touch; `nbytes` and `buffers`
    have an item for each storage."""
    cdef Py_ssize_t storage, step, index, count = 0, fullest = 0, presets = 0
    cdef Scratch table = Scratch(len(nbytes), sizeof(Resident))
    cdef Scratch numbers = Scratch(len(nbytes), sizeof(Py_ssize_t))
    cdef Scratch changes = Scratch(len(steps), sizeof(Py_ssize_t))
    cdef Resident* residents = <Resident*>table.data
    cdef Py_ssize_t* seen = <Py_ssize_t*>numbers.data  # One more than the resident's index.
    cdef Py_ssize_t* live = <Py_ssize_t*>changes.data
    cdef list offsets = [0] * len(nbytes)
    if sum(nbytes) >= 2 ** 62:
        raise MemoryError(f"cannot allocate tensors of {sum(nbytes)} bytes")
    for step in range(len(steps)):
        for storage in <tuple?>steps[step]:
            if buffers[storage] != ARENA_BUFFER:
                continue
            if not seen[storage]:
                residents[count].storage, residents[count].first = storage, step
                residents[count].nbytes = round_up(nbytes[storage], CACHE_LINE)
                seen[storage] = count = count + 1
            residents[seen[storage] - 1].last = step
    for index in range(count):
        live[residents[index].first] += residents[index].nbytes
        live[residents[index].last + 1] -= residents[index].nbytes
    for step in range(len(steps)):
        live[step + 1] += live[step]
        fullest = max(fullest, live[step])
    size = pack_residents(residents, count, live, fullest)
    for index in range(count):
        offsets[residents[index].storage] = residents[index].best_offset
    for storage in range(len(nbytes)):
        if buffers[storage] == PRESET_BUFFER:
            offsets[storage], presets = presets, presets + round_up(nbytes[storage], CACHE_LINE)
    return offsets, size, fullest, presets
