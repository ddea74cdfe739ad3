/* docs/ops/mx.md */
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

typedef struct lb_mx_quantize_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype;       /* f32, bf16 or f16 */
  lb_format to;          /* An 8-, 6- or 4-bit element format. */
  lb_input x;            /* [rows, cols] of dtype */
  lb_output q_rows;      /* [rows, cols] of to */
  lb_output scales_rows; /* [rows, ceil(cols / 32)] of e8m0 */
  lb_scale_rule rule;
  lb_nonfinite nonfinite;
  lb_zero_scale zero_scale;
} lb_mx_quantize_args;

lb_status lb_mx_quantize(const lb_mx_quantize_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_MX_H */
