/* Kernsmith's C API (docs/library.md). It is C99, and follows the C++ API in kernsmith.h, whose
 * comments hold here too.
 *
 * A struct that starts with `struct_size` may gain members at its end. Zero it, and set that to its
 * sizeof. Zero is the default of every member, and the other structs never change. */

#ifndef KERNSMITH_C_API_H
#define KERNSMITH_C_API_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming) */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KERNSMITH_API __attribute__((visibility("default")))
#define KERNSMITH_MAX_RANK 64

typedef enum kernsmith_status {
  KERNSMITH_OK = 0,
  KERNSMITH_FAILURE = 1, /* Of the machine or its tools. */
  KERNSMITH_BAD_INPUT = 2
} kernsmith_status;

enum kernsmith_dtype {
  KERNSMITH_BOOL = 0,
  KERNSMITH_UINT8 = 1,
  KERNSMITH_INT8 = 2,
  KERNSMITH_UINT16 = 3,
  KERNSMITH_INT16 = 4,
  KERNSMITH_UINT32 = 5,
  KERNSMITH_INT32 = 6,
  KERNSMITH_UINT64 = 7,
  KERNSMITH_INT64 = 8,
  KERNSMITH_FLOAT8_E4M3 = 9,
  KERNSMITH_FLOAT8_E5M2 = 10,
  KERNSMITH_FLOAT16 = 11,
  KERNSMITH_BFLOAT16 = 12,
  KERNSMITH_FLOAT32 = 13,
  KERNSMITH_FLOAT64 = 14,
  KERNSMITH_FLOAT8_E8M0 = 15,
  KERNSMITH_FLOAT4_E2M1_X2 = 16 /* An element is a byte that holds two. */
};

/* Any number of threads may use one of these at once. */
typedef struct kernsmith_program kernsmith_program;
typedef struct kernsmith_buffer kernsmith_buffer;

/* Refers to the caller's tensor, and owns nothing. */
typedef struct kernsmith_tensor {
  void* data;    /* On the program's device, except that a shape tensor's is on the host. */
  int32_t dtype; /* A kernsmith_dtype. */
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null for a contiguous tensor. */
} kernsmith_tensor;

typedef struct kernsmith_dim {
  const char* name;
  int64_t value;
} kernsmith_dim;

/* The value of an input that is "constant": true. It may have any strides and any address. */
typedef struct kernsmith_constant {
  const char* name;
  kernsmith_tensor tensor; /* On the host, whatever the program's device is, */
  int32_t is_on_device;    /* unless this says otherwise. */
  /* Promises that the elements stay as they are until the program is destroyed and its work is
   * done, so that it need not copy them. */
  int32_t is_lasting;
} kernsmith_constant;

typedef struct kernsmith_compile_options {
  size_t struct_size;
  const char* device; /* "cpu", "cuda[:N]" or "sim[:sm_XX]". */
  const char* store;
  int32_t frozen;
  int32_t reserved; /* Zero. */
  const kernsmith_constant* constants;
  size_t constant_count;
  const char* const* kernels; /* The paths of kernel files, whose source is compiled and run. */
  size_t kernel_count;
} kernsmith_compile_options;

typedef struct kernsmith_call {
  size_t struct_size;
  const kernsmith_tensor* inputs; /* In the descriptor's order, as are the outputs. */
  size_t input_count;
  const kernsmith_tensor* outputs;
  size_t output_count;
  const kernsmith_dim* dims; /* Needed for those that no tensor settles. */
  size_t dim_count;
  void* stream; /* A CUstream or cudaStream_t. */

  /* The caller's allocator, as kernsmith::Allocator: both functions, or neither. */
  void* (*allocate)(void* context, size_t bytes, void* stream);
  void (*release)(void* context, void* block, void* stream);
  void* allocator_context;
} kernsmith_call;

/* The library fills in the next three. Their texts last as long as the program. */

typedef struct kernsmith_program_info {
  size_t struct_size;
  const char* device; /* In full: "cpu", "cuda:0", "sim:sm_80". */
  size_t dim_count;
  size_t input_count;
  size_t output_count;
  int32_t kernels; /* From here on, as kernsmith::Counters. */
  int32_t compiles;
  int32_t cache_hits;
  int32_t tuned;
  size_t constant_count;
  int64_t fallbacks; /* As in kernsmith::Counters. */
} kernsmith_program_info;

