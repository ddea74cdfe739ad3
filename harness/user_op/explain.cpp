#include "harness/user_op/explain.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"

namespace lastbit {
namespace {

// The input's index in each leading dimension that the output has too. It stops at the first that it lacks.
std::vector<int64_t> shared_index(const std::vector<Formula>& input, const std::vector<Formula>& output,
                                  const std::vector<int64_t>& in_output) {
  if (input == output) return in_output;
  std::vector<int64_t> index;
  for (const Formula& dim : input) {
    if (std::ranges::count(output, dim) != 1) break;
    index.push_back(in_output[std::ranges::find(output, dim) - output.begin()]);
  }
  return index;
}

std::string describe_row(const std::string& name, const Tensor& tensor, int64_t line) {
  std::vector<double> values(tensor.shape().cols);
  tensor.get_values({line, 0}, values);
  const auto not_finite = std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::string row = name + tensor.shape().describe_index(line, 0);
  row.replace(row.size() - 2, 1, ":");
  if (values.empty()) return row + " has no finite value";
  const auto [least, most] = std::ranges::minmax(values);
  const std::string others = not_finite > 0 ? text(", but for {} NaN or Inf", not_finite) : "";
  if (least == most) return text("{} is all {}{}", row, describe_value(least), others);
  double mean = 0;
  double squares = 0;
  const auto count = static_cast<double>(values.size());
  for (const double value : values) mean += value / count;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return text("{} is from {} to {}, with mean {:.4g} and deviation {:.4g}{}", row, describe_value(least),
              describe_value(most), mean, std::sqrt(squares / count), others);
}

void add_unused(const Call& call, std::vector<Fact>& facts) {
  if (!call.params.op().spoil_unused) return;
  Tensors given = call.inputs;
  call.params.op().spoil_unused(call.params, given);
  for (const auto& entry : given) {
    const auto& [name, spoilt] = entry;
    int64_t count = 0;
    std::string first;
    spoilt.for_each([&](int64_t line, int64_t col) {
      if (entry.second.at(line, col) != call[entry.first].at(line, col) && ++count == 1)
        first = describe_element(given, {entry.first, line, col});
    });
    if (count > 0)
      facts.push_back(
          {"unused", text("the kernel got {} of {} like {}", counted(count, "element"), name, first)});
  }
}

}  // namespace

std::vector<Fact> explain_by_position(const std::vector<TensorDims>& tensors, const Call& call,
                                      const Element& element) {
  constexpr std::size_t kMostRows = 3;
  const auto dims_of = [&](const std::string& name) -> const std::vector<Formula>& {
    return std::ranges::find(tensors, name, &TensorDims::name)->dims;
  };
  const TensorSpecs specs = call.params.op().tensors(call.params);
  const std::vector<int64_t> place =
      std::ranges::find(specs, element.tensor, &TensorSpec::name)->shape.index_of(element.line, element.col);
  std::vector<std::string> elements;
  std::vector<std::string> rows;
  for (const TensorSpec& spec : specs) {
    if (!spec.is_read() || spec.shape.elements() == 0) continue;
    std::vector<int64_t> index = shared_index(dims_of(spec.name), dims_of(element.tensor), place);
    const bool has_element = std::ssize(index) == spec.shape.rank || spec.is_scalar;
    const bool has_row = std::ssize(index) >= spec.shape.rank - 1 && spec.shape.cols > 1;
    index.resize(spec.shape.rank);
    const int64_t line = spec.shape.line_of(index);
    if (has_element) elements.push_back(describe_element(call.inputs, {spec.name, line, index.back()}));
    // A vector that is read at one place, as a weight is, tells nothing more.
    if (has_row && (spec.shape.rank > 1 || !has_element) && rows.size() < kMostRows)
      rows.push_back(describe_row(spec.name, call[spec.name], line));
  }
  std::vector<Fact> facts{{"input", join(elements)}, {"row", join(rows, "\n")}};
  add_unused(call, facts);
  return facts;
}

}  // namespace lastbit
