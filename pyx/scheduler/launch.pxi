# A launch and a sequence of them, as the team reads them.

ctypedef struct Span:
    int64_t thread, start, end

ctypedef struct Launch:
    Run run
    const void* args
    const Schedule* schedule
    Split split
    Cuts cuts
    Py_ssize_t working_size, shares, unclaimed
    Span* spans  # NULL, or one for the whole launch and then one per workload.
    char* tensors[MAX_TENSORS]  # Last, so that workers do not fetch the unused ones.

# How many launches a thread id's shares have come through. Every waiting thread polls `finished`,
# and CPUs fetch lines in pairs, so each count has a pair to itself.
ctypedef struct Progress:
    Py_ssize_t begun
    char gap[120]
    Py_ssize_t finished
    char gap_to_next[120]

# It lies on the caller's stack, whose other lines change all the time.
ctypedef struct Sequence:
    char gap[64]
    Launch* launches
    Py_ssize_t count  # Shrinks if the sequence is cut short.
    Progress* progress  # For each thread id. NULL for a lone launch.
    char* working_space
    Remainder* remainders  # For each thread id. NULL if no thread can help another.
    const float* paces  # For each thread id. NULL to split evenly.
    Py_ssize_t* cpus  # Where each member is. NULL if there are too few to go round.
    uint64_t float_mode
    int64_t deadline
    int threads, members
    char gap_to_next[64]