typedef struct kernsmith_dim_info {
  size_t struct_size;
  const char* name;
  int64_t min;
  int64_t opt;
  int64_t max;
} kernsmith_dim_info;

typedef struct kernsmith_tensor_info {
  size_t struct_size;
  const char* name;
  int32_t dtype;
  int32_t rank;
  int32_t is_shape_tensor;
  int32_t is_written;
  size_t bytes; /* From its first element through its last. */
  int64_t shape[KERNSMITH_MAX_RANK];
  int64_t strides[KERNSMITH_MAX_RANK];
} kernsmith_tensor_info;

KERNSMITH_API const char* kernsmith_version(void);

/* The message of this thread's latest failure, which lasts until its next. Never null. */
KERNSMITH_API const char* kernsmith_last_error(void);

/* With a null callback, warnings go to standard error again. */
KERNSMITH_API kernsmith_status kernsmith_set_log_callback(void (*callback)(void* context,
                                                                           const char* message),
                                                          void* context);

/* These make a program, and on failure set `*program` to null. `options` and `device` may be null.
 * A bundle holds code, so trust it as you would a shared library. */
KERNSMITH_API kernsmith_status kernsmith_program_compile(const char* descriptor, size_t bytes,
                                                         const kernsmith_compile_options* options,
                                                         kernsmith_program** program);
KERNSMITH_API kernsmith_status kernsmith_program_load(const void* bundle, size_t bytes,
                                                      const char* device,
                                                      kernsmith_program** program);
KERNSMITH_API kernsmith_status kernsmith_program_load_with_constants(
    const void* bundle, size_t bytes, const char* device, const kernsmith_constant* constants,
    size_t constant_count, kernsmith_program** program);
/* `path` may also be a folder from Python's `kernsmith.export`. */
KERNSMITH_API kernsmith_status kernsmith_program_load_file(const char* path, const char* device,
                                                           kernsmith_program** program);
KERNSMITH_API void kernsmith_program_destroy(kernsmith_program* program); /* Which may be null. */

KERNSMITH_API kernsmith_status kernsmith_program_describe(const kernsmith_program* program,
                                                          kernsmith_program_info* info);
KERNSMITH_API kernsmith_status kernsmith_program_dim(const kernsmith_program* program, size_t index,
                                                     kernsmith_dim_info* info);
/* An input at the call's dims. Those left out have their opt size, and `call` may be null. */
KERNSMITH_API kernsmith_status kernsmith_program_input(const kernsmith_program* program,
                                                       size_t index, const kernsmith_call* call,
                                                       kernsmith_tensor_info* info);
/* An output for the call's inputs and dims. Only shape tensors need their data. */
KERNSMITH_API kernsmith_status kernsmith_program_output(const kernsmith_program* program,
                                                        size_t index, const kernsmith_call* call,
                                                        kernsmith_tensor_info* info);
/* One that is written is an export's state, which lies at `*data` on the device. */
KERNSMITH_API kernsmith_status kernsmith_program_constant(const kernsmith_program* program,
                                                          size_t index,
                                                          kernsmith_tensor_info* info);
KERNSMITH_API kernsmith_status kernsmith_program_state(const kernsmith_program* program,
                                                       const char* name, void** data);

KERNSMITH_API kernsmith_status kernsmith_program_run(const kernsmith_program* program,
                                                     const kernsmith_call* call);
KERNSMITH_API kernsmith_status kernsmith_program_synchronize(const kernsmith_program* program,
                                                             void* stream);

/* Memory on a device, for callers who have none of their own. */
KERNSMITH_API kernsmith_status kernsmith_buffer_create(const char* device, size_t bytes,
                                                       kernsmith_buffer** buffer);
KERNSMITH_API void kernsmith_buffer_destroy(kernsmith_buffer* buffer); /* Which may be null. */
KERNSMITH_API void* kernsmith_buffer_data(const kernsmith_buffer* buffer);
KERNSMITH_API kernsmith_status kernsmith_buffer_write(kernsmith_buffer* buffer, const void* from,
                                                      size_t bytes);
KERNSMITH_API kernsmith_status kernsmith_buffer_read(const kernsmith_buffer* buffer, void* to,
                                                     size_t bytes);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
