/* Types that every launcher shares. lastbit/kernels.h states the rules that they all follow. */
#ifndef LASTBIT_KERNELS_COMMON_H
#define LASTBIT_KERNELS_COMMON_H

#include <stddef.h>
#include <stdint.h>

/* The release, as 10000 * major + 100 * minor + patch. lastbit/plugin.h has the same line. */
#define LB_VERSION 100

#ifdef __cplusplus
extern "C" {
/* Any int that a C caller passes is then a value of the enum, which the launcher can refuse. */
#define LB_INT_SIZED : int
#else
#define LB_INT_SIZED
#endif

typedef enum lb_status LB_INT_SIZED { LB_OK = 0, LB_INVALID_ARGUMENT = 1, LB_LAUNCH_FAILED = 2 } lb_status;

/* Why this thread's last failed launcher failed. Never NULL. */
const char* lb_last_error(void);

/* A cudaStream_t or hipStream_t. */
typedef void* lb_stream;

/* Zero is no format, so that a forgotten field is an error. */
typedef enum lb_format LB_INT_SIZED {
  LB_F32 = 1,
  LB_BF16 = 2,
  LB_F16 = 3,
  LB_E4M3 = 4,
  LB_E5M2 = 5,
  LB_E4M3FNUZ = 6,
  LB_E5M2FNUZ = 7,
  LB_E2M3 = 8, /* FP6 takes the low 6 bits of a byte. */
  LB_E3M2 = 9,
  LB_E2M1 = 10, /* Two to a byte, the even column in the low nibble. */
  LB_E8M0 = 11,
  LB_INT8 = 12 /* Only for the codes of an lb_quantizer. */
} lb_format;

/* Rows of adjacent elements in device memory, `pitch` bytes apart. A pitch of 0 means no gaps. */
typedef struct lb_input {
  const void* data;
  int64_t pitch;
} lb_input;

typedef struct lb_output {
  void* data;
  int64_t pitch;
} lb_output;

typedef enum lb_nonfinite LB_INT_SIZED { LB_NONFINITE_POISON = 0, LB_NONFINITE_SKIP = 1 } lb_nonfinite;

/* Where an element goes that lies halfway between two codes. Scales are rounded as ever. */
typedef enum lb_ties LB_INT_SIZED { LB_TIES_EVEN = 0, LB_TIES_AWAY = 1 } lb_ties;

/* Our kernels give one set of bits for exact, and stay within a documented range for fast. */
typedef enum lb_math LB_INT_SIZED { LB_MATH_EXACT = 0, LB_MATH_FAST = 1 } lb_math;

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_KERNELS_COMMON_H */
