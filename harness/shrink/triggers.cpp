#include "harness/shrink/triggers.h"

#include <algorithm>
#include <cmath>

#include "harness/draw/in_space.h"
#include "harness/model/legal_inputs.h"
#include "harness/shrink/reshape.h"
#include "harness/shrink/same_cause.h"
#include "harness/shrink/simpler_layouts.h"

namespace lastbit {
namespace {

// Every usual vector, block and tile divides it.
constexpr Value kWidestTile = 256;

std::optional<Case> if_changed(const Case& from, Case next) {
  if (next.op().conflict_in(next.params).empty()) next = kept_legal(from, std::move(next));
  return next == from ? std::nullopt : std::optional(std::move(next));
}

// Integer inputs are masks and offsets, and stay.
Trigger in_values(const std::function<bool(double)>& holds, const std::function<double(double)>& instead) {
  const auto remove = [=](const Case& from) {
    Case next = from;
    for (auto& entry : next.inputs) {
      Tensor& tensor = entry.second;
      if (tensor.format().is_integer()) continue;
      tensor.generate([&](int64_t line, int64_t col) {
        const double value = tensor.value(line, col);
        return holds(value) ? encode(tensor.format(), instead(value), Overflow::special)
                            : tensor.at(line, col);
      });
    }
    return if_changed(from, std::move(next));
  };
  return {remove, true};
}

double unit(double value) { return std::copysign(1.0, value); }

// The least and the greatest magnitude that is finite and not zero. The greatest is 0 if there is none.
std::pair<double, double> magnitudes(const Case& test) {
  double least = HUGE_VAL;
  double most = 0;
  for (const auto& entry : test.inputs) {
    const Tensor& tensor = entry.second;
    if (tensor.format().is_integer()) continue;
    tensor.for_each([&](int64_t line, int64_t col) {
      const double magnitude = std::abs(tensor.value(line, col));
      if (!std::isfinite(magnitude) || magnitude == 0) return;
      least = std::min(least, magnitude);
      most = std::max(most, magnitude);
    });
  }
  return {least, most};
}

std::vector<Trigger> rare_values(const Case& test) {
  std::vector<Trigger> triggers{in_values([](double value) { return std::isnan(value); }, unit),
                                in_values([](double value) { return std::isinf(value); }, unit)};
  // Shrinking moves an exponent towards 0 while it can, so the true limit is within a factor of 2.
  const auto [least, most] = magnitudes(test);
  if (most >= 4)
    triggers.push_back(in_values([limit = most / 2](double value) { return std::abs(value) > limit; }, unit));
  if (least <= 0.25) {
    triggers.push_back(
        in_values([limit = least * 2](double value) { return value != 0 && std::abs(value) < limit; }, unit));
  }
  return triggers;
}

std::vector<Trigger> common_values(const Case& test) {
  // Shrinking leaves zeros wherever the value does not matter, so they mean something only on their own.
  std::vector<Trigger> triggers;
  if (magnitudes(test).second == 0)
    triggers.push_back(in_values([](double value) { return value == 0; }, unit));
  triggers.push_back(in_values([](double value) { return std::isnormal(value); },
                               [](double value) { return unit(value) * pow2(floor_log2(value)); }));
  triggers.push_back(in_values([](double value) { return std::signbit(value); },
                               [](double value) { return std::abs(value); }));
  return triggers;
}

// Only what one pitch cannot describe, so that a known fault of strides hides none of alignment.
Trigger odd_strides(const Space& space) {
  return {[layouts = space.layouts](const Case& from) {
    Case next = from;
    for (auto& [name, layout] : next.layouts) layout.nesting = simplified(layout, layouts.of(name)).nesting;
    return if_changed(from, std::move(next));
  }};
}

Trigger odd_layouts(const Space& space) {
  return {[layouts = space.layouts](const Case& from) {
    Case next = from;
    for (auto& [name, layout] : next.layouts) layout = simplified(layout, layouts.of(name));
    return if_changed(from, std::move(next));
  }};
}

Case with_value(const Case& from, std::size_t index, Value value, const Space& space) {
  Params params = from.params;
  params.set(index, value);
  return with_params(from, params, space.values, false);
}

// The next legal multiple of `tile`, or else the one before. 0 if neither is near.
Value whole_tiles(const ValueSet& given, Value size, Value tile) {
  constexpr Value kMostSteps = 1024;
  for (const Value step : {tile, -tile}) {
    Value other = round_up(size, tile);
    for (Value steps = 0; steps < kMostSteps && other > 0; ++steps, other += step) {
      if (given.empty() || given.contains(other)) return other;
    }
  }
  return 0;
}

// Fills whole tiles by repeating the data, since zeros could hide the failure.
Trigger tail(std::size_t extent, Value tile, const Space& space) {
  return {[=](const Case& from) -> std::optional<Case> {
    const Value size = from.params.at(extent);
    const Value whole = whole_tiles(space.constraints[extent], size, tile);
    if (size % tile == 0 || whole == 0) return std::nullopt;
    Case next = with_value(from, extent, whole, space);
    for (auto& entry : next.inputs) {
      const Tensor& old = from.inputs.at(entry.first);
      const Shape& was = old.shape();
      const int64_t rows = entry.second.shape().rows;
      if (was.elements() == 0 || was == entry.second.shape()) continue;
      entry.second.generate([&](int64_t line, int64_t col) {
        return old.at(line / rows % was.batch * was.rows + line % rows % was.rows, col % was.cols);
      });
    }
    return if_changed(from, std::move(next));
  }};
}

Trigger at_least(std::size_t extent, Value size, const Space& space) {
  return {[=](const Case& from) -> std::optional<Case> {
    if (from.params.at(extent) < size) return std::nullopt;
    const ValueSet& given = space.constraints[extent];
    return if_changed(
        from, with_value(from, extent, given.empty() ? size - 1 : given.at_or_below(size - 1), space));
  }};
}

Trigger setting(std::size_t index, const Space& space) {
  return {[=](const Case& from) {
    return if_changed(from, with_value(from, index, space.default_at(from.params, index), space));
  }};
}

}  // namespace

std::vector<Trigger> find_triggers(const Case& failing, const Space& space,
                                   const std::function<bool(const Case&)>& passes) {
  const auto is_needed = [&](const Trigger& trigger) {
    const std::optional<Case> without = trigger.removed_from(failing);
    return without && in_space(space, *without) && passes(*without);
  };
  std::vector<Trigger> found;
  const auto add_first = [&](const std::vector<Trigger>& triggers) {
    const auto needed = std::ranges::find_if(triggers, is_needed);
    if (needed != triggers.end()) found.push_back(*needed);
  };
  const std::vector<std::size_t> extents =
      failing.zero_gaps.empty() ? failing.op().extents() : std::vector<std::size_t>();

  add_first(rare_values(failing));
  add_first({odd_strides(space), odd_layouts(space)});
  for (const std::size_t extent : extents) {
    std::vector<Trigger> tails;
    for (Value tile = 2; tile <= kWidestTile; tile *= 2) tails.push_back(tail(extent, tile, space));
    add_first(tails);
  }

  // To take one of these away takes other failures with it, so each is a last resort.
  if (found.empty()) add_first(common_values(failing));
  if (found.empty()) {
    for (const std::size_t extent : extents) {
      if (failing.params.at(extent) > 1) add_first({at_least(extent, failing.params.at(extent), space)});
    }
  }
  if (found.empty()) {
    for (const std::size_t index : changed_parameters(failing)) add_first({setting(index, space)});
  }
  return found;
}

}  // namespace lastbit
