#include "kernels/plugin/adapter.h"

#include <algorithm>
#include <vector>

namespace lb::plugin {

int CallView::position(const char* name, std::initializer_list<const char*> names) const {
  int index = 0;
  for (const char* text : names) {
    if (is(name, text)) return index;
    ++index;
  }
  return -1;
}

lb_format CallView::format(const char* name) const {
  return choice<lb_format>(name, {"", "f32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m3",
                                  "e3m2", "e2m1", "e8m0"});
}

lb_output CallView::output(const char* name) const {
  const lb_tensor* tensor = lb_find_tensor(&call_, name);
  return tensor == nullptr ? lb_output{} : lb_output{tensor->data, tensor->pitch};
}

lb_input CallView::input(const char* name) const {
  const lb_output tensor = output(name);
  return {tensor.data, tensor.pitch};
}

lb_status run_adapter(const Adapter& adapter, const lb_call& call) {
  if (lb_param_is(&call, "batched", "1") == 0) return adapter.run(CallView(call));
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
