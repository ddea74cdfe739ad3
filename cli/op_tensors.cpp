#include "cli/op_tensors.h"

#include <algorithm>

#include "harness/text.h"

namespace lastbit::cli {
namespace {

// Calls visit(param, changed) for each way to change one parameter that is no extent.
template <class Visit>
void for_each_change(const Params& params, const Visit& visit) {
  const Op& op = params.op();
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    const Param& param = op.params[i];
    if (param.kind == Param::Kind::extent) continue;
    std::vector<Value> values = param.edges;
    for (Value value = 0; value < std::ssize(param.choices); ++value) values.push_back(value);
    for (const Value value : values) {
      Params changed = params;
      changed.set(i, value);
      visit(param, changed);
    }
  }
}

std::string describe_format(const TensorSpec& spec, const Params& params) {
  std::string format(spec.format->name);
  for_each_change(params, [&](const Param& param, const Params& changed) {
    for (const TensorSpec& other : params.op().tensors(changed)) {
      if (other.name == spec.name && other.format != spec.format) format = text("as `{}` says", param.name);
    }
  });
  return format;
}

}  // namespace

std::vector<PossibleTensor> possible_tensors(const Op& op) {
  std::vector<PossibleTensor> all;
  const auto add = [&](const Params& params, const std::string& setting) {
    for (const TensorSpec& spec : op.tensors(params)) {
      if (std::ranges::none_of(all,
                               [&](const PossibleTensor& known) { return known.spec.name == spec.name; }))
        all.push_back({spec, describe_format(spec, params), setting});
    }
  };
  add(Params(op), "");
  for_each_change(Params(op), [&](const Param& param, const Params& changed) {
    add(changed, param.name + "=" + changed.spell(param.name));
  });
  return all;
}

}  // namespace lastbit::cli
