// Nothing here quantizes. The exact value goes to the quantizer's own op, and its range to apply_to_ranges().
#include "properties/fused.h"

#include <algorithm>
#include <bit>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "harness/draw/fill.h"
#include "properties/accepted_ranges.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/on_ranges.h"

namespace lastbit {

Op dynamic_quantize_op();
Op mx_quantize_op();

namespace {

constexpr Value kShortestFusedGroup = 16;
constexpr Value kLongestFusedGroup = 512;

const Op& quantizer_op(bool is_mx) {
  static const Op dynamic = dynamic_quantize_op();
  static const Op mx = mx_quantize_op();
  return is_mx ? mx : dynamic;
}

// The quantizer's own call, for a scheme that has one.
Params quantizer_call(const Params& fused) {
  const Op& op = quantizer_op(fused.is("scheme", "mx"));
  Params params(op, fused);
  params.set("to", op.param("to").try_parse(fused.spell("to")).value_or(0));
  if (op.find("act")) params.set("act", 0);
  return params;
}

// "q_rows" is "q".
std::string fused_name(const std::string& output) { return output.substr(0, output.find('_')); }

std::vector<Param> quantizer_params() {
  std::vector<std::string> formats = kElementFormats;
  formats.emplace_back("int8");
  std::vector<Param> params{
      choice("scheme", {"dynamic", "mx", "none"},
             "the quantizer: dynamic_quantize, mx_quantize, or y in dtype"),
      choice("to", formats, "the format of q"),
      integer("group", {0, 0, 0, 128, 128, 16, 32, 64, 256, 512}, 0, kLongestFusedGroup,
              "dynamic: columns of a group, a power of two from 16 to 512; 0 is the row")};
  const auto borrow = [&](bool is_mx, const std::string& prefix, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      Param& param = params.emplace_back(quantizer_op(is_mx).param(name));
      param.help = prefix + param.help;
      param.is_added = false;
      param.added_choices = 0;
    }
  };
  borrow(false, "dynamic: ",
         {"qmax", "amax_ceiling", "scale_floor", "scale_by", "round_scale", "pow2", "scale_type", "apply",
          "round"});
  borrow(true, "mx: ", {"rule", "zero_scale", "scale_layout", "padding"});
  borrow(true, "", {"amax_floor", "ties", "nonfinite", "math"});
  return params;
}

Value nearest_fused_group(Value group) {
  const auto power = static_cast<Value>(std::bit_floor(static_cast<std::uint64_t>(group)));
  return group == 0 ? 0 : std::max(power, kShortestFusedGroup);
}

std::string fused_conflict(const Params& params) {
  if (params.is("scheme", "none")) return "";
  const Op& op = quantizer_op(params.is("scheme", "mx"));
  if (!op.param("to").try_parse(params.spell("to"))) {
    return text("scheme={} has no to={}. Its formats: {}", params.spell("scheme"), params.spell("to"),
                op.param("to").legal_values());
  }
  if (params.is("scheme", "dynamic") && params["group"] != nearest_fused_group(params["group"]))
    return text("group must be 0, or a power of two from 16 to 512, and is {}", params["group"]);
  return op.conflict_in(quantizer_call(params));
}

// Drawing again after each conflict would starve the dynamic scheme, which has the most.
void fit_to_scheme(Params& params) {
  if (params.is("scheme", "none")) return;
  if (!quantizer_op(params.is("scheme", "mx")).param("to").try_parse(params.spell("to"))) params.set("to", 0);
  if (params.is("scheme", "mx")) return;
  params.set("group", nearest_fused_group(params["group"]));
  if (params.real("qmax") > max_finite(params.format("to")))
    params.set("qmax", params.default_at(params.op().index_of("qmax")));
}

Shape shape_of_values(const Params& params) { return Shape::of(params["rows"], params["cols"]); }

TensorSpecs quantizer_outputs(const Params& params) {
  if (params.is("scheme", "none"))
    return {along(kMatrix, {"y", Role::output, &params.format("dtype"), shape_of_values(params)})};
  const Params call = quantizer_call(params);
  TensorSpecs specs = call.op().tensors(call);
  std::erase_if(specs, [](const TensorSpec& spec) { return spec.is_read(); });
  return specs;
}

// w, as the quantizer's input.
Tensors rounded_values(const Call& call, const FusedValues& values) {
  Tensors inputs;
  Tensor& w =
      inputs.try_emplace("x", call.params.format("dtype"), shape_of_values(call.params)).first->second;
  parallel_for(w.shape().filled_lines(), w.shape().cols, [&](int64_t row) {
    const std::vector<float> v = values.exact(call, row);
    for (int64_t col = 0; col < std::ssize(v); ++col)
      w.set(row, col, encode(w.format(), v[col], Overflow::special));
  });
  return inputs;
}

using PackedRanges = std::vector<ref::PackedInterval>;

PackedRanges value_ranges(const Call& call, const FusedValues& values) {
  const Shape shape = shape_of_values(call.params);
  const Format& dtype = call.params.format("dtype");
  const bool is_stored = call.params.is("scheme", "none");
  PackedRanges ranges(shape.elements());
  parallel_for(shape.filled_lines(), 8 * shape.cols, [&](int64_t row) {
    std::ranges::transform(values.fast(call, row), &ranges[row * shape.cols], [&](const ref::Interval& v) {
      return ref::pack(is_stored ? ref::rounded(v, dtype, Overflow::special) : v);
    });
  });
  return ranges;
}

std::vector<double> values_in(const Tensor& tensor) {
  std::vector<double> values;
  values.reserve(tensor.shape().elements());
  tensor.for_each([&](int64_t line, int64_t col) { values.push_back(tensor.value(line, col)); });
  return values;
}

// What the quantizer may make of these ranges, by the names of its outputs.
std::map<std::string, PackedRanges> quantized_ranges(const Call& call, const PackedRanges& values) {
  const Params params = quantizer_call(call.params);
  CallOnRanges on_ranges{params, {{"x", values}}, {}};
  std::map<std::string, PackedRanges> outputs;
  PackedRanges returned;
  for (const TensorSpec& spec : quantizer_outputs(call.params)) {
    on_ranges.outputs[spec.name] = outputs[spec.name] = PackedRanges(spec.shape.elements());
    if (!spec.is_scale || call.outputs == nullptr || !call.outputs->contains("scales")) continue;
    for (const double scale : values_in(call.outputs->at("scales")))
      returned.push_back(ref::pack({scale, scale, std::isnan(scale)}));
    on_ranges.given[spec.name] = returned;
  }
  apply_to_ranges(on_ranges);
  return outputs;
}

void expect_unquantized(const Call& call, const FusedValues& values, const Tensor& w, Expected& y) {
  if (call.params.is("math", "fast"))
    return accept_ranges({values_in(w), value_ranges(call, values), {}, {}}, nullptr, y);
  w.for_each([&](int64_t row, int64_t col) { y.exactly(row, col, w.at(row, col)); });
}

void expect_fused(const Call& call, const FusedValues& values, Expectations& want) {
  const Tensors w = rounded_values(call, values);
  if (call.params.is("scheme", "none")) return expect_unquantized(call, values, w.at("x"), want["y"]);
  Params params = quantizer_call(call.params);
  params.set("math", params.op().param("math").parse("exact"));
  const Expectations apart = expectations({params, w});
  if (call.params.is("math", "exact")) {
    for (const TensorSpec& spec : quantizer_outputs(call.params))
      want[fused_name(spec.name)].insert(0, apart[spec.name]);
    return;
  }
  for (const auto& [name, ranges] : quantized_ranges(call, value_ranges(call, values)))
    accept_ranges({values_in(apart[name].codes()), ranges, {}, {}}, nullptr, want[fused_name(name)]);
}

// An element's value, and what the quantizer says of its group.
std::vector<Fact> explain_fused(const Call& call, const FusedValues& values, const Element& element) {
  std::vector<Fact> facts;
  if (element.tensor != "scales") {
    std::string value = describe_value(values.exact(call, element.line)[element.col]);
    if (call.params.is("math", "fast")) {
      const ref::Interval range = values.fast(call, element.line)[element.col];
      value += text(", or with math=fast {} to {}", describe_value(range.low), describe_value(range.high));
    }
    facts.push_back({"value", value});
  }
  if (element.tensor == "y") return facts;
  const Params params = quantizer_call(call.params);
  const std::string name = element.tensor + (call.params.is("scheme", "mx") ? "_rows" : "");
  const std::vector<Fact> apart = params.op().explain({params, rounded_values(call, values), call.outputs},
                                                      {name, element.line, element.col});
  // Its input is no input of this op. That is all it says only of padding, and of an empty row.
  facts.insert(facts.end(), apart.begin() + (apart.size() > 1 ? 1 : 0), apart.end());
  return facts;
}

}  // namespace

