// Finds calls that a space allows, when a condition can only be asked about one call at a time.
#include <algorithm>

#include "harness/model/space.h"

namespace lastbit {
namespace {

constexpr std::size_t kEnoughCalls = 48;
constexpr int kUsualTrials = 4000;
constexpr int kMostTrials = 20'000;  // For a `where` that none has met yet.
// If those find nothing, each extent takes every size up to this.
constexpr Value kLargestSwept = 1 << 16;
constexpr int64_t kCheap = 150'000;

// Sizes as conditions name them: small, round, beside a round one, or in proportion to another extent.
Value likely_size(Value other, Rng& rng) {
  switch (rng.below(8)) {
    case 0: return 1;
    case 1: return 1 + rng.below(64);
    case 2: return 1 + rng.below(Value{1} << rng.between(1, 22));
    case 3: return Value{1} << rng.between(0, 22);
    case 4: {
      const Value digits = rng.between(1, 20);
      return digits * rng.pick<Value>({10, 100, 1000, 10'000});
    }
    case 5: {
      const Value multiple = other * rng.pick({1, 1, 2, 3, 4, 8});
      const Value share = multiple / rng.pick({1, 1, 2, 3, 4, 8});
      return share + rng.pick({0, 0, 1, -1});
    }
    default: {
      const Value odd = 1 + 2 * rng.below(Value{1} << rng.between(0, 5));
      const Value round = odd << rng.between(1, 12);
      return round + rng.pick({0, 0, 0, 1, -1});
    }
  }
}

Params likely_call(const Space& space, Params params, Rng& rng) {
  Value previous = 1;
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    const Param& param = space.op->params[i];
    const ValueSet& given = space.constraints[i];
    const bool is_extent = param.kind == Param::Kind::extent;
    if (!given.empty() && (!is_extent || rng.one_in(2))) {
      params.set(i, given[rng.below(given.size())]);
    } else if (is_extent) {
      params.set(i, std::max<Value>(likely_size(previous, rng), 1));
    } else if (space.is_free(i)) {
      const bool vary = !param.choices.empty() && rng.one_in(4);
      params.set(i, vary ? rng.below(space.choice_count(i)) : space.default_at(params, i));
    }
    if (is_extent) previous = params.at(i);
  }
  return params;
}

bool can_be_counted(const Params& params) {
  double product = 1;
  for (const std::size_t i : params.op().extents()) product *= static_cast<double>(params.at(i));
  return product < 0x1p50;
}

}  // namespace

std::vector<Params> search_for_calls(const Space& space) {
  std::vector<std::pair<int64_t, Params>> found;
  std::size_t cheap = 0;
  const auto consider = [&](const Params& params) {
    const std::optional<Params> call = space.clamp(params);
    if (!call || !can_be_counted(*call)) return;
    cheap += found.emplace_back(cost_of(*call), *call).first <= kCheap ? 1 : 0;
  };
  Rng rng(0);
  const Params defaults(*space.op);
  consider(defaults);
  const auto trials = [&] { return space.where && found.empty() ? kMostTrials : kUsualTrials; };
  for (int trial = 0; cheap < kEnoughCalls && trial < trials(); ++trial)
    consider(likely_call(space, defaults, rng));
  const std::vector<std::size_t> extents = space.op->extents();
  for (Value size = 1; space.where && found.empty() && size <= kLargestSwept; ++size) {
    for (const std::size_t extent : extents) {
      Params params = defaults;
      params.set(extent, size);
      consider(params);
    }
  }
  std::ranges::stable_sort(found, {}, &std::pair<int64_t, Params>::first);
  std::vector<Params> calls;
  for (const auto& [cost, call] : found) {
    if (calls.size() == kEnoughCalls || cost > std::max(4 * kCheap, 2 * found.front().first)) break;
    if (std::ranges::count(calls, call) == 0) calls.push_back(call);
  }
  return calls;
}

}  // namespace lastbit
