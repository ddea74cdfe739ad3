/* The contract between the lastbit harness and a kernel under test. Plain C, and the only header that a
 * plugin needs. A plugin is a shared library that exports lb_subjects(). See docs/guides/plugins.md.
 *
 * Compatibility: a minor version only appends fields to lb_call, lb_subject and lb_device, and the harness
 * reads no field newer than a subject's abi_version. Another major version is refused. */
#ifndef LASTBIT_PLUGIN_H
#define LASTBIT_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The release, as 10000 * major + 100 * minor + patch. lastbit/kernels/common.h has the same line. */
#define LB_VERSION 100

#define LB_ABI_MAJOR 1U
#define LB_ABI_MINOR 1U
#define LB_ABI_VERSION (LB_ABI_MAJOR << 16 | LB_ABI_MINOR)

typedef enum lb_result {
  LB_RESULT_OK = 0,
  LB_RESULT_UNSUPPORTED = 1, /* The kernel does not take this case. Counted and shown, never a pass. */
  LB_RESULT_ERROR = 2,       /* The kernel should have taken it, and failed. A finding. */
  LB_RESULT_FAULT = 3        /* As ERROR, and the process is unfit for further calls. */
} lb_result;

/* One parameter of the op. Every parameter is present in every call. */
typedef struct lb_param {
  const char* name;
  const char* text; /* The value as the command line spells it: "e4m3", "33", "0.125". */
  int64_t integer;  /* An extent, switch or integer; the bits of a seed. */
  float real;       /* A real parameter. */
} lb_param;

/* batch * rows rows of `cols` adjacent elements. Base and pitch are aligned to the element only. `batch` is
 * the product of all extents but the last two. With LB_SUBJECT_STRIDES, address by the lb_view instead. */
typedef struct lb_tensor {
  const char* name;
  const char* format; /* "f32", "bf16", "e4m3", ... */
  void* data;         /* In the subject's memory. Not to be touched if the tensor is empty. */
  int64_t batch;
  int64_t rows;
  int64_t cols;
  int64_t pitch; /* Bytes from one row to the next. */
} lb_tensor;

#define LB_MAX_RANK 6

/* A tensor in its own dimensions, outermost first. An element is at data + the sum of index * stride. FP4 has
 * two to a byte, so its last stride leads from one pair to the next. A stride is 0 only in an input. */
typedef struct lb_view {
  void* data;
  int rank;
  int64_t extents[LB_MAX_RANK];
  int64_t strides[LB_MAX_RANK]; /* In bytes. */
  const char* in_place_of;      /* For an output that has an input's memory, that input's name. Or NULL. */
} lb_view;

/* Owned by the harness, and valid until the function that received it returns. */
typedef struct lb_call {
  const char* op;
  const lb_param* params;
  size_t param_count;
  const lb_tensor* tensors; /* Inputs and outputs. An optional tensor that is off is absent. */
  size_t tensor_count;
  void* scratch; /* As many bytes as scratch_bytes() asked for: 256-byte aligned, contents arbitrary. */
  size_t scratch_bytes;
  void* stream;      /* The device's stream to launch on. NULL for host memory. */
  uint64_t schedule; /* Seeds the order in which an emulator runs threads. */
  /* Gives the reason for a result other than OK. Words before a colon name the kind of failure.
   * With OK, it names a suspect, which is shown if the result is wrong. */
  void (*explain)(const struct lb_call* call, const char* message);
  /* Optional to call, once a launch: lets the report say which variants ran, and on how many blocks. It also
   * restarts the time-out, so slow work may call it with NULL and 0 as it goes. */
  void (*launched)(const struct lb_call* call, const char* variant, uint64_t thread_blocks);
  void* harness; /* Private. */
  /* Says that the kernel does not compute this output, which is then reported as not judged. */
  void (*omit)(const struct lb_call* call, const char* output);
  const lb_view* views; /* Since 1.1. One for each of `tensors`. */
} lb_call;

/* From device memory to device memory. The two addresses are equal modulo 16. */
typedef struct lb_copy {
  void* to;
  const void* from;
  size_t bytes;
} lb_copy;

/* Memory that the host cannot address, with its streams. Each function returns NULL, or an error message
 * that stays valid until the next call. */
