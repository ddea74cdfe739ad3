#include "harness/files/optional_tensors.h"

#include <algorithm>

namespace lastbit {

std::vector<Change> single_changes(const Params& params) {
  std::vector<Change> changes;
  const Op& op = params.op();
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    const Param& param = op.params[i];
    if (param.kind == Param::Kind::extent) continue;
    std::set<Value> values(param.edges.begin(), param.edges.end());
    for (Value value = 0; value < std::ssize(param.choices); ++value) values.insert(value);
    values.erase(params.at(i));
    for (const Value value : values) changes.emplace_back(Change{i, params}).params.set(i, value);
  }
  return changes;
}

std::vector<PossibleTensor> possible_tensors(const Params& params) {
  std::vector<PossibleTensor> all;
  std::set<std::string> names;
  const auto add = [&](const Params& call, const std::string& setting) {
    for (const TensorSpec& spec : call.op().tensors(call)) {
      if (names.insert(spec.name).second) all.push_back({spec, setting});
    }
  };
  add(params, "");
  for (const Change& change : single_changes(params)) add(change.params, change.setting());
  return all;
}

Params first_values(const Space& space) {
  Params params(*space.op);
  for (std::size_t i = 0; i < space.constraints.size(); ++i)
    params.set(i, space.constraints[i].empty() ? space.default_at(params, i) : space.constraints[i][0]);
  return params;
}

std::vector<std::string> switch_on(Space& space, const std::set<std::string>& tensors) {
  const auto count_in = [&](const Params& params) {
    return std::ranges::count_if(space.op->tensors(params),
                                 [&](const TensorSpec& spec) { return tensors.contains(spec.name); });
  };
  std::vector<std::string> settings;
  for (Params params = first_values(space); count_in(params) < std::ssize(tensors);
       params = first_values(space)) {
    std::vector<Change> changes = single_changes(params);
    std::erase_if(changes, [&](const Change& change) { return !space.constraints[change.index].empty(); });
    const auto best =
        std::ranges::max_element(changes, {}, [&](const Change& change) { return count_in(change.params); });
    if (best == changes.end() || count_in(best->params) <= count_in(params)) break;
    space.constraints[best->index] = ValueSet(best->params.at(best->index));
    settings.push_back(best->setting());
  }
  return settings;
}

void take_input_format(const Space& space, const std::string& name, std::string_view format, Params& params) {
  const auto index = space.op->find(name + "_type");
  if (!index || !space.constraints[*index].empty()) return;
  if (const auto value = space.op->params[*index].try_parse(format)) params.set(*index, *value);
}

std::string advice_on_switch(const Params& params, const std::string& name,
                             bool (TensorSpec::*role)() const) {
  for (const auto& [spec, setting] : possible_tensors(params)) {
    if (spec.name == name && (spec.*role)() && !setting.empty()) return ". It has one with " + setting;
  }
  return "";
}

}  // namespace lastbit
