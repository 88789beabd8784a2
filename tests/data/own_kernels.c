/* Kernels that tell tests/test_own_kernels.py what the scheduler gave them. */
#include <armcore/kernel.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>

#define KERNEL(name) \
    void name(const void *args, const armcore_window *window, char **tensors, \
              const armcore_thread_info *thread)

/* out[i] += factor * x[i] along dimension 0, by way of the working space. */
KERNEL(accumulate) {
    float *kept = (float *)thread->working_space;
    ptrdiff_t start = window->dims[0].start, count = window->dims[0].end - start;
    for (ptrdiff_t i = 0; i < count; i++)
        kept[i] = *(const float *)args * ((float *)tensors[1])[start + i];
    for (ptrdiff_t i = 0; i < count; i++) ((float *)tensors[0])[start + i] += kept[i];
}

/* tensors[0] is a count, and then a row of 40 numbers for each call. */
KERNEL(report) {
    int64_t *table = (int64_t *)tensors[0];
    int64_t *row = table + 1 + 40 * __atomic_fetch_add(table, 1, __ATOMIC_RELAXED);
    memcpy(row, window, sizeof *window);
    row[18] = thread->thread_id;
    row[19] = thread->num_threads;
    row[20] = (intptr_t)thread->working_space;
    row[21] = (intptr_t)args;
    for (int i = 0; i < ARMCORE_MAX_TENSORS; i++) row[24 + i] = (intptr_t)tensors[i];
}

/* Counts itself in at flags[0], and waits for flags[1]. */
KERNEL(wait_for_flag) {
    int64_t *flags = (int64_t *)tensors[0];
    __atomic_fetch_add(flags, 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(flags + 1, __ATOMIC_SEQ_CST)) sched_yield();
}
