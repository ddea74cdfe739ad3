/* docs/reference/ops/dynamic_quantize.md */
#ifndef LASTBIT_KERNELS_DYNAMIC_QUANTIZE_H
#define LASTBIT_KERNELS_DYNAMIC_QUANTIZE_H

#include "lastbit/kernels/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lb_dynamic_format LB_INT_SIZED {
  LB_DYNAMIC_INT8 = 0,
  LB_DYNAMIC_E4M3 = LB_E4M3,
  LB_DYNAMIC_E5M2 = LB_E5M2,
  LB_DYNAMIC_E4M3FNUZ = LB_E4M3FNUZ,
  LB_DYNAMIC_E5M2FNUZ = LB_E5M2FNUZ,
  LB_DYNAMIC_E2M1 = LB_E2M1 /* Takes no odd `group` but 1. */
} lb_dynamic_format;
typedef enum lb_scale_by LB_INT_SIZED { LB_SCALE_BY_DIVIDE = 0, LB_SCALE_BY_RECIPROCAL = 1 } lb_scale_by;
typedef enum lb_apply LB_INT_SIZED {
  LB_APPLY_DIVIDE = 0,
  LB_APPLY_RECIPROCAL = 1,
  LB_APPLY_INVERSE = 2
} lb_apply;
typedef enum lb_int_round LB_INT_SIZED { LB_INT_NEAREST = 0, LB_INT_TRUNCATE = 1 } lb_int_round;

/* How a group's values become its scale and its codes. */
typedef struct lb_dynamic_recipe {
  lb_dynamic_format to;
  float qmax; /* At most the largest value of `to`, which 0 stands for. */
  float amax_floor;
  float scale_floor;
  lb_scale_by scale_by;
  int pow2;
  lb_format scale_type; /* f32, bf16, f16 or e8m0, which implies pow2. 0 is f32. */
  lb_apply apply;
  lb_int_round round;
  lb_nonfinite nonfinite;
  lb_math math;
} lb_dynamic_recipe;

/* For group_rows, where 0 is the default of one row. */
#define LB_ALL_ROWS (-1)

typedef struct lb_dynamic_quantize_args {
  size_t size;
  int64_t rows, cols;
  int64_t group_rows; /* 0 is 1. LB_ALL_ROWS is the whole axis. */
  int64_t group;      /* Columns. 0 is the whole axis. */
  lb_format dtype;    /* f32, bf16 or f16 */
  lb_input x;         /* [rows, cols] of dtype */
  const void* smooth; /* [cols] of smooth_type, or NULL */
  lb_output q;        /* [rows, cols] of recipe.to */
  lb_output scales;   /* [groups down, groups across] of recipe.scale_type */
  lb_dynamic_recipe recipe;
  void* scratch; /* Device memory aligned to 4 bytes. Its contents do not matter. */
  size_t scratch_bytes;
  lb_ties ties;
  lb_format smooth_type; /* f32, bf16 or f16. 0 is f32. */
  float amax_ceiling;    /* 0 is none. */
  int round_scale;       /* If not 0, the scale is rounded to dtype before it is stored and applied. */
} lb_dynamic_quantize_args;

/* Depends on the extents and the group's shape alone. It is 0 where a thread block holds a whole group, and
 * for a shape that the launcher refuses. */
size_t lb_dynamic_quantize_scratch_bytes(const lb_dynamic_quantize_args* args);

lb_status lb_dynamic_quantize(const lb_dynamic_quantize_args* args, lb_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_DYNAMIC_QUANTIZE_H */
