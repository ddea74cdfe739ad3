/* docs/reference/ops/transpose.md */
#ifndef LASTBIT_KERNELS_TRANSPOSE_H
#define LASTBIT_KERNELS_TRANSPOSE_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lb_transpose_args {
  size_t size;
  int64_t batch, rows, cols; /* One matrix is a batch of 1. */
  int element_bytes;         /* 1, 2 or 4. Elements are moved, and never read as numbers. */
  lb_input x;                /* [batch, rows, cols] */
  lb_output y;               /* [batch, cols, rows] */
} lb_transpose_args;

lb_status lb_transpose(const lb_transpose_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_TRANSPOSE_H */
