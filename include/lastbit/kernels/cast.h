/* docs/reference/ops/cast.md */
#ifndef LASTBIT_KERNELS_CAST_H
#define LASTBIT_KERNELS_CAST_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lb_overflow LB_INT_SIZED {
  LB_OVERFLOW_DEFAULT = 0, /* Saturate for targets of 8 bits or fewer, special for wider ones. */
  LB_OVERFLOW_SATURATE = 1,
  LB_OVERFLOW_SPECIAL = 2
} lb_overflow;

typedef enum lb_e8m0_round LB_INT_SIZED {
  LB_E8M0_UP = 0,
  LB_E8M0_DOWN = 1,
  LB_E8M0_NEAREST = 2
} lb_e8m0_round;

/* At least one of `dtype` and `to` is f32, bf16 or f16. */
typedef struct lb_cast_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype, to;
  lb_input x;  /* [rows, cols] of dtype */
  lb_output y; /* [rows, cols] of to */
  lb_overflow overflow;
  lb_e8m0_round round; /* Matters only when `to` is e8m0. */
  lb_ties ties;        /* Matters unless it is. */
} lb_cast_args;

lb_status lb_cast(const lb_cast_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_CAST_H */
