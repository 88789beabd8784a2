/* The contract between the scheduler and a kernel. */
#pragma once
#include <stddef.h>

enum { MAX_DIMENSIONS = 6, MAX_TENSORS = 16, CACHE_LINE = 64 };

typedef struct { ptrdiff_t start, end, step; } Dimension;
typedef struct { Dimension dims[MAX_DIMENSIONS]; } Window;
typedef struct { int thread_id, num_threads; char *working_space; } ThreadInfo;
typedef void (*Run)(const void *args, const Window *window, char **tensors,
                    const ThreadInfo *thread);
