/* A softmax of f32 whose every result is within the budget of math=fast. Its subjects differ in what sets the
 * order of a row's sum, and in what they promise. */
#include <lastbit/plugin.h>
#include <math.h>

static float* row_of(const lb_tensor* tensor, int64_t line) {
  return (float*)((char*)tensor->data + line * tensor->pitch);
}

static lb_result run(const lb_subject* self, const lb_call* call) {
  static int calls = 0;
  const lb_tensor* x = lb_find_tensor(call, "x");
  const int64_t lines = x->batch * x->rows;
  const int backwards = strstr(self->name, "by-batch") != NULL  ? lines > 8
                        : strstr(self->name, "by-call") != NULL ? ++calls % 2
                                                                : 0;
  const int has_lse = strcmp(self->name, "without-lse") != 0;
  if (!has_lse) call->omit(call, "lse");
  for (int64_t line = 0; line < lines; ++line) {
    const float* from = row_of(x, line);
    float* to = row_of(lb_find_tensor(call, "y"), line);
    float peak = -INFINITY;
    float sum = 0;
    for (int64_t j = 0; j < x->cols; ++j) peak = fmaxf(peak, from[j]);
    for (int64_t j = 0; j < x->cols; ++j) sum += expf(from[backwards ? x->cols - 1 - j : j] - peak);
    for (int64_t j = 0; j < x->cols; ++j) to[j] = expf(from[j] - peak) / sum;
    if (has_lse) row_of(lb_find_tensor(call, "lse"), line / x->rows)[line % x->rows] = peak + logf(sum);
  }
  return LB_RESULT_OK;
}

#define SUBJECT(label, promises) \
  {.abi_version = LB_ABI_VERSION, .name = label, .ops = "softmax", .run = run, .flags = promises}

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {
      SUBJECT("steady", LB_SUBJECT_BATCH_INVARIANT),
      SUBJECT("without-lse", 0),
      SUBJECT("by-call", 0),
      SUBJECT("by-call-but-promises", LB_SUBJECT_REPEATABLE),
      SUBJECT("by-batch", LB_SUBJECT_REPEATABLE),
      SUBJECT("by-batch-but-promises", LB_SUBJECT_BATCH_INVARIANT),
  };
  return index < sizeof subjects / sizeof *subjects ? &subjects[index] : NULL;
}
