/* Our emulated kernels as a black box. BUILT_IN="rule=floor to=e5m2" replaces what the call says, and BUG
 * names something else to do differently. */
#include <dlfcn.h>
#include <lastbit/plugin.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMaxParams = 32 };

static const lb_subject* emu;

static int has_bug(const char* name) {
  const char* bug = getenv("BUG");
  return bug != NULL && strcmp(bug, name) == 0;
}

static lb_call with_built_in(const lb_call* call, lb_param* params) {
  static char texts[kMaxParams][32];
  memcpy(params, call->params, call->param_count * sizeof *params);
  const char* rest = getenv("BUILT_IN");
  char name[32];
  char text[32];
  for (int used = 0; rest != NULL && sscanf(rest, " %31[^=]=%31s%n", name, text, &used) == 2; rest += used) {
    const size_t i = lb_find_param(call, name) - call->params;
    params[i].text = memcpy(texts[i], text, sizeof text);
    params[i].integer = strtoll(text, NULL, 10);
    params[i].real = strtof(text, NULL);
  }
  lb_call changed = *call;
  changed.params = params;
  return changed;
}

static size_t scratch_bytes(const lb_subject* self, const lb_call* call) {
  (void)self;
  lb_param params[kMaxParams];
  const lb_call changed = with_built_in(call, params);
  return emu->scratch_bytes(emu, &changed);
}

static void swap_nibbles(const lb_tensor* tensor) {
  for (int64_t row = 0; row < tensor->rows; ++row) {
    uint8_t* bytes = (uint8_t*)tensor->data + row * tensor->pitch;
    for (int64_t i = 0; i < (tensor->cols + 1) / 2; ++i) bytes[i] = (uint8_t)(bytes[i] << 4 | bytes[i] >> 4);
  }
}

static lb_result run(const lb_subject* self, const lb_call* call) {
  (void)self;
  lb_param params[kMaxParams];
  const lb_call changed = with_built_in(call, params);
  const lb_tensor* out = &call->tensors[1];
  if (has_bug("needs-128-columns") && out->cols % 128 != 0) {
    call->explain(call, "cols must be a multiple of 128");
    return LB_RESULT_ERROR;
  }
  const lb_result result = emu->run(emu, &changed);
  if (result != LB_RESULT_OK || out->rows * out->cols == 0) return result;

  uint8_t* first = out->data;
  if (has_bug("high-nibble-first")) swap_nibbles(out);
  if (has_bug("first-element")) *first ^= 1;
  if (has_bug("rare") && out->rows > 8 && out->cols % 32 == 1) *first ^= 1;
  if (has_bug("stray-write") && out->cols % 32 == 1) first[-1] = 0;
  if (has_bug("scales-too-large")) {
    const lb_tensor* scales = &call->tensors[2];
    for (int64_t i = 0; i < scales->rows * scales->cols; ++i) ((uint8_t*)scales->data)[i] += 5;
  }
  return result;
}

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subject = {
      .abi_version = LB_ABI_VERSION,
      .name = "built-in",
      .ops = "cast mx_quantize nvfp4_quantize norm_quantize glu_quantize dynamic_quantize softmax",
      .run = run,
      .scratch_bytes = scratch_bytes};
  const lb_subject* (*subjects)(size_t) = NULL;
  void* symbol = dlsym(dlopen("$ORIGIN/../lib/lastbit/emu.so", RTLD_NOW | RTLD_LOCAL), "lb_subjects");
  memcpy((void*)&subjects, (const void*)&symbol, sizeof symbol);
  emu = subjects(0);
  return index == 0 ? &subject : NULL;
}