typedef struct lb_device {
  void* context; /* Yours. */
  const char* (*open)(void* context, const char** description, void** stream);
  const char* (*allocate)(void* context, size_t bytes, void** memory); /* 256-byte aligned. */
  const char* (*release)(void* context, void* memory);
  /* In stream order. Either side may be host memory, which is the caller's again after synchronize(). */
  const char* (*copy)(void* context, void* to, const void* from, size_t bytes, void* stream);
  const char* (*synchronize)(void* context, void* stream);

  /* Benchmarks need all five of these. Otherwise they may be NULL. */
  const char* (*begin_capture)(void* context, void* stream);
  const char* (*end_capture)(void* context, void* stream, void** graph);
  const char* (*time_graph)(void* context, void* graph, void* stream, double* microseconds);
  const char* (*release_graph)(void* context, void* graph);
  /* A device-to-device copy by a kernel. Addresses and size are multiples of 16. */
  const char* (*copy_by_kernel)(void* context, void* to, const void* from, size_t bytes, void* stream);

  /* For the checks of streams and graphs (docs/reference/checks.md). Each may be NULL. */
  /* Waits for every stream of the device. Both checks need it. */
  const char* (*synchronize_all)(void* context);
  /* Enqueues work that takes at least this long, and leaves the device free for other streams. */
  const char* (*delay)(void* context, double microseconds, void* stream);
  /* Enqueues a graph. It needs begin_capture, end_capture and release_graph too. */
  const char* (*launch_graph)(void* context, void* graph, void* stream);
  /* Since 1.1, and used in place of `delay`. Enqueues one kernel that lets the next one start early, waits as
   * `delay` does, and then makes these copies in order. The array is in device memory too. */
  const char* (*copy_late)(void* context, const lb_copy* copies, size_t count, double microseconds,
                           void* stream);
} lb_device;

/* The subject takes every value of every parameter, so the harness draws them all. Without this flag,
 * parameters that the user does not give keep their defaults. */
#define LB_SUBJECT_ALL_PARAMETERS 1U
/* The subject cannot be captured in a graph: it allocates or synchronizes, say. Reports repeat this. */
#define LB_SUBJECT_NO_GRAPHS 2U
/* Promises, for results that may be any of several codes (math=fast). The same call gives the same bits; */
#define LB_SUBJECT_REPEATABLE 4U
/* and so does a row alone and among others. This includes LB_SUBJECT_REPEATABLE. */
#define LB_SUBJECT_BATCH_INVARIANT 8U
/* Since 1.1. The subject addresses by `views`, so --layouts may ask for sliced, strided and column_major. */
#define LB_SUBJECT_STRIDES 16U
/* LB_SUBJECT_ALL_PARAMETERS covers what each op had in its first release. This adds what came later, which
 * `lastbit ops` marks. */
#define LB_SUBJECT_ADDED_PARAMETERS 32U

/* Fields after `run` may be left zero. */
typedef struct lb_subject {
  uint32_t abi_version; /* LB_ABI_VERSION */
  const char* name;
  const char* ops; /* The ops that it implements, separated by spaces. */
  /* Computes the outputs, or enqueues that work on call->stream. Must not throw. */
  lb_result (*run)(const struct lb_subject* self, const lb_call* call);
  const char* memory;      /* NULL for host memory; "cuda" or "hip" to borrow that backend's device. */
  const lb_device* device; /* A device of your own, in place of `memory`. */
  /* The scratch space that run() needs. Tensors have their shapes and pitches here, but no data. */
  size_t (*scratch_bytes)(const struct lb_subject* self, const lb_call* call);
  /* Names an op's kernel variants, as `launched` reports them. NULL past the last. */
  const char* (*variant)(const struct lb_subject* self, const char* op, size_t index);
  uint32_t flags;
  void* context; /* Yours. */
} lb_subject;

/* The library's subjects, from index 0, and NULL past the last. They live as long as the library. */
__attribute__((visibility("default"))) const lb_subject* lb_subjects(size_t index);

/* Optional to export. What a pass of the latest call does not cover, from index 0, and NULL past the last.
 * Reports show each once. The text must last until the next call. */
__attribute__((visibility("default"))) const char* lb_caveat(size_t index);

/* NULL if the op has no such parameter. */
static inline const lb_param* lb_find_param(const lb_call* call, const char* name) {
  for (size_t i = 0; i < call->param_count; ++i) {
    if (strcmp(call->params[i].name, name) == 0) return &call->params[i];
  }
  return NULL;
}

/* NULL if the call has no such tensor. */
static inline const lb_tensor* lb_find_tensor(const lb_call* call, const char* name) {
  for (size_t i = 0; i < call->tensor_count; ++i) {
    if (strcmp(call->tensors[i].name, name) == 0) return &call->tensors[i];
  }
  return NULL;
}

/* NULL if the call has no such tensor. */
static inline const lb_view* lb_find_view(const lb_call* call, const char* name) {
  const lb_tensor* tensor = lb_find_tensor(call, name);
  return tensor == NULL ? NULL : &call->views[tensor - call->tensors];
}

/* Whether the parameter has this value: lb_param_is(call, "rule", "floor"). */
static inline int lb_param_is(const lb_call* call, const char* name, const char* text) {
  const lb_param* param = lb_find_param(call, name);
  return param != NULL && strcmp(param->text, text) == 0;
}

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_PLUGIN_H */
