/* lastbit's GPU kernels, as C functions. docs/ops.md defines each result bit for bit.
 *
 * A launcher is asynchronous on `stream`, allocates nothing and can be captured in a graph. A bad argument
 * returns a status before anything is written. Tensors may have any extent from 0 up, need only the
 * alignment of their element, and must not overlap.
 *
 * Zero-initialise an argument struct and set `size` to its sizeof. An option that is zero has its default,
 * and `size` lets later releases append options without breaking compiled callers. */
#ifndef LASTBIT_KERNELS_H
#define LASTBIT_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
/* Any int that a C caller passes is then a value of the enum, which the launcher can refuse. */
#define LB_INT_SIZED : int
#else
#define LB_INT_SIZED
#endif

typedef enum lb_status LB_INT_SIZED {LB_OK = 0, LB_INVALID_ARGUMENT = 1, LB_LAUNCH_FAILED = 2} lb_status;

/* Why this thread's last failed launcher failed. Never NULL. */
const char* lb_last_error(void);

/* A cudaStream_t or hipStream_t. */
typedef void* lb_stream;

/* Zero is no format, so that a forgotten field is an error. */
typedef enum lb_format LB_INT_SIZED {
    LB_F32 = 1,      LB_BF16 = 2,
    LB_F16 = 3,      LB_E4M3 = 4,
    LB_E5M2 = 5,     LB_E4M3FNUZ = 6,
    LB_E5M2FNUZ = 7, LB_E2M3 = 8, /* FP6 takes the low 6 bits of a byte. */
    LB_E3M2 = 9,     LB_E2M1 = 10, /* Two to a byte, the even column in the low nibble. */
    LB_E8M0 = 11} lb_format;

/* Rows of adjacent elements in device memory, `pitch` bytes apart. A pitch of 0 means no gaps. */
typedef struct lb_input {
  const void* data;
  int64_t pitch;
} lb_input;

typedef struct lb_output {
  void* data;
  int64_t pitch;
} lb_output;

typedef enum lb_overflow LB_INT_SIZED {
    LB_OVERFLOW_DEFAULT = 0, /* Saturate for targets of 8 bits or fewer, special for wider ones. */
    LB_OVERFLOW_SATURATE = 1, LB_OVERFLOW_SPECIAL = 2} lb_overflow;

typedef enum lb_e8m0_round LB_INT_SIZED {LB_E8M0_UP = 0, LB_E8M0_DOWN = 1, LB_E8M0_NEAREST = 2} lb_e8m0_round;

/* At least one of `dtype` and `to` is f32, bf16 or f16. */
typedef struct lb_cast_args {
  size_t size;
  int64_t rows, cols;
  lb_format dtype, to;
  lb_input x;  /* [rows, cols] of dtype */
  lb_output y; /* [rows, cols] of to */
  lb_overflow overflow;
  lb_e8m0_round round; /* Matters only when `to` is e8m0. */
} lb_cast_args;

lb_status lb_cast(const lb_cast_args* args, lb_stream stream);

typedef enum lb_scale_rule LB_INT_SIZED {LB_RULE_RCEIL = 0, LB_RULE_FLOOR = 1, LB_RULE_CEIL = 2,
                               LB_RULE_EVEN = 3} lb_scale_rule;
typedef enum lb_nonfinite LB_INT_SIZED {LB_NONFINITE_POISON = 0, LB_NONFINITE_SKIP = 1} lb_nonfinite;
typedef enum lb_zero_scale LB_INT_SIZED {LB_ZERO_SCALE_EXACT = 0, LB_ZERO_SCALE_ONE = 1} lb_zero_scale;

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

#endif /* LASTBIT_KERNELS_H */
