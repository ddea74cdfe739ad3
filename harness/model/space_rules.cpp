// How a space keeps extents to the rules among them: multiples, ties, the op's `fit` and the user's `where`.
#include <algorithm>
#include <numeric>

#include "harness/base/text.h"
#include "harness/model/space.h"

namespace lastbit {
namespace {

// The nearest multiple among `given`: from `size` down, or else up. Only 0 stays 0. With none, it is `size`.
Value nearest_multiple(Value size, Value multiple, const ValueSet& given) {
  constexpr int kMostSteps = 4096;
  const Value start = size == 0 ? 0 : std::max(size / multiple, Value{1}) * multiple;
  if (given.empty() || given.contains(start)) return start;
  Value below = given.at_or_below(start);
  for (int step = 0; step < kMostSteps && below >= multiple; ++step) {
    if (below % multiple == 0) return below;
    below = given.at_or_below(below / multiple * multiple);
  }
  std::optional<Value> above = given.at_or_above(std::max(start, multiple));
  for (int step = 0; step < kMostSteps && above; ++step) {
    if (*above % multiple == 0) return *above;
    above = given.at_or_above(round_up(*above, multiple));
  }
  return size;
}

// Sizes from `least` on that a condition is likely to accept, rising.
std::vector<Value> sizes_from(Value least, std::size_t extent, const Space& space) {
  constexpr Value kInARow = 32;
  std::vector<Value> sizes(kInARow);
  std::iota(sizes.begin(), sizes.end(), least);
  for (Value tile = kInARow; tile <= 8192; tile *= 2) {
    for (const Value tail : {-1, 0, 1}) sizes.push_back(round_up(least - tail, tile) + tail);
  }
  Value divisor = 0;
  for (const Params& example : space.examples) {
    divisor = std::gcd(divisor, example.at(extent));
    if (example.at(extent) >= least) sizes.push_back(example.at(extent));
  }
  if (divisor > 0) sizes.push_back(round_up(least, divisor));
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

}  // namespace

Params Space::fitted(Params params) const {
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    Value multiple = op->params[i].multiple_in(params);
    for (const auto& [follower, leader] : ties) {
      if (leader == i) multiple = std::lcm(multiple, op->params[follower].multiple_in(params));
    }
    if (multiple > 1) params.set(i, nearest_multiple(params.at(i), multiple, constraints[i]));
  }
  for (const auto& [follower, leader] : ties) params.set(follower, params.at(leader));
  if (op->fit) op->fit(params);
  return params;
}

std::string Space::obstacle(const Params& params) const {
  if (std::string conflict = op->conflict_in(params); !conflict.empty()) return conflict;
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    const Param& param = op->params[i];
    if (const auto tie = ties.find(i); tie != ties.end()) {
      if (params.at(i) == params.at(tie->second)) continue;
      return text("{0}={1} was given, and here {0} is {2} and {1} is {3}", param.name,
                  op->params[tie->second].name, params.at(i), params.at(tie->second));
    }
    if (!constraints[i].empty() && !constraints[i].contains(params.at(i)))
      return text("{}={} is not among the values given", param.name, param.spell(params.at(i)));
  }
  if (!in_place.empty()) {
    if (std::string conflict = in_place_conflict(in_place, op->tensors(params)); !conflict.empty())
      return conflict;
  }
  return !where || where(params) ? "" : "`where` is false";
}

std::optional<Params> Space::resized(const Params& from, std::size_t extent, Value least) const {
  if (ties.contains(extent)) extent = ties.at(extent);
  const auto with_size = [&](Params params, Value size) -> std::optional<Params> {
    const ValueSet& given = constraints[extent];
    size = round_up(size, op->params[extent].multiple_in(params));
    params.set(extent, given.empty() ? size : given.at_or_above(size).value_or(0));
    const std::optional<Params> near = clamp(params);
    return near && near->at(extent) >= least ? near : std::nullopt;
  };
  if (const auto params = with_size(from, least)) return params;
  const Value old = std::max<Value>(from.at(extent), 1);
  for (const Value size : sizes_from(least, extent, *this)) {
    if (const auto params = with_size(from, size)) return params;
    for (const std::size_t other : op->extents()) {
      if (other == extent) continue;
      // In proportion, or at the same distance.
      const auto scaled = static_cast<__int128_t>(from.at(other)) * size / old;
      for (const __int128_t follows : {scaled, __int128_t{from.at(other)} + size - old}) {
        if (follows < 1 || follows > INT32_MAX || follows == from.at(other)) continue;
        Params both = from;
        both.set(other, static_cast<Value>(follows));
        if (const auto params = with_size(both, size)) return params;
      }
    }
  }
  return std::nullopt;
}

void Space::require(std::function<bool(const Params&)> condition) {
  where = std::move(condition);
  examples = search_for_calls(*this);
  if (!examples.empty()) return;
  fail(
      "{}: `where` is false for every call that was tried, with the values given. If it holds for a few "
      "sizes only, give those as the extents' values",
      op->name);
}

}  // namespace lastbit
