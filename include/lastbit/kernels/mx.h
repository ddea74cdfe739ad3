/* docs/reference/ops/mx.md */
#ifndef LASTBIT_KERNELS_MX_H
#define LASTBIT_KERNELS_MX_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lb_scale_rule LB_INT_SIZED {
  LB_RULE_RCEIL = 0,
  LB_RULE_FLOOR = 1,
  LB_RULE_CEIL = 2,
  LB_RULE_EVEN = 3
} lb_scale_rule;
typedef enum lb_zero_scale LB_INT_SIZED { LB_ZERO_SCALE_EXACT = 0, LB_ZERO_SCALE_ONE = 1 } lb_zero_scale;

/* The way that blocks run. */
typedef enum lb_axis LB_INT_SIZED { LB_AXIS_ROWS = 0, LB_AXIS_COLS = 1, LB_AXIS_BOTH = 2 } lb_axis;

/* The shapes are those of lb_mx_scales_shape(). Padding is written as zeros. */
typedef enum lb_scale_layout LB_INT_SIZED {
  LB_SCALES_PLAIN = 0,
  LB_SCALES_PADDED = 1,
  LB_SCALES_SWIZZLED = 2
} lb_scale_layout;

typedef enum lb_activation LB_INT_SIZED {
  LB_ACT_NONE = 0,
  LB_ACT_GELU = 1,
  LB_ACT_QGELU = 2,
  LB_ACT_SILU = 3,
  LB_ACT_RELU = 4,
  LB_ACT_SRELU = 5
} lb_activation;

typedef struct lb_shape {
  int64_t rows, cols;
} lb_shape;

/* The shape of the scales of a [rows, cols] tensor, for LB_AXIS_ROWS or LB_AXIS_COLS. Swizzled scales are one
 * row. */
lb_shape lb_mx_scales_shape(int64_t rows, int64_t cols, lb_axis axis, lb_scale_layout layout);

/* The outputs of an axis that is not asked for are ignored. */
typedef struct lb_mx_quantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype;       /* f32, bf16 or f16 */
  lb_format to;          /* An 8-, 6- or 4-bit element format. */
  lb_input x;            /* [rows, cols] of dtype */
  lb_output q_rows;      /* [rows, cols] of to */
  lb_output scales_rows; /* e8m0 */
  lb_output q_cols;      /* [rows, cols] of to */
  lb_output scales_cols; /* e8m0 */
  lb_axis axis;
  lb_scale_rule rule;
  lb_nonfinite nonfinite;
  lb_zero_scale zero_scale;
  lb_scale_layout scale_layout;
  lb_activation act;
  lb_math math;
  int backward;  /* If not 0, grad * act'(x) is quantized, and not act(x). */
  lb_input grad; /* [rows, cols] of dtype, with backward */
  float* dbias;  /* NULL, or [cols]: the column sums. Needs scratch space. */
  float* amax;   /* NULL, or one value, which is raised to the largest magnitude quantized. */
  /* NULL, or one value. If it is 1, and act, backward and dbias are off, nothing is written. */
  const float* noop;
  void* scratch; /* 4-byte aligned device memory */
  size_t scratch_bytes;
  lb_ties ties;
  float amax_floor; /* The least that a block's largest magnitude counts as. */
} lb_mx_quantize_args;

/* The scratch space that these arguments need if `dbias` is given. Without it they need none. */
size_t lb_mx_quantize_scratch_bytes(const lb_mx_quantize_args* args);

lb_status lb_mx_quantize(const lb_mx_quantize_args* args, lb_stream stream);

typedef struct lb_mx_dequantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format format; /* An 8-, 6- or 4-bit element format. */
  lb_format to;     /* f32, bf16 or f16 */
  lb_input q;       /* [rows, cols] of format */
  lb_input scales;  /* e8m0 */
  lb_output y;      /* [rows, cols] of to */
  lb_axis axis;     /* Rows or columns. */
  lb_scale_layout scale_layout;
} lb_mx_dequantize_args;

lb_status lb_mx_dequantize(const lb_mx_dequantize_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_MX_H */
