/* Compiled as C99, which shows that the public headers are C. */
#include "lastbit/kernels.h"
#include "lastbit/plugin.h"

lb_status cast_to_e4m3_from_c(const float* x, unsigned char* y, int64_t count) {
  const lb_cast_args args = {.size = sizeof args,
                             .rows = 1,
                             .cols = count,
                             .dtype = LB_F32,
                             .to = LB_E4M3,
                             .x = {x, 0},
                             .y = {y, 0}};
  return lb_cast(&args, NULL);
}
