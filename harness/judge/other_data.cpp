#include "harness/judge/other_data.h"

#include <algorithm>
#include <cmath>

#include "harness/judge/extra_checks.h"
#include "harness/judge/judge.h"
#include "harness/judge/run_once.h"

namespace lastbit {
namespace {

// Shrinking ends among cases this small, so all of them get the call. Of the larger, some do.
constexpr int64_t kAlwaysUpTo = 256;

// Each element moves on by one place, and is halved where that is exact. So it meets any precondition that
// the case meets.
Tensor other_than(const Tensor& input) {
  const Format& format = input.format();
  const Shape& shape = input.shape();
  const bool halves = !format.is_integer() && format.storage_bits >= 16;
  Tensor other(format, shape);
  if (shape.elements() == 0) return other;
  Code next = input.at(shape.lines() - 1, shape.cols - 1);
  other.generate([&](int64_t line, int64_t col) {
    const Code code = std::exchange(next, input.at(line, col));
    const double value = decode(format, code);
    return halves && std::abs(value) >= 0x1p-10 ? encode(format, value / 2, Overflow::special) : code;
  });
  if (other != input) return other;
  const Code code = encode(format, input.value(0, 0) == 1 ? 2 : 1, Overflow::saturate);
  other.generate([&](int64_t, int64_t) { return code; });
  return other;
}

std::optional<Tensors> call(const Case& test, Subject& subject, const CheckOptions& options,
                            Verdict& verdict) {
  Verdict aside;
  std::optional<Tensors> outputs = run_once(test, subject, options, kPoisons[0], aside);
  add_calls(aside, verdict);
  return outputs;
}

std::optional<Failure> wrong_in(const Case& test, const std::optional<Tensors>& outputs) {
  if (!outputs) return std::nullopt;
  return judge(test, expectations(test.call(&*outputs)), {&*outputs, kPoisons[0]});
}

void add_stale(Failure failure, bool is_unchanged, const char* which_call, Verdict& verdict) {
  failure.kind = Failure::Kind::stale;
  failure.symptom.clear();
  failure.headline =
      is_unchanged ? failure.tensor + " is that of an earlier call" : failure.headline + ", in a later call";
  failure.facts.insert(failure.facts.begin(),
                       {"later", std::string("the first calls were right. This is in ") + which_call});
  verdict.failures.push_back(std::move(failure));
}

}  // namespace

Case with_other_data(Case test) {
  const TensorSpecs specs = test.specs();
  const std::string& main = specs.front().name;
  for (auto& [name, input] : test.inputs) {
    if (std::ranges::find(specs, name, &TensorSpec::name)->own_draw) continue;
    // Other integers are sizes and masks.
    if (name != main && input.format().is_integer()) continue;
    const unsigned repeated = test.layout(name).nesting.repeated;
    input = other_than(input);
    repeat_along(repeated, input);
  }
  return test;
}

void call_with_other_data(const Case& test, const Tensors& first, Subject& subject,
                          const CheckOptions& options, Verdict& verdict) {
  const int64_t elements = test.shape().elements();
  const bool picked =
      options.is_replay || cost_of(test.params) <= kAlwaysUpTo || is_picked_for_extra_checks(test);
  if (!picked || elements == 0 || !test.zero_gaps.empty() || subject.info().is_reference) return;
  const Case other = with_other_data(test);
  const std::optional<Tensors> outputs = call(other, subject, options, verdict);
  if (!outputs) return;

  // Zeros are what any fault leaves.
  const auto is_unchanged = [&](const std::string& name, const Tensors& later) {
    const Tensor& earlier = first.at(name);
    return later.at(name) == earlier && earlier != Tensor(earlier.format(), earlier.shape());
  };
  // Among drawn cases, any other wrong value has cases of its own, as has a kernel that keeps part of its
  // work.
  if (!options.is_replay &&
      std::ranges::none_of(*outputs, [&](const auto& entry) { return is_unchanged(entry.first, *outputs); }))
    return;
  if (std::optional<Failure> failure = wrong_in(other, outputs)) {
    // A broken requirement names no output.
    const auto repeats = [&](const Tensors& later) {
      return failure->tensor.empty() ? later == first : is_unchanged(failure->tensor, later);
    };
    // A wrong result may equal the first by chance, but hardly twice.
    const std::optional<Tensors> third =
        repeats(*outputs) ? call(with_other_data(other), subject, options, verdict) : std::nullopt;
    const bool is_stale = third && repeats(*third);
    if (is_stale || options.is_replay)
      add_stale(std::move(*failure), is_stale, "one with other data at the same addresses", verdict);
  } else if (options.is_replay) {
    if (std::optional<Failure> again = wrong_in(test, call(test, subject, options, verdict)))
      add_stale(std::move(*again), false, "one that follows a call with other data", verdict);
  }
}

}  // namespace lastbit
