/* docs/reference/ops/pack_scales.md */
#ifndef LASTBIT_KERNELS_PACK_SCALES_H
#define LASTBIT_KERNELS_PACK_SCALES_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which extent of x is adjacent in memory. */
typedef enum lb_major LB_INT_SIZED { LB_MAJOR_K = 0, LB_MAJOR_MN = 1 } lb_major;

typedef struct lb_pack_scales_args {
  size_t size;
  int64_t batch, rows, cols; /* G, MN and K, whichever the major. */
  lb_input x;                /* f32 [batch, rows, cols], or [batch, cols, rows] with LB_MAJOR_MN */
  lb_output packed;          /* int32 [batch, ceil(cols / 4), rows rounded up to a multiple of 4] */
  lb_major major;
} lb_pack_scales_args;

lb_status lb_pack_scales(const lb_pack_scales_args* args, lb_stream stream);

/* Group g has ceil(ks[g] / group) rows of x, and a quarter as many rows of `packed`, rounded up. Whatever
 * `ks` holds, the kernel stays inside `rows` and `packed_rows`, and writes all of `packed`. */
typedef struct lb_pack_scales_grouped_args {
  size_t size;
  int64_t batch; /* The number of groups, below 2^31. */
  int64_t rows, cols, packed_rows;
  lb_input x;        /* f32 [rows, cols] */
  const int32_t* ks; /* [batch], in device memory */
  lb_output packed;  /* int32 [packed_rows, cols] */
  int64_t group;     /* The elements of K under one scale: 32 or 128. 0 is 128. */
} lb_pack_scales_grouped_args;

lb_status lb_pack_scales_grouped(const lb_pack_scales_grouped_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_PACK_SCALES_H */
