#include "kernels/plugin/adapter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <vector>

namespace lb::plugin {
namespace {

// The first letter settles most comparisons.
bool same(const char* one, const char* other) { return *one == *other && std::strcmp(one, other) == 0; }

// Each name is a literal in one adapter, and so is nearly always where it was found the last time.
template <class Named>
const Named* find_named(std::span<const Named> all, const char* name) {
  static std::array<std::atomic<uint8_t>, 1024> hints;
  std::atomic<uint8_t>& hint = hints[reinterpret_cast<std::uintptr_t>(name) % hints.size()];
  if (const std::size_t last = hint.load(std::memory_order_relaxed);
      last < all.size() && same(all[last].name, name))
    return &all[last];
  const auto found = std::ranges::find_if(all, [&](const Named& one) { return same(one.name, name); });
  if (found == all.end()) return nullptr;
  hint.store(static_cast<uint8_t>(found - all.begin()), std::memory_order_relaxed);
  return &*found;
}

}  // namespace

const lb_param* CallView::param(const char* name) const {
  return find_named(std::span(call_.params, call_.param_count), name);
}

int CallView::position(const char* name, std::initializer_list<const char*> names) const {
  const lb_param* given = param(name);
  if (given == nullptr) return -1;
  const auto* found = std::ranges::find_if(names, [&](const char* text) { return same(given->text, text); });
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

lb_format CallView::format(const char* name) const {
  return choice<lb_format>(name, {"", "f32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m3",
                                  "e3m2", "e2m1", "e8m0"});
}

lb_output CallView::output(const char* name) const {
  const lb_tensor* tensor = find_named(std::span(call_.tensors, call_.tensor_count), name);
  return tensor == nullptr ? lb_output{} : lb_output{tensor->data, tensor->pitch};
}

lb_input CallView::input(const char* name) const {
  const lb_output tensor = output(name);
  return {tensor.data, tensor.pitch};
}

lb_status run_adapter(const Adapter& adapter, const lb_call& call) {
  if (!CallView(call).is("batched", "1")) return adapter.run(CallView(call));
  const int64_t batch = CallView(call).integer("batch");
  // The lines that one matrix has of a tensor. An input that several share is one line, and so gives 0.
  const auto lines_each = [&](const lb_tensor& tensor) {
    return batch == 0 || tensor.cols == 0 ? 0 : tensor.batch * tensor.rows / batch;
  };
  std::vector<lb_tensor> tensors(call.tensors, call.tensors + call.tensor_count);
  if (std::ranges::none_of(tensors, lines_each)) return LB_OK;
  lb_call one = call;
  one.tensors = tensors.data();
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const lb_tensor& whole = call.tensors[i];
      tensors[i].data = static_cast<char*>(whole.data) + matrix * lines_each(whole) * whole.pitch;
    }
    if (const lb_status status = adapter.run(CallView(one)); status != LB_OK) return status;
  }
  return LB_OK;
}

}  // namespace lb::plugin
