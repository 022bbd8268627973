/* What libkernsmith-sim.so offers beyond the CUDA Driver API. Every function is thread-safe.
 * Functions that return int return a CUresult. Link to them, or find them with dlsym. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KERNSMITH_SIM_API __attribute__((visibility("default")))

enum KernsmithSimInstructionClass {
  KERNSMITH_SIM_INTEGER, /* integer, bit and predicate arithmetic, comparisons, selections */
  KERNSMITH_SIM_FLOAT,   /* 16- and 32-bit floating point */
  KERNSMITH_SIM_DOUBLE,
  KERNSMITH_SIM_SPECIAL, /* division, roots and transcendentals */
  KERNSMITH_SIM_CONVERT,
  KERNSMITH_SIM_MOVE,   /* mov, cvta and parameter loads, most of which ptxas removes */
  KERNSMITH_SIM_GLOBAL, /* global, constant and generic accesses, and cp.async */
  KERNSMITH_SIM_SHARED,
  KERNSMITH_SIM_LOCAL,
  KERNSMITH_SIM_ATOMIC,
  KERNSMITH_SIM_WARP, /* shuffles, votes and warp reductions */
  KERNSMITH_SIM_MATRIX,
  KERNSMITH_SIM_BARRIER,
  KERNSMITH_SIM_CONTROL,
  KERNSMITH_SIM_INSTRUCTION_CLASSES
};

/* One allocation's traffic. Each warp-wide request counts every 32-byte sector it touches once.
 * An atomic counts as a write. */
struct KernsmithSimBufferCounters {
  uint64_t address; /* the allocation's first byte */
  uint64_t bytes;
  uint64_t read_requests;
  uint64_t read_sectors;
  uint64_t write_requests;
  uint64_t write_sectors;
};

struct KernsmithSimCounters {
  const char* kernel;
  uint64_t blocks;
  uint32_t threads_per_block;
  uint32_t shared_bytes;  /* static and dynamic, per block */
  uint32_t registers;     /* per thread, estimated from the PTX: only ptxas knows */
  uint32_t blocks_per_sm; /* how many can be resident at once */
  double occupancy;       /* resident warps over the architecture's maximum */
  uint64_t warp_instructions[KERNSMITH_SIM_INSTRUCTION_CLASSES];
  uint64_t lane_instructions;
  uint64_t shared_wavefronts; /* passes through the shared-memory banks */
  uint64_t bank_conflicts;    /* the passes that a conflict-free layout would save */
  double estimated_seconds;   /* from a roofline model; not a measurement */
  size_t buffer_count;
  const struct KernsmithSimBufferCounters* buffers; /* in order of address */
};

/* What the host has asked of the driver so far, on all devices. */
struct KernsmithSimSubmissions {
  uint64_t kernels_launched; /* one by one, and into a capture too */
  uint64_t graphs_instantiated;
  uint64_t graphs_launched;
  uint64_t nodes_updated;
};

/* The message behind this thread's most recent failing call, else that of the current context's
 * sticky error, else "". Valid until this thread's next call into the library. */
KERNSMITH_SIM_API const char* kernsmithSimLastError(void);

/* Finishes the work queued on `device` (an ordinal) and describes the last kernel that ran there.
 * The pointers in `counters` are valid until this thread calls the function again. */
KERNSMITH_SIM_API int kernsmithSimLastLaunch(int device, struct KernsmithSimCounters* counters);

KERNSMITH_SIM_API int kernsmithSimCountSubmissions(struct KernsmithSimSubmissions* submissions);

/* A lower-case word for a KernsmithSimInstructionClass, or NULL if there is no such class. */
KERNSMITH_SIM_API const char* kernsmithSimInstructionClassName(int instruction_class);

/* Sets "races" (0 or 1), "threads", "max_instructions" or "memory" for the rest of the process. */
KERNSMITH_SIM_API int kernsmithSimSetOption(const char* name, uint64_t value);

#ifdef __cplusplus
}
#endif
