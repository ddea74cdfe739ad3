/* mx_quantize on batches, from our emulated kernel on one matrix. "each-matrix" is right, and "all-rows"
 * takes the batch for one tall matrix, so that its scales are padded and swizzled once. */
#include <dlfcn.h>
#include <lastbit/plugin.h>

enum { kMaxParams = 32, kTensors = 3 };

static const lb_subject* emu;

/* An unbatched call on `rows` rows from those of this matrix on. */
static lb_result quantize(const lb_call* call, int64_t matrix, int64_t rows) {
  lb_param params[kMaxParams];
  lb_tensor tensors[kTensors];
  lb_call one = *call;
  one.params = memcpy(params, call->params, call->param_count * sizeof *params);
  one.tensors = memcpy(tensors, call->tensors, sizeof tensors);
  params[lb_find_param(call, "batched") - call->params].text = "0";
  params[lb_find_param(call, "rows") - call->params].integer = rows;
  for (int i = 0; i < kTensors; ++i) {
    const int is_scales = strcmp(tensors[i].name, "scales_rows") == 0;
    tensors[i].data = (char*)tensors[i].data + matrix * (is_scales ? 1 : tensors[i].rows) * tensors[i].pitch;
    if (is_scales) tensors[i].pitch = 0;
  }
  return emu->run(emu, &one);
}

static lb_result each_matrix(const lb_subject* self, const lb_call* call) {
  (void)self;
  const lb_tensor* x = lb_find_tensor(call, "x");
  lb_result result = LB_RESULT_OK;
  for (int64_t matrix = 0; matrix < x->batch && result == LB_RESULT_OK; ++matrix)
    result = quantize(call, matrix, x->rows);
  return result;
}

static lb_result all_rows(const lb_subject* self, const lb_call* call) {
  (void)self;
  const lb_tensor* x = lb_find_tensor(call, "x");
  const lb_tensor* scales = lb_find_tensor(call, "scales_rows");
  if (scales->rows * scales->cols > 0) memset(scales->data, 0, scales->rows * scales->cols);
  return quantize(call, 0, x->batch * x->rows);
}

/* Takes every parameter, and fails on one that the first release did not have. */
static lb_result before_batches(const lb_subject* self, const lb_call* call) {
  (void)self;
  if (lb_find_param(call, "batch") != NULL || lb_find_param(call, "batched") != NULL) return LB_RESULT_ERROR;
  if (lb_param_is(call, "ties", "away")) return LB_RESULT_ERROR;
  return emu->run(emu, call);
}

static size_t scratch_bytes(const lb_subject* self, const lb_call* call) {
  (void)self;
  return emu->scratch_bytes(emu, call);
}

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {
      {.abi_version = LB_ABI_VERSION, .name = "each-matrix", .ops = "mx_quantize", .run = each_matrix},
      {.abi_version = LB_ABI_VERSION, .name = "all-rows", .ops = "mx_quantize", .run = all_rows},
      {.abi_version = LB_ABI_VERSION,
       .name = "before-batches",
       .ops = "mx_quantize",
       .run = before_batches,
       .scratch_bytes = scratch_bytes,
       .flags = LB_SUBJECT_ALL_PARAMETERS}};
  const lb_subject* (*ours)(size_t) = NULL;
  void* symbol = dlsym(dlopen("$ORIGIN/../lib/lastbit/emu.so", RTLD_NOW | RTLD_LOCAL), "lb_subjects");
  memcpy((void*)&ours, (const void*)&symbol, sizeof symbol);
  emu = ours(0);
  return index < sizeof subjects / sizeof *subjects ? &subjects[index] : NULL;
}
