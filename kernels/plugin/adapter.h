// From the harness's named parameters and tensors to a typed launcher.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>

#include "lastbit/kernels/common.h"
#include "lastbit/plugin.h"

namespace lb::plugin {

// The harness validates names and values before a call, so lookups here do not fail.
class CallView {
 public:
  explicit CallView(const lb_call& call) : call_(call) {}

  int64_t integer(const char* name) const { return param(name)->integer; }
  float real(const char* name) const { return param(name)->real; }
  bool on(const char* name) const { return integer(name) != 0; }
  bool is(const char* name, const char* text) const { return position(name, {text}) == 0; }
  lb_format format(const char* name) const;

  // The enumerator whose value is the position of the parameter's text in `names`.
  template <class Enum>
  Enum choice(const char* name, std::initializer_list<const char*> names) const {
    return static_cast<Enum>(position(name, names));
  }

  // Null data for a tensor that is absent.
  lb_input input(const char* name) const;
  lb_output output(const char* name) const;

  const lb_call& raw() const { return call_; }

 private:
  const lb_param* param(const char* name) const;
  int position(const char* name, std::initializer_list<const char*> names) const;

  const lb_call& call_;
};

struct Adapter {
  const char* op;
  lb_status (*run)(const CallView& call);
  std::size_t (*scratch_bytes)(const CallView& call) = nullptr;
  const char* in_place = "";  // "y=x", if the launcher lets that output have that input's memory.
};

// With batched=1 it runs the adapter once for each matrix.
lb_status run_adapter(const Adapter& adapter, const lb_call& call);

// One for each op that has a kernel: plugin/ops/<op>.cpp defines `<op>_adapter`.
std::span<const Adapter* const> all_adapters();

// A subject that runs every adapter, in host memory until the caller says otherwise.
lb_subject make_subject(const char* name);

}  // namespace lb::plugin
