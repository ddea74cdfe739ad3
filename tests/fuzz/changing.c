/* A copy of f32 values whose bugs are the words in the variable BUGS, so that a test can change the kernel
 * between runs with no rebuild. */
#include <lastbit/plugin.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

static int has(const char* bug) {
  const char* bugs = getenv("BUGS");
  return bugs != NULL && strstr(bugs, bug) != NULL;
}

static float other_than(float value) { return value == 3 ? 5 : 3; }

static float copied(float value, int64_t row, int64_t col, int64_t cols) {
  if (has("everywhere")) return other_than(value);
  if (has("tail") && cols % 4 == 3 && col == cols - 1) return other_than(value);
  if (has("six-cols") && cols == 6 && col == 5) return other_than(value);
  if (has("wide") && col == 39) return other_than(value);
  if (has("overflow") && row + col == 0 && value >= 0x1p100F) return NAN;
  if (has("sign") && value >= 0x1p90F && value < 0x1p100F) return NAN;
  if (has("rounding") && value >= 0x1p110F && value < 0x1p120F) return value / 4;
  return value;
}

static lb_result run(const lb_subject* self, const lb_call* call) {
  (void)self;
  static unsigned calls = 0;
  const lb_tensor* x = lb_find_tensor(call, "x");
  const lb_tensor* y = lb_find_tensor(call, "y");
  if (has("refuses")) return LB_RESULT_UNSUPPORTED;
  if (has("crashes") || (has("five-rows") && x->rows == 5)) raise(SIGSEGV);
  const int races = has("race") && ++calls % 500 == 0;
  for (int64_t row = 0; row < x->rows; ++row) {
    const float* from = (const float*)((const char*)x->data + row * x->pitch);
    float* to = (float*)((char*)y->data + row * y->pitch);
    for (int64_t col = 0; col < x->cols; ++col)
      to[col] = races ? other_than(from[col]) : copied(from[col], row, col, x->cols);
  }
  return LB_RESULT_OK;
}

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subject = {
      .abi_version = LB_ABI_VERSION, .name = "copy", .ops = "cast", .run = run};
  return index == 0 && !has("unloadable") ? &subject : NULL;
}
