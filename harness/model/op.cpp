#include "harness/model/op.h"

#include "harness/base/text.h"

namespace lastbit {

std::optional<std::size_t> Op::find(std::string_view param_name) const {
  for (std::size_t i = 0; i < params.size(); ++i) {
    // Ops look their parameters up all the time, and the first letter spares most calls of memcmp.
    if (param_name.starts_with(params[i].name[0]) && params[i].name == param_name) return i;
  }
  return std::nullopt;
}

std::size_t Op::index_of(std::string_view param_name) const {
  if (const auto index = find(param_name)) return *index;
  fail("{} has no parameter '{}'. Its parameters: {}{}", name, param_name, join(names_of(params)),
       presets.empty() ? "" : ", preset");
}

std::vector<std::size_t> Op::extents() const {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (params[i].kind == Param::Kind::extent) positions.push_back(i);
  }
  return positions;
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
