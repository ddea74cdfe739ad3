#include "harness/model/op.h"

#include <algorithm>

#include "harness/base/text.h"

namespace lastbit {

TensorSpec along(std::vector<std::string> dims, TensorSpec spec) {
  spec.dims = std::move(dims);
  return spec;
}

const Op& Op::taking(const std::vector<std::string>& param_names) const {
  return extended && std::ranges::count(param_names, extended_by) > 0 ? *extended : *this;
}

std::optional<std::size_t> Op::find(std::string_view param_name) const {
  for (std::size_t i = 0; i < params.size(); ++i) {
    // Ops look their parameters up all the time, and the first letter spares most calls of memcmp.
    if (param_name.starts_with(params[i].name[0]) && params[i].name == param_name) return i;
  }
  return std::nullopt;
}

std::size_t Op::index_of(std::string_view param_name) const {
  if (const auto index = find(param_name)) return *index;
  if (extended && extended->find(param_name))
    fail("{} has no parameter '{}' unless {}=1 is given too", name, param_name, extended_by);
  fail("{} has no parameter '{}'. Its parameters: {}{}{}", name, param_name, join(names_of(params)),
       extended ? ", " + extended_by : "", presets.empty() ? "" : ", preset");
}

std::vector<std::size_t> Op::extents() const {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (params[i].kind == Param::Kind::extent) positions.push_back(i);
  }
  return positions;
}

std::string Op::conflict_in(const Params& values) const {
  if (std::string reason = conflict ? conflict(values) : ""; !reason.empty()) return reason;
  for (std::size_t i = 0; i < params.size(); ++i) {
    const Value multiple = params[i].multiple_in(values);
    if (values.at(i) % multiple != 0)
      return text("{} must be a multiple of {} here, and is {}", params[i].name, multiple, values.at(i));
  }
  if (!fit) return "";
  Params fitted = values;
  fit(fitted);
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (fitted.at(i) == values.at(i)) continue;
    return text("{0}={1} does not go with the other parameters. {0}={2} would", params[i].name,
                params[i].spell(values.at(i)), params[i].spell(fitted.at(i)));
  }
  return "";
}

int64_t cost_of(const Params& params) {
  const Op& op = params.op();
  return op.cost ? op.cost(params) : op.tensors(params).front().shape.elements();
}

std::vector<std::string> tiled_extents(const Params& params) {
  const TensorSpecs specs = params.op().tensors(params);
  const auto tiles = [](const TensorSpec& spec, const std::string& name) {
    const auto count = std::min<int64_t>(std::ssize(spec.dims), 2);
    return std::count(spec.dims.end() - count, spec.dims.end(), name) > 0;
  };
  std::vector<std::string> names;
  for (const std::size_t i : params.op().extents()) {
    const std::string& name = params.op().params[i].name;
    const auto in_matrix = [&](const TensorSpec& spec) { return spec.dims.size() > 1 && tiles(spec, name); };
    const bool in_main = std::ranges::count(specs.front().dims, name) > 0;
    if (in_main ? tiles(specs.front(), name) : std::ranges::any_of(specs, in_matrix)) names.push_back(name);
  }
  return names;
}

const Op& find_op(Ops ops, std::string_view name) {
  for (const Op& op : ops) {
    if (op.name == name) return op;
  }
  fail("unknown op '{}'. The ops: {}", name, join(names_of(ops)));
}

Expectations expectations(const Call& call) {
  const Op& op = call.params.op();
  const TensorSpecs specs = op.tensors(call.params);
  Expectations want;
  for (const TensorSpec& spec : specs) {
    if (spec.is_written()) want.add(spec.name, *spec.format, spec.shape, spec.nan_bits_matter);
  }
  op.expect(call, want);
  for (const TensorSpec& spec : specs) {
    if (spec.is_written()) want[spec.name].require_complete(spec.name);
  }
  return want;
}

std::string describe_element(const Tensors& tensors, const Element& element) {
  const Tensor& tensor = tensors.at(element.tensor);
  return text("{}{} = {}", element.tensor, tensor.shape().describe_index(element.line, element.col),
              describe_code(tensor.format(), tensor.at(element.line, element.col)));
}

}  // namespace lastbit
