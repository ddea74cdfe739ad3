#include "harness/campaign/bench_sample.h"

#include <algorithm>

#include "harness/campaign/large_cases.h"
#include "harness/draw/draw_input.h"
#include "harness/judge/judge.h"

namespace lastbit {
namespace {

constexpr int64_t kMostJudgedWhole = 1 << 20;

// The slices at both ends, and at a few places between.
Case sample_along(const Axis& axis, Case test, Rng& rng) {
  const int64_t length = test.params[axis.extent];
  const int64_t slice = std::max<int64_t>(cost_of(test.params) / length, 1);
  std::vector<int64_t> places{0, length - 1};
  for (int64_t more = std::clamp<int64_t>(kMostJudgedWhole / 4 / slice / axis.step, 1, 6); more > 0; --more)
    places.push_back(rng.below(length));
  keep_around(places, 8192 / slice, axis, length, test);
  return test;
}

// In elements of the reference's work, each of which takes about as long as a transfer of 16 bytes.
int64_t work_to_judge(const Case& test) {
  int64_t work = cost_of(test.params);
  for (const LargeTensor& tensor : plan_invocation(test, Poison::ones).large_tensors)
    work += std::min(transfer_cost(tensor), tensor.bytes) / 16;
  return work;
}

Case cheapest_sample(const BenchCall& call, Rng& rng) {
  Case best = call.test;
  const Space& space = *call.space;
  if (!call.workload->is_bound_by_memory || cost_of(best.params) <= kMostJudgedWhole ||
      !takes_zero_gaps(space))
    return best;
  int64_t least = cost_of(best.params);
  for (const Axis& axis : space.op->axes(best.params)) {
    const Case sample = sample_along(axis, call.test, rng);
    if (sample.zero_gaps.empty() || cost_of(sample.params) >= least) continue;
    if (const int64_t work = work_to_judge(sample); work < least)
      std::tie(least, best) = std::tie(work, sample);
  }
  return best;
}

}  // namespace

int64_t transfer_cost(const LargeTensor& tensor) {
  constexpr int64_t kBytesPerCopy = 64 << 10;
  int64_t copies = 0;
  for (const Pieces& pieces : tensor.pieces) copies += pieces.count;
  return copies * kBytesPerCopy;
}

Sample::Sample(const BenchCall& call) : test(call.test) {
  Rng rng(0);
  test = cheapest_sample(call, rng);
  invocation = plan_invocation(test, Poison::ones);
  const TensorSpecs specs = test.specs();
  test.inputs = typical_inputs(specs, rng);
  for (const TensorSpec& spec : specs) {
    if (spec.is_read()) confine(spec, call.space->values.of(spec.name), test.inputs.at(spec.name));
  }
  arena.resize(invocation.arena_bytes);
  write_arena(test, invocation, Poison::ones, arena);
}

std::optional<Failure> Sample::judge(const std::set<std::string>& omitted) {
  auto [outputs, damage] = read_arena(test, invocation, Poison::ones, arena);
  if (!damage.empty()) return Failure{.kind = Failure::Kind::stray_write, .headline = damage.front().where};
  const auto is_omitted = [&](const auto& output) { return omitted.contains(output.first); };
  std::erase_if(outputs, is_omitted);
  const Expectations want = expectations(test.call(&outputs));
  for (const TensorSpec& spec : test.specs()) {
    if (spec.is_written() && omitted.contains(spec.name)) outputs.emplace(spec.name, want[spec.name].codes());
  }
  std::optional<Failure> failure = lastbit::judge(test, want, {&outputs, Poison::ones});
  if (failure && !test.zero_gaps.empty())
    failure->facts.push_back({"sample", test.zero_gaps.describe(test.params)});
  return failure;
}

}  // namespace lastbit
