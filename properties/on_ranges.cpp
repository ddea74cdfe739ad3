#include "properties/on_ranges.h"

#include <set>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/dynamic_groups.h"
#include "properties/mx_values.h"
#include "properties/nvfp4_call.h"
#include "properties/scaled_outputs.h"
#include "reference/interval_arithmetic.h"

namespace lastbit {
namespace {

using ref::Interval;
using ref::PackedInterval;

Interval point_of(const Format& format, Code code) {
  const double value = decode(format, code);
  return {value, value, std::isnan(value)};
}

Interval any_code_of(const Format& format) {
  return format.is_integer() ? ref::rounded(ref::kAnyValue, format, Overflow::saturate) : ref::kAnyValue;
}

Interval breaking_ties(Interval x, ref::Ties ties) {
  return {ref::break_tie(x.low, ties), ref::break_tie(x.high, ties), x.may_be_nan, x.open};
}

// The codes of one group. It takes the value's range, and is asked only under a scale that is a number.
using CodesOfGroup = std::function<Interval(const Interval&)>;

// What a quantizer makes of a group, given its largest magnitude.
struct GroupOnRanges {
  Interval scale;
  // For the scales that are left, once the kernel's own is known.
  std::function<CodesOfGroup(const Interval& scale)> codes_under;
  bool scale_is_power_of_two = false;
  bool nan_scale_is_poison =
      true;  // Otherwise it may stand for an infinite one, under which codes are numbers.
};

// One matrix's codes and scales.
struct ScaledRanges {
  std::function<Interval(int64_t row, int64_t col)> value;
  const Format* element;
  int64_t cols;
  bool poisons;
  std::span<PackedInterval> codes;
  std::span<PackedInterval> scales;
  std::span<const PackedInterval> returned;
  std::function<GroupOnRanges(const AmaxBounds&)> rule = {};

  void set_padding(const Params& params, const Format& format) const {
    if (params.is("scale_layout", "plain")) return;
    std::ranges::fill(scales, ref::pack(params.is("padding", "zero") ? point_of(format, 0) : ref::kAnyValue));
  }

  template <class Visit>
  void each_in(const GroupBounds& group, const Visit& visit) const {
    for (int64_t row = group.top; row < group.bottom; ++row) {
      for (int64_t col = group.left; col < group.right; ++col)
        visit(value(row, col), codes[row * cols + col]);
    }
  }

  void set_group(const GroupBounds& group, int64_t scale_index) const {
    AmaxBounds amax;
    each_in(group, [&](const Interval& x, PackedInterval&) { amax.include(x); });
    const bool is_poisoned = poisons && (amax.has_nan || std::isinf(amax.low));
    const bool may_be_poisoned = poisons && (amax.may_have_nan || std::isinf(amax.high));
    if (poisons) amax.high = std::min(amax.high, ref::kLargestF32);
    const GroupOnRanges rules = is_poisoned ? GroupOnRanges{ref::kMustBeNan} : rule(amax);
    Interval scale = ref::or_nan(rules.scale, may_be_poisoned);

    const Interval chosen = returned.empty() ? ref::kAnyValue : ref::unpack(returned[scale_index]);
    const bool is_legal = (chosen.low == chosen.high || chosen.must_be_nan()) && scale.holds(chosen.low);
    // A range would also hold what lies between two powers of two.
    if (is_legal && rules.scale_is_power_of_two && std::isnormal(chosen.low) &&
        chosen.low != pow2(floor_log2(chosen.low)))
      scale.high = scale.low;
    scales[scale_index] = ref::pack(scale);
    if (is_legal && scale.holds(chosen.low)) scale = chosen;

    const Interval any = any_code_of(*element);
    const Interval poison = element->has_nan() && rules.nan_scale_is_poison ? ref::kMustBeNan : any;
    const CodesOfGroup codes_of = scale.must_be_nan() ? CodesOfGroup() : rules.codes_under(scale);
    each_in(group, [&](const Interval& x, PackedInterval& code) {
      const bool is_skipped = poisons ? x.must_be_nan() : x.holds_nan();
      Interval range = !codes_of ? poison : is_skipped ? any : codes_of(x);
      if (scale.may_be_nan) range = ref::hull(range, poison);
      code = ref::pack(range);
    });
  }

