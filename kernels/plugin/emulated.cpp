// The `emu` and `emu64` backends: our kernels on the emulator, with warps of 32 and of 64 lanes.
#include "emulator/source/call.h"
#include "kernels/plugin/adapter.h"

namespace lb::plugin {
namespace {

template <int WarpSize>
lb_result run_emulated(const lb_subject* self, const lb_call* call) {
  static const lb_subject kernels = make_subject("");
  return emu::run_call(WarpSize, kernels.run, self, call);
}

template <int WarpSize>
lb_subject emulated_subject(const char* name) {
  lb_subject subject = make_subject(name);
  subject.run = run_emulated<WarpSize>;
  return subject;
}

}  // namespace
}  // namespace lb::plugin

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {lb::plugin::emulated_subject<32>("emu"),
                                        lb::plugin::emulated_subject<64>("emu64")};
  return index < 2 ? &subjects[index] : nullptr;
}

const char* lb_caveat(size_t index) { return lb::emu::caveat(index); }
