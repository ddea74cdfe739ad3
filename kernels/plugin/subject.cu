// Our kernels as an lb_subject: their ops, and the names of their variants.
#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "kernels/common/launch.h"
#include "kernels/plugin/adapter.h"

namespace lb::plugin {

namespace {

const Adapter* find_adapter(const char* op) {
  for (const Adapter* adapter : all_adapters()) {
    if (std::strcmp(adapter->op, op) == 0) return adapter;
  }
  return nullptr;
}

struct NamedVariant {
  const Variant* variant;
  std::string op;
  std::string name;
};

void erase_all(std::string& text, const std::string& part) {
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part)) text.erase(at, part.size());
}

// "lb::KernelTag<&(void lb::ops::OP::KERNEL<lb::A, lb::B>(arguments))>" gives OP and "KERNEL<A, B>".
NamedVariant name_variant(const Variant& variant) {
  char* demangled = abi::__cxa_demangle(variant.mangled_name, nullptr, nullptr, nullptr);
  std::string text = demangled != nullptr ? demangled : variant.mangled_name;
  std::free(demangled);
  const std::string prefix = "lb::ops::";
  text.erase(0, text.find(prefix) + prefix.size());
  const std::string op = text.substr(0, text.find("::"));
  for (const std::string& noise : {prefix, op + "::", std::string("lb::"), std::string("__device_stub__")}) {
    erase_all(text, noise);
  }
  std::size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || (text[end] != '(' && text[end] != '>')); ++end) {
    depth += text[end] == '<' ? 1 : text[end] == '>' ? -1 : 0;
  }
  return {&variant, op, text.substr(0, end)};
}

const std::vector<NamedVariant>& named_variants() {
  static const auto list = [] {
    std::vector<NamedVariant> named;
    for (const Variant* variant = Variant::first(); variant != nullptr; variant = variant->next) {
      named.push_back(name_variant(*variant));
    }
    return named;
  }();
  return list;
}

const char* variant_name(const lb_subject* /*self*/, const char* op, std::size_t index) {
  for (const NamedVariant& named : named_variants()) {
    if (named.op == op && index-- == 0) return named.name.c_str();
  }
  return nullptr;
}

thread_local const lb_call* running_call = nullptr;

void report_launch(const Variant& variant, int64_t blocks) {
  for (const NamedVariant& named : named_variants()) {
    if (named.variant == &variant) running_call->launched(running_call, named.name.c_str(), blocks);
  }
}

lb_result run(const lb_subject* /*self*/, const lb_call* call) {
  const Adapter* adapter = find_adapter(call->op);
  if (adapter == nullptr) return LB_RESULT_UNSUPPORTED;
  for (std::size_t i = 0; i < call->tensor_count; ++i) {
    const char* input = call->views[i].in_place_of;
    if (input == nullptr) continue;
    const std::string pair = std::string(call->tensors[i].name) + "=" + input;
    if (pair == adapter->in_place) continue;
    call->explain(call, ("this kernel does not work in place as " + pair).c_str());
    return LB_RESULT_UNSUPPORTED;
  }
  running_call = call;
  observe_launches(call->launched != nullptr ? report_launch : nullptr);
  const lb_status status = run_adapter(*adapter, *call);
  observe_launches(nullptr);
  if (status == LB_OK) return LB_RESULT_OK;
  call->explain(call, lb_last_error());
  return LB_RESULT_ERROR;
}

std::size_t scratch_bytes(const lb_subject* /*self*/, const lb_call* call) {
  const Adapter* adapter = find_adapter(call->op);
  return adapter != nullptr && adapter->scratch_bytes != nullptr ? adapter->scratch_bytes(CallView(*call))
                                                                 : 0;
}

}  // namespace

lb_subject make_subject(const char* name) {
  static const std::string ops = [] {
    std::string names;
    for (const Adapter* adapter : all_adapters()) names += std::string(adapter->op) + " ";
    return names;
  }();
  return {
      .abi_version = LB_ABI_VERSION,
      .name = name,
      .ops = ops.c_str(),
      .run = run,
      .scratch_bytes = scratch_bytes,
      .variant = variant_name,
      .flags = LB_SUBJECT_ALL_PARAMETERS | LB_SUBJECT_ADDED_PARAMETERS,
  };
}

}  // namespace lb::plugin
