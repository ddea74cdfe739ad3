/* Subjects that know only the header of release 0.1.0, which lies beside this file. Each transposes by
 * itself, and hands the other ops to the emulated kernels that RELEASED_EMU names. */
#include "plugin.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { kDefaults, kAllParameters, kFaulty, kSubjects };

/* A later header has fields where `after` is, and the harness must not read them. */
static struct {
  lb_subject subject;
  unsigned char after[128];
} subjects[kSubjects];

static const lb_subject* emu;

static int is_op(const lb_call* call, const char* op) { return strcmp(call->op, op) == 0; }

static char* row_of(const lb_tensor* tensor, int64_t batch, int64_t row) {
  return (char*)tensor->data + (batch * tensor->rows + row) * tensor->pitch;
}

static lb_result transpose(const lb_call* call) {
  const lb_tensor* x = lb_find_tensor(call, "x");
  const lb_tensor* y = lb_find_tensor(call, "y");
  const int64_t width = strstr(x->format, "32") ? 4 : strstr(x->format, "16") ? 2 : 1;
  for (int64_t batch = 0; batch < x->batch; ++batch) {
    for (int64_t row = 0; row < x->rows; ++row) {
      for (int64_t col = 0; col < x->cols; ++col) {
        memcpy(row_of(y, batch, col) + row * width, row_of(x, batch, row) + col * width, width);
      }
    }
  }
  return LB_RESULT_OK;
}

/* The emulated kernels may take more than a plugin of that release could. */
static int is_as_released(const lb_call* call) {
  const int has_batch =
      strstr(call->op, "softmax") || strstr(call->op, "pack_scales") || is_op(call, "transpose");
  for (size_t i = 0; i < call->tensor_count; ++i) {
    const lb_tensor* tensor = &call->tensors[i];
    if (tensor->batch != 1 && !has_batch) return 0;
    if (tensor->batch * tensor->rows > 1 && 2 * tensor->pitch < tensor->cols) return 0;
  }
  return 1;
}

/* Flips a high bit of an output's fourth byte, which takes it out of any range of legal values. A narrow
 * output is spoilt only if it is tall, so that shrinking keeps a gap of zeros. */
static void spoil(const lb_call* call) {
  static const char* const outputs[] = {"dx", "packed", "q_rows", "y", "q"};
  const lb_tensor* output = NULL;
  for (size_t i = 0; output == NULL; ++i) output = lb_find_tensor(call, outputs[i]);
  const int64_t least_cols = output->rows > 1000 && strcmp(output->format, "f32") == 0 ? 1 : 8;
  if (output->batch * output->rows > 0 && output->cols >= least_cols) ((char*)output->data)[3] ^= 0x40;
}

static lb_result run(const lb_subject* self, const lb_call* call) {
  if (!is_as_released(call)) {
    call->explain(call, "a batch or a pitch that the release never gave");
    return LB_RESULT_ERROR;
  }
  const lb_result result = is_op(call, "transpose") ? transpose(call) : emu->run(emu, call);
  if (result == LB_RESULT_OK && self == &subjects[kFaulty].subject) spoil(call);
  return result;
}

static size_t scratch_bytes(const lb_subject* self, const lb_call* call) {
  (void)self;
  return emu->scratch_bytes(emu, call);
}

const lb_subject* lb_subjects(size_t index) {
  static const char* const names[kSubjects] = {"defaults", "all-parameters", "faulty"};
  if (index >= kSubjects) return NULL;
  const lb_subject* (*emulated)(size_t) = NULL;
  void* symbol = dlsym(dlopen(getenv("RELEASED_EMU"), RTLD_NOW | RTLD_LOCAL), "lb_subjects");
  memcpy((void*)&emulated, (const void*)&symbol, sizeof symbol);
  emu = emulated(0);
  const lb_subject subject = {.abi_version = LB_ABI_VERSION,
                              .name = names[index],
                              .ops =
                                  "cast dynamic_quantize mx_dequantize mx_quantize nvfp4_quantize "
                                  "pack_scales pack_scales_grouped softmax softmax_backward transpose",
                              .run = run,
                              .scratch_bytes = scratch_bytes,
                              .flags = index == kAllParameters ? LB_SUBJECT_ALL_PARAMETERS : 0};
  subjects[index].subject = subject;
  memset(subjects[index].after, 0xFF, sizeof subjects[index].after);
  return &subjects[index].subject;
}
