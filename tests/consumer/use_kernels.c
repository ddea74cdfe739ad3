/* Transposes host memory, which only the emulator can. */
#include <lastbit/kernels.h>
#include <stdio.h>

int main(void) {
  const char x[] = "abcdef";
  char y[7] = "";
  lb_transpose_args args = {
      .size = sizeof args, .batch = 1, .rows = 2, .cols = 3, .element_bytes = 1, .x = {x, 0}, .y = {y, 0}};
  const lb_status status = lb_transpose(&args, NULL);
  puts(status == LB_OK ? y : lb_last_error());
  return status != LB_OK;
}