  // Blocks of `length` elements, whose scales lie as `layout` says.
  void set_blocks(const ref::MxBlocks& layout, int64_t length, bool along_rows) const {
    const int64_t lane_length = along_rows ? cols : std::ssize(codes) / std::max<int64_t>(cols, 1);
    parallel_for(codes.empty() ? 0 : layout.lanes(), lane_length, [&](int64_t lane) {
      for (int64_t block = 0; block < layout.blocks_in_lane(); ++block) {
        const int64_t first = block * length;
        const int64_t end = std::min(first + length, lane_length);
        const ref::Cell at = layout.scale_of({lane, block});
        set_group(
            along_rows ? GroupBounds{lane, lane + 1, first, end} : GroupBounds{first, end, lane, lane + 1},
            at.row * layout.scales_shape().col + at.col);
      }
    });
  }
};

// Calls work(ranges) for each matrix of the call.
template <class Work>
void for_each_matrix(const CallOnRanges& call, const Format& element, const std::string& codes,
                     const std::string& scales, const Work& work) {
  const Params& params = call.params;
  const int64_t batch = params.op().find("batch") ? params["batch"] : 1;
  const int64_t cols = params["cols"];
  for (int64_t index = 0; index < batch; ++index) {
    const auto part = [&](auto whole) {
      return whole.subspan(index * (whole.size() / batch), whole.size() / batch);
    };
    const auto value = [cols, x = part(call.given.at("x"))](int64_t row, int64_t col) {
      return ref::unpack(x[row * cols + col]);
    };
    ScaledRanges ranges{value,
                        &element,
                        cols,
                        params.is("nonfinite", "poison"),
                        part(call.outputs.at(codes)),
                        part(call.outputs.at(scales))};
    if (call.given.contains(scales)) ranges.returned = part(call.given.at(scales));
    work(ranges);
  }
}

void cast_ranges(const CallOnRanges& call) {
  const Format& to = call.params.format("to");
  const auto overflow = call.params.as<Overflow>("overflow");
  const auto round = call.params.as<Round>("round");
  const auto ties = to == formats::e8m0 ? ref::Ties::even : call.params.as<ref::Ties>("ties");
  const std::span<const PackedInterval> x = call.given.at("x");
  const std::span<PackedInterval> y = call.outputs.at("y");
  parallel_for(std::ssize(x), 1, [&](int64_t i) {
    Interval range = ref::rounded(breaking_ties(ref::unpack(x[i]), ties), to, overflow, round);
    // The op lets the f32 subnormals that are nearest to 2^-127 go there, or up.
    if (to == formats::e8m0 && round == Round::nearest && ref::unpack(x[i]).least_magnitude() < 0x1.8p-127)
      range = ref::hull(range, point_of(to, 0));
    y[i] = ref::pack(range);
  });
}

GroupOnRanges mx_group(const AmaxBounds& amax, const ref::MxRecipe& recipe) {
  const auto scale_for = [&](double largest) {
    return decode(formats::e8m0, ref::mx_scale(largest, recipe));
  };
  return {{scale_for(amax.low), scale_for(amax.high)}, [&recipe](const Interval& scale) -> CodesOfGroup {
            const auto [first, last] = std::pair(floor_log2(scale.low) + 127, floor_log2(scale.high) + 127);
            // The multiplier falls as the scale rises, but byte 0 may stand for 1.
            const auto [least, most] = std::minmax({ref::mx_multiplier(first, recipe),
                                                    ref::mx_multiplier(std::min(first + 1, last), recipe),
                                                    ref::mx_multiplier(last, recipe)});
            return [&recipe, least = least, most = most](const Interval& x) {
              const Interval scaled{std::min(x.low * least, x.low * most),
                                    std::max(x.high * least, x.high * most)};
              return ref::rounded(breaking_ties(scaled, recipe.ties), *recipe.element, Overflow::saturate);
            };
          }};
}

void mx_quantize_ranges(const CallOnRanges& call) {
  const Params& params = call.params;
  for (const std::string name : {"act", "backward", "dbias", "amax", "noop"}) {
    if (params[name] != 0)
      fail("inside a reference, mx_quantize does not take {}. Write that step in PyTorch", name);
  }
  const ref::MxRecipe recipe = mx_recipe(params);
  for (const std::string axis : {"rows", "cols"}) {
    if (!call.outputs.contains("q_" + axis)) continue;
    for_each_matrix(call, *recipe.element, "q_" + axis, "scales_" + axis, [&](ScaledRanges& ranges) {
      ranges.rule = [&](const AmaxBounds& amax) { return mx_group(amax, recipe); };
      ranges.set_padding(params, formats::e8m0);
      ranges.set_blocks(mx_blocks(params, axis == "rows"), ref::kMxBlockLength, axis == "rows");
    });
  }
}

GroupOnRanges open_group(const Format& element) {
  return {ref::kAnyValue, [any = any_code_of(element)](const Interval&) -> CodesOfGroup {
            return [any](const Interval&) { return any; };
          }};
}

GroupOnRanges dynamic_group(const AmaxBounds& bounds, const ref::DynamicRecipe& recipe, const Format& type) {
  const ref::Flushable amax{bounds.high, ref::flushable_value(bounds.low, 1).flushed};
  const std::optional<Interval> allowed = ref::fast_scales(amax, recipe);
  if (!allowed) return open_group(*recipe.to);
  const auto codes_under = [=, &recipe, &type](const Interval& stored) -> CodesOfGroup {
    const bool reveals_f32_scale =
        type == formats::f32 ||
        (recipe.power_of_two && std::isnormal(stored.low) && stored.low == stored.high);
    return [=, &recipe, scales = reveals_f32_scale ? stored : *allowed](const Interval& x) {
      if (x.holds_inf()) return any_code_of(*recipe.to);
      const auto codes = [&](double end) {
        return ref::fast_codes(ref::flushable_value(end, 1), amax, scales, recipe);
      };
      return Interval{decode(*recipe.to, codes(x.low).low), decode(*recipe.to, codes(x.high).high)};
    };
  };
  return {ref::rounded(*allowed, type, Overflow::special), codes_under, recipe.power_of_two, type.has_inf()};
}

void dynamic_quantize_ranges(const CallOnRanges& call) {
  const ref::DynamicRecipe recipe = dynamic_recipe(call.params);
  const DynamicGroups groups(call.params);
  const Format& type = call.params.format("scale_type");
  for_each_matrix(call, *recipe.to, "q", "scales", [&](ScaledRanges& ranges) {
    if (call.params.on("smooth")) {
      ranges.value = [x = ranges.value, smooth = call.given.at("smooth")](int64_t row, int64_t col) {
        return ref::interval::multiply(x(row, col), ref::unpack(smooth[col]));
      };
    }
    ranges.rule = [&](const AmaxBounds& amax) { return dynamic_group(amax, recipe, type); };
    parallel_for(std::ssize(ranges.scales), groups.rows * groups.cols, [&](int64_t index) {
      ranges.set_group(groups.bounds(index / groups.scales.cols, index % groups.scales.cols), index);
    });
  });
}

// Scales and codes are monotonic in the tensor's scale and in the block's, so the ends of each decide.
GroupOnRanges nvfp4_group(const AmaxBounds& amax, const ref::Nvfp4Recipe& recipe,
                          std::span<const ref::TensorScale> tensors) {
  using formats::e2m1;
  using formats::e4m3;
  Interval scale{ref::kInfinity, 0};
  for (const ref::TensorScale tensor : tensors) {
    scale.low = std::min(scale.low, decode(e4m3, ref::nvfp4_fast_scales(amax.low, tensor, recipe).low));
    scale.high = std::max(scale.high, decode(e4m3, ref::nvfp4_fast_scales(amax.high, tensor, recipe).high));
  }
  return {scale, [tensors](const Interval& left) -> CodesOfGroup {
            const auto code = [](double end) { return encode(e4m3, std::fabs(end), Overflow::saturate); };
            return [tensors, ends = std::set{code(left.low), code(left.high)}](const Interval& x) {
              Interval codes{ref::kInfinity, -ref::kInfinity};
              for (const ref::TensorScale tensor : tensors) {
                for (const Code end : ends) {
                  codes.low =
                      std::min(codes.low, decode(e2m1, ref::nvfp4_fast_codes(x.low, end, tensor).low));
                  codes.high =
                      std::max(codes.high, decode(e2m1, ref::nvfp4_fast_codes(x.high, end, tensor).high));
                }
              }
              return codes;
            };
          }};
}

void nvfp4_quantize_ranges(const CallOnRanges& call) {
  const Params& params = call.params;
  const ref::Nvfp4Recipe recipe = nvfp4_recipe(params);
  const Interval given = ref::unpack(call.given.at("tensor_scale").front());
  // Between a good tensor scale and a bad one, anything may happen.
  const bool is_defined = (given.low == given.high && !given.may_be_nan) || given.must_be_nan() ||
                          (given.low > 0 && !given.holds_inf() && !given.may_be_nan);
  const bool is_open =
      !is_defined || !nvfp4_is_defined(params, given.low) || !nvfp4_is_defined(params, given.high);
  std::vector tensors{ref::nvfp4_tensor_scale(given.low, recipe)};
  if (given.low < given.high) tensors.push_back(ref::nvfp4_tensor_scale(given.high, recipe));
  for_each_matrix(call, formats::e2m1, "q", "scales", [&](ScaledRanges& ranges) {
    ranges.poisons &= !is_open;
    ranges.rule = [&](const AmaxBounds& amax) {
      return is_open ? open_group(formats::e2m1) : nvfp4_group(amax, recipe, tensors);
    };
    ranges.set_padding(params, formats::e4m3);
    ranges.set_blocks(nvfp4_layout(params), ref::kNvfp4BlockLength, true);
  });
}

struct OpOnRanges {
  std::string name;
  void (*apply)(const CallOnRanges&);
};

const std::vector<OpOnRanges> kOpsOnRanges{{"cast", cast_ranges},
                                           {"dynamic_quantize", dynamic_quantize_ranges},
                                           {"mx_quantize", mx_quantize_ranges},
                                           {"nvfp4_quantize", nvfp4_quantize_ranges}};

template <class Tensors>
void require_elements(const Tensors& tensors, const TensorSpec& spec) {
  if (!tensors.contains(spec.name) || std::ssize(tensors.at(spec.name)) != spec.shape.elements())
    fail("{} must have {}", spec.name, counted(spec.shape.elements(), "element"));
}

}  // namespace

std::vector<std::string> ops_on_ranges() { return names_of(kOpsOnRanges); }

void apply_to_ranges(const CallOnRanges& call) {
  const Op& op = call.params.op();
  const auto found = std::ranges::find(kOpsOnRanges, op.name, &OpOnRanges::name);
  if (found == kOpsOnRanges.end())
    fail("{} does not take ranges. These ops do: {}", op.name, join(ops_on_ranges()));
  for (const TensorSpec& spec : op.tensors(call.params)) {
    if (spec.is_written()) require_elements(call.outputs, spec);
    if (spec.role == Role::input || call.given.contains(spec.name)) require_elements(call.given, spec);
  }
  found->apply(call);
}

}  // namespace lastbit
