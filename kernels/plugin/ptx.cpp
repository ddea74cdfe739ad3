// The `ptx` backend: our kernels as nvcc built them, on the PTX executor.
#include "lastbit/ptx.h"

#include "kernels/plugin/adapter.h"

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject kernels = lb::plugin::make_subject("ptx");
  static const lb_subject subject = [] {
    lb_subject on_device = kernels;
    on_device.run = [](const lb_subject* self, const lb_call* call) {
      return lb::ptx::run_cuda_call(kernels.run, self, call);
    };
    return on_device;
  }();
  return index == 0 ? &subject : nullptr;
}
