/* docs/reference/ops/fused.md */
#ifndef LASTBIT_KERNELS_FUSED_H
#define LASTBIT_KERNELS_FUSED_H

#include "lastbit/kernels/dynamic_quantize.h"
#include "lastbit/kernels/mx.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lb_scheme LB_INT_SIZED { LB_SCHEME_DYNAMIC = 0, LB_SCHEME_MX = 1, LB_SCHEME_NONE = 2 } lb_scheme;

/* The quantizer that a fused op ends in. Its groups lie along rows. Each field means what it does in
 * lb_dynamic_quantize or lb_mx_quantize, and those of another scheme are ignored. */
typedef struct lb_quantizer {
  lb_scheme scheme;

  /* For both schemes. */
  lb_format to; /* 0 is e4m3. */
  lb_ties ties;
  lb_nonfinite nonfinite;
  float amax_floor;

  /* For LB_SCHEME_DYNAMIC. */
  int64_t group; /* A power of two from 16 to 512, or 0 for the whole row. */
  float qmax;
  float amax_ceiling;
  float scale_floor;
  lb_scale_by scale_by;
  int pow2;
  int round_scale;
  lb_format scale_type;
  lb_apply apply;
  lb_int_round round;

  /* For LB_SCHEME_MX. */
  lb_scale_rule rule;
  lb_zero_scale zero_scale;
  lb_scale_layout scale_layout;
} lb_quantizer;

/* The shape of the scales of a [rows, cols] tensor. It is {0, 0} for LB_SCHEME_NONE. */
lb_shape lb_quantizer_scales_shape(int64_t rows, int64_t cols, const lb_quantizer* quantizer);

typedef enum lb_norm LB_INT_SIZED { LB_NORM_RMS = 0, LB_NORM_LAYER = 1 } lb_norm;

typedef struct lb_norm_quantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype;        /* f32, bf16 or f16 */
  lb_input x;             /* [rows, cols] of dtype */
  const void* weight;     /* [cols] of dtype */
  const void* bias;       /* [cols] of dtype, or NULL */
  lb_input residual;      /* Like x, or NULL data. */
  lb_output residual_out; /* Like x, with `residual`. It may be `residual`, with the same pitch. */
  lb_output q;            /* [rows, cols] of quantizer.to. With LB_SCHEME_NONE it is y, of dtype. */
  lb_output scales;       /* Of quantizer.scale_type, or e8m0 for MX. */
  lb_norm norm;
  float eps; /* From 2^-126 to 2^64. 0 is 1e-6. */
  lb_math math;
  lb_quantizer quantizer;
  void* scratch; /* Device memory, aligned to 8 bytes. Only long rows need any. */
  size_t scratch_bytes;
} lb_norm_quantize_args;

/* Reads no pointer or pitch. 0 for extents that the launcher would refuse. */
size_t lb_norm_quantize_scratch_bytes(const lb_norm_quantize_args* args);

lb_status lb_norm_quantize(const lb_norm_quantize_args* args, lb_stream stream);

/* The activation of a gated linear unit. LB_GLU_GELU is the tanh form. */
typedef enum lb_glu LB_INT_SIZED {
  LB_GLU_SILU = 0,
  LB_GLU_GELU = 1,
  LB_GLU_GELU_ERF = 2,
  LB_GLU_RELU = 3
} lb_glu;

/* x and up may be the two halves of one tensor's rows. */
typedef struct lb_glu_quantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype;  /* f32, bf16 or f16 */
  lb_input x;       /* [rows, cols] of dtype */
  lb_input up;      /* Like x. */
  lb_output q;      /* As in lb_norm_quantize_args, */
  lb_output scales; /* and so are these. */
  lb_glu act;
  lb_math math;
  lb_quantizer quantizer;
  void* scratch;
  size_t scratch_bytes;
} lb_glu_quantize_args;

size_t lb_glu_quantize_scratch_bytes(const lb_glu_quantize_args* args);

lb_status lb_glu_quantize(const lb_glu_quantize_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_FUSED_H */
