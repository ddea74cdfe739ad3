#include "harness/campaign/bench_call.h"

#include <algorithm>

#include "harness/draw/draw_layouts.h"

namespace lastbit {

int64_t BenchCall::bytes(const std::set<std::string>& omitted) const {
  int64_t sum = 0;
  for (const TensorSpec& spec : test.specs())
    sum += omitted.contains(spec.name) ? 0 : workload->traffic(test.params, spec);
  return sum;
}

std::string BenchCall::words() const {
  const Op& op = test.op();
  std::string words = op.name;
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    const Param& param = op.params[i];
    const Value value = test.params.at(i);
    if (param.kind == Param::Kind::extent || value != test.params.default_at(i) ||
        !space->constraints[i].empty())
      words += text(" {}={}", param.name, param.spell(value));
  }
  for (const TensorSpec& spec : test.specs()) {
    const Layout layout = test.layout(spec.name);
    if (!layout.in_place_of.empty() || layout.nesting != Nesting{}) continue;
    const int64_t pitch = layout.pitch_bytes(*spec.format, spec.shape.cols);
    if (spec.shape.lines() > 1 && pitch != row_bytes(*spec.format, spec.shape.cols))
      words += text(" {}.pitch={}", spec.name, pitch / unit_bytes(*spec.format));
    if (layout.offset != 0) words += text(" {}.offset={}", spec.name, layout.offset);
  }
  return words;
}

std::vector<std::string> BenchCall::traits() const {
  constexpr int64_t kVectorBytes = 16;
  const TensorSpecs specs = test.specs();
  const Shape& shape = specs.front().shape;
  std::vector<std::string> traits;
  if (shape.cols % 2 != 0) traits.emplace_back("an odd width");
  if (shape.cols % kVectorBytes != 0) traits.emplace_back("a width that 16 does not divide");
  if (shape.cols <= 64) traits.emplace_back("rows of up to 64");
  if (shape.cols <= 512) traits.emplace_back("rows of up to 512");
  if (shape.cols > 1 << 15) traits.emplace_back("rows of over 32,768");
  if (shape.cols > 1 << 18) traits.emplace_back("rows of over 262,144");
  if (shape.rows <= 64) traits.emplace_back("up to 64 rows");
  bool has_gaps = false;
  bool is_misaligned = false;
  for (const TensorSpec& spec : specs) {
    if (dense_bytes(spec) < dense_bytes(specs.front()) / 8) continue;
    const Layout layout = test.layout(spec.name);
    const int64_t pitch = layout.pitch_of(*spec.format, spec.shape);
    has_gaps |= pitch != row_bytes(*spec.format, spec.shape.cols);
    is_misaligned |= (pitch | layout.offset_bytes(*spec.format)) % kVectorBytes != 0;
  }
  if (has_gaps) traits.emplace_back("gaps between rows");
  if (is_misaligned) traits.emplace_back("rows that are not aligned to 16 bytes");
  for (const Param& param : test.op().params) {
    if (param.kind != Param::Kind::extent)
      traits.push_back(text("{}={}", param.name, test.params.spell(param.name)));
  }
  return traits;
}

bool is_placement(std::string_view word) {
  return word.find(".pitch=") != std::string::npos || word.find(".offset=") != std::string::npos;
}

void place(const std::string& word, Case& test) {
  const auto [name, number] = split_setting(word);
  const std::string tensor = name.substr(0, name.rfind('.'));
  const TensorSpecs specs = test.specs();
  const auto spec = std::ranges::find(specs, tensor, &TensorSpec::name);
  if (spec == specs.end())
    fail("{} names no tensor of this call of {}. It has: {}", word, test.op().name, join(names_of(specs)));
  Layout& layout = test.layouts[tensor];
  if (!layout.in_place_of.empty() || layout.nesting != Nesting{})
    fail("{} cannot be given, since {} is in place or does not lie in rows", word, tensor);
  const Value value = integer(name, {0}, 0, Value{1} << 32, "").parse(number);
  if (name.ends_with(".offset")) {
    layout.offset = value;
    return;
  }
  const int64_t width = row_bytes(*spec->format, spec->shape.cols) / unit_bytes(*spec->format);
  if (value < width) fail("{} is less than a row of {}, which takes {}", word, tensor, width);
  layout = {.offset = layout.offset, .gap = value - width};
}

BenchCall named_call(const Space& space, const Workload& workload, const Params& params) {
  BenchCall call{{params}, &space, &workload};
  lay_out_simply(space, call.test);
  return call;
}

}  // namespace lastbit
