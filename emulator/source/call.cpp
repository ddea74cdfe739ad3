#include "call.h"

#include <span>

#include "block.h"
#include "bounds.h"
#include "lastbit/element_bits.h"
#include "remarks.h"

namespace lb::emu {
namespace {

class WatchedTensors {
 public:
  explicit WatchedTensors(const lb_call& call)
      : tensors_(call.tensors, call.tensor_count), scratch_(call.scratch) {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const lb_view& view = call.views[i];
      if (view.data != nullptr && view.in_place_of == nullptr)
        watch_buffer(tensors_[i].name, view.data, bytes_spanned(tensors_[i], view));
    }
    if (scratch_ != nullptr) watch_buffer("the scratch space", scratch_, call.scratch_bytes);
  }
  ~WatchedTensors() {
    for (const lb_tensor& tensor : tensors_) forget_buffer(tensor.data);
    forget_buffer(scratch_);
  }
  WatchedTensors(const WatchedTensors&) = delete;
  WatchedTensors& operator=(const WatchedTensors&) = delete;

 private:
  std::span<const lb_tensor> tensors_;
  const void* scratch_;
};

const lb_call* running_call = nullptr;

}  // namespace

void report_progress() {
  if (running_call != nullptr) running_call->launched(running_call, nullptr, 0);
}

lb_result run_call(int warp_size, decltype(lb_subject::run) run, const lb_subject* self,
                   const lb_call* call) {
  reset(warp_size, call->schedule);
  forbid_default_stream(true);
  static char stream;
  lb_call on_stream = *call;
  on_stream.stream = &stream;
  const WatchedTensors watched(*call);
  running_call = call;
  const lb_result result = run(self, &on_stream);
  running_call = nullptr;
  call->launched(call, nullptr, most_blocks());
  if (fault() == nullptr) {
    if (result == LB_RESULT_OK && !suspects().empty()) call->explain(call, suspects().c_str());
    return result;
  }
  call->explain(call, fault());
  return LB_RESULT_ERROR;
}

}  // namespace lb::emu
