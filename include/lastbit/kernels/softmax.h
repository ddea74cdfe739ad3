/* docs/reference/ops/softmax.md */
#ifndef LASTBIT_KERNELS_SOFTMAX_H
#define LASTBIT_KERNELS_SOFTMAX_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lb_align LB_INT_SIZED { LB_ALIGN_TOP_LEFT = 0, LB_ALIGN_BOTTOM_RIGHT = 1 } lb_align;
typedef enum lb_rng LB_INT_SIZED { LB_RNG_PHILOX = 0, LB_RNG_FLASH2 = 1 } lb_rng;
typedef enum lb_dropped LB_INT_SIZED { LB_DROPPED_ZERO = 0, LB_DROPPED_SIGN = 1 } lb_dropped;
typedef enum lb_empty_row LB_INT_SIZED { LB_EMPTY_ROW_ZERO = 0, LB_EMPTY_ROW_NAN = 1 } lb_empty_row;

/* One side of a sliding window. All zero is no limit; {1, 0} shows nothing beyond the diagonal. */
typedef struct lb_window {
  int limited;
  int64_t columns;
} lb_window;

typedef struct lb_softmax_args {
  size_t size;
  int64_t batch, rows, cols;
  lb_format dtype;        /* f32, bf16 or f16 */
  lb_format to;           /* The same three. 0 is dtype. */
  lb_input x;             /* [batch, rows, cols] of dtype */
  const int32_t* lengths; /* [batch], or NULL */
  lb_input mask;          /* [batch, rows, cols] of bytes, or NULL data */
  lb_output y;            /* [batch, rows, cols] of to */
  lb_output lse;          /* [batch, rows] of f32, or NULL data */
  float scale;            /* From 2^-64 to 2^64. 0 is 1. */
  int causal;
  lb_align align;
  lb_window window_left, window_right;
  float dropout; /* At least 0, and less than 1. */
  uint64_t seed, offset;
  lb_rng rng;
  lb_dropped dropped;
  lb_empty_row empty_row;
  lb_math math;
  void* scratch; /* Device memory, aligned to 8 bytes. Only long rows need any. */
  size_t scratch_bytes;
} lb_softmax_args;

lb_status lb_softmax(const lb_softmax_args* args, lb_stream stream);

/* Reads only the extents. 0 for arguments that the launcher would refuse. */
size_t lb_softmax_scratch_bytes(const lb_softmax_args* args);

typedef struct lb_softmax_backward_args {
  size_t size;
  int64_t batch, rows, cols;
  lb_format dtype; /* f32, bf16 or f16 */
  lb_input y;      /* [batch, rows, cols] of dtype, as LB_DROPPED_SIGN writes it */
  lb_input dy;     /* Like y. */
  lb_input dp_sum; /* [batch, rows] of f32, or NULL data */
  lb_output dx;    /* Like y. */
  float scale;     /* As in the forward pass. */
  float dropout;
  lb_math math; /* Both give the exact bits, which cost no time here. */
  void* scratch;
  size_t scratch_bytes;
} lb_softmax_backward_args;

lb_status lb_softmax_backward(const lb_softmax_backward_args* args, lb_stream stream);
size_t lb_softmax_backward_scratch_bytes(const lb_softmax_backward_args* args);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_SOFTMAX_H */
