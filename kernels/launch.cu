#include "kernels/launch.h"

namespace lb {
namespace {

const Variant* variants = nullptr;
thread_local LaunchObserver launch_observer = nullptr;

}  // namespace

Variant::Variant(const char* mangled) : mangled_name(mangled), next(variants) { variants = this; }

const Variant* Variant::first() { return variants; }

void observe_launches(LaunchObserver observer) { launch_observer = observer; }

lb_status detail::finish_launch(const Variant& variant, int64_t blocks) {
  if (launch_observer != nullptr) launch_observer(variant, blocks);
  const auto error = LB_GPU(GetLastError)();
  if (error == LB_GPU(Success)) return LB_OK;
  set_last_error("launch refused: %s", LB_GPU(GetErrorString)(error));
  return LB_LAUNCH_FAILED;
}

}  // namespace lb
