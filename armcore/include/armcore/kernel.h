/* What a kernel of your own needs to run on armcore's scheduler. C99 or C++; nothing to link.
 *
 * Compile with -I and the folder that armcore.get_include() gives, wrap the function in
 * armcore.scheduler.Kernel, and pass that to armcore.scheduler.run.
 */
#ifndef ARMCORE_KERNEL_H
#define ARMCORE_KERNEL_H

#include <stddef.h>

/* It changes whenever a layout or the signature below does. Kernel.abi_version is the same. */
#define ARMCORE_ABI_VERSION 1

#define ARMCORE_MAX_DIMENSIONS 6
#define ARMCORE_MAX_TENSORS 16
#define ARMCORE_CACHE_LINE 64

#ifdef __cplusplus
extern "C" {
#endif

/* The end is excluded. A step of 0 broadcasts, as one iteration. */
typedef struct armcore_dimension {
    ptrdiff_t start, end, step;
} armcore_dimension;

/* Innermost first. Dimensions that were not given are (0, 1, 1). */
typedef struct armcore_window {
    armcore_dimension dims[ARMCORE_MAX_DIMENSIONS];
} armcore_window;

typedef struct armcore_thread_info {
    /* No two calls of one run have the same thread_id at once. It is below num_threads. */
    int thread_id, num_threads;
    /* This thread's working_size bytes, on a cache line. They hold junk at first. */
    char *working_space;
} armcore_thread_info;

/* Computes the part of the output that `window` covers, which is never empty.
 *
 * `args` is the Kernel's copy of its arguments. `tensors` has ARMCORE_MAX_TENSORS pointers: the
 * first element of each array, in the order given, and then NULL. It runs on several threads at
 * once, without the GIL, and must return: no exception or longjmp may leave it.
 */
typedef void (*armcore_run)(const void *args, const armcore_window *window, char **tensors,
                            const armcore_thread_info *thread);

#ifdef __cplusplus
}
#endif

#endif
