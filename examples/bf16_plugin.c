/* A whole plugin: f32 to bf16 on the host.
 *   cc -shared -fPIC -Iinclude examples/bf16_plugin.c -o bf16.so
 *   lastbit check cast to=bf16 --plugin bf16.so */
#include <lastbit/plugin.h>

static uint16_t to_bf16(uint32_t bits) {
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0;
  return (uint16_t)((bits + 0x7FFFU + (bits >> 16 & 1)) >> 16);
}

static lb_result run(const lb_subject* self, const lb_call* call) {
  (void)self;
  if (!lb_param_is(call, "dtype", "f32") || !lb_param_is(call, "to", "bf16") ||
      !lb_param_is(call, "overflow", "special")) {
    call->explain(call, "it only casts f32 to bf16, overflowing to Inf");
    return LB_RESULT_UNSUPPORTED;
  }
  const lb_tensor* x = lb_find_tensor(call, "x");
  const lb_tensor* y = lb_find_tensor(call, "y");
  for (int64_t row = 0; row < x->rows; ++row) {
    const uint32_t* from = (const uint32_t*)((const char*)x->data + row * x->pitch);
    uint16_t* to = (uint16_t*)((char*)y->data + row * y->pitch);
    for (int64_t col = 0; col < x->cols; ++col) to[col] = to_bf16(from[col]);
  }
  return LB_RESULT_OK;
}

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subject = {
      .abi_version = LB_ABI_VERSION, .name = "my-bf16", .ops = "cast", .run = run};
  return index == 0 ? &subject : NULL;
}
