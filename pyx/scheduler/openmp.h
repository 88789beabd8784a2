/* Every OpenMP call that the scheduler makes. setup.py probes for each, and defines HAS_ and its
   name. Without a call that no #if guards, it builds without OpenMP. */
#pragma once

#ifdef _OPENMP
#include <omp.h>
enum { HAS_OPENMP = 1 };
static inline int openmp_limit(void) { return omp_get_max_threads(); }
static inline int openmp_granted(void) { return omp_get_num_threads(); }
static inline int openmp_processors(void) { return omp_get_num_procs(); }
#else
enum { HAS_OPENMP = 0 };
static inline int openmp_limit(void) { return 1; }
static inline int openmp_granted(void) { return 1; }
static inline int openmp_processors(void) { return 1; }
#endif

/* Joins the calling thread's workers. LLVM's runtime would stop other libraries' too. */
static inline void openmp_stop_threads(void) {
#if defined(HAS_omp_pause_resource_all) && !defined(__clang__)
    omp_pause_resource_all(omp_pause_soft);
#endif
}

/* The sets of CPUs that OpenMP binds threads to; none if it binds none. */
#if defined(HAS_omp_get_proc_bind) && defined(HAS_omp_get_num_places) && \
    defined(HAS_omp_get_place_num_procs) && defined(HAS_omp_get_place_proc_ids)
static inline int openmp_places(void) { return omp_get_proc_bind() ? omp_get_num_places() : 0; }
static inline int openmp_place_size(int place) { return omp_get_place_num_procs(place); }
static inline void openmp_place_cpus(int place, int *cpus) { omp_get_place_proc_ids(place, cpus); }
#else
static inline int openmp_places(void) { return 0; }
static inline int openmp_place_size(int place) { return 0; }
static inline void openmp_place_cpus(int place, int *cpus) {}
#endif