void fill_usual(Tensor& tensor, Rng& rng) { fill_normal(tensor, rng); }

Tensor quantizer_edges(const Params& params, Rng& rng) {
  Tensor values(params.format("dtype"), shape_of_values(params));
  const Params call = quantizer_call(params);
  call.op().tensors(call).front().fills.front()(values, rng);
  return values;
}

Axes quantizer_axes(const Params& params) {
  if (params.is("scheme", "none")) return {{"rows", 1, true}, {"cols", 1}};
  const Params call = quantizer_call(params);
  return call.op().axes(call);
}

Op ending_in_quantizer(Op op, FusedValues values) {
  std::ranges::copy(quantizer_params(), std::back_inserter(op.params));
  // No kernel has our exact value, so only those that show through its range can be told.
  op.conventions.insert(op.conventions.end(), {{"to", kFp8Formats},
                                               {"qmax", {"224", "240"}},
                                               {"amax_floor", {"0", "1e-10", "1e-4"}},
                                               {"scale_floor", {"0", "1e-10", "0x1p-23"}},
                                               {"pow2"},
                                               {"round"},
                                               {"rule"},
                                               {"nonfinite"},
                                               {"padding", {}, "any"}});
  op.conflict = fused_conflict;
  op.fit = fit_to_scheme;
  op.tensors = [own = op.tensors](const Params& params) {
    TensorSpecs specs = own(params);
    TensorSpecs outputs = quantizer_outputs(params);
    for (TensorSpec& spec : outputs) spec.name = fused_name(spec.name);
    specs.insert(std::ranges::find_if(specs, &TensorSpec::is_written), outputs.begin(), outputs.end());
    return specs;
  };
  op.expect = [values, own = op.expect](const Call& call, Expectations& want) {
    if (own) own(call, want);
    expect_fused(call, values, want);
  };
  op.explain = [values, own = op.explain](const Call& call, const Element& element) {
    std::vector<Fact> facts = element.tensor == "scales" ? std::vector<Fact>() : own(call, element);
    if (element.tensor == "scales" || element.tensor == "q" || element.tensor == "y")
      std::ranges::copy(explain_fused(call, values, element), std::back_inserter(facts));
    return facts;
  };
  return op;
}

}  // namespace lastbit
