#include "kernels/plugin/adapter.h"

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

}  // namespace lb::plugin
