/* docs/reference/ops/nvfp4_quantize.md */
#ifndef LASTBIT_KERNELS_NVFP4_H
#define LASTBIT_KERNELS_NVFP4_H

#include "lastbit/kernels/mx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What `tensor_scale` holds, for a tensor whose largest magnitude is A. */
typedef enum lb_tensor_scale_is LB_INT_SIZED {
  LB_TENSOR_SCALE_DECODE = 0, /* d = A / 2688 */
  LB_TENSOR_SCALE_ENCODE = 1, /* e = 2688 / A */
  LB_TENSOR_SCALE_AMAX = 2    /* A */
} lb_tensor_scale_is;

/* The scale s of a block whose largest magnitude is a. */
typedef enum lb_nvfp4_scale_by LB_INT_SIZED {
  LB_NVFP4_DIVIDE = 0,   /* a / 6 / d */
  LB_NVFP4_MULTIPLY = 1, /* a / 6 * e */
  LB_NVFP4_FOLDED = 2    /* a * (e * (1 / 6)) */
} lb_nvfp4_scale_by;

typedef enum lb_min_scale LB_INT_SIZED {
  LB_MIN_SCALE_NORMAL = 0,    /* 2^-6 */
  LB_MIN_SCALE_SUBNORMAL = 1, /* 2^-9 */
  LB_MIN_SCALE_ZERO = 2
} lb_min_scale;

/* What x is multiplied by. */
typedef enum lb_nvfp4_apply LB_INT_SIZED {
  LB_NVFP4_RATIO = 0,     /* e / s */
  LB_NVFP4_RECIPROCAL = 1 /* 1 / (s * d) */
} lb_nvfp4_apply;

/* All zeros is torchao's. */
typedef struct lb_nvfp4_recipe {
  lb_tensor_scale_is tensor_scale_is;
  lb_nvfp4_scale_by scale_by;
  lb_min_scale min_scale;
  lb_nvfp4_apply apply;
  lb_nonfinite nonfinite;
} lb_nvfp4_recipe;

/* The shape of the scales of a [rows, cols] tensor. Swizzled scales are one row. */
lb_shape lb_nvfp4_scales_shape(int64_t rows, int64_t cols, lb_scale_layout layout);

typedef struct lb_nvfp4_quantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype;           /* f32, bf16 or f16 */
  lb_input x;                /* [rows, cols] of dtype */
  const float* tensor_scale; /* One value, in device memory. */
  lb_output q;               /* [rows, cols] of e2m1 */
  lb_output scales;          /* e4m3 */
  lb_scale_layout scale_layout;
  lb_nvfp4_recipe recipe;
  lb_ties ties;
} lb_nvfp4_quantize_args;

lb_status lb_nvfp4_quantize(const lb_nvfp4_quantize_args* args, lb_stream stream);

typedef struct lb_nvfp4_dequantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format to;              /* f32, bf16 or f16 */
  lb_input q;                /* [rows, cols] of e2m1 */
  lb_input scales;           /* e4m3 */
  const float* tensor_scale; /* One value, in device memory. */
  lb_output y;               /* [rows, cols] of to */
  lb_scale_layout scale_layout;
  lb_tensor_scale_is tensor_scale_is;
} lb_nvfp4_dequantize_args;

lb_status lb_nvfp4_dequantize(const lb_nvfp4_dequantize_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_NVFP4_H */
