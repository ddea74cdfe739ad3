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

Case with_other_data(Case test) {
  const std::string main = test.specs().front().name;
  for (auto& [name, input] : test.inputs) {
    // Other integers are sizes and masks.
    if (name != main && input.format().is_integer()) continue;
    const unsigned repeated = test.layout(name).nesting.repeated;
    input = other_than(input);
    repeat_along(repeated, input);
  }
  return test;
}

}  // namespace

std::optional<Failure> call_with_other_data(const Case& test, const Tensors& first, Subject& subject,
                                            const CheckOptions& options, Verdict& verdict) {
  const int64_t elements = test.shape().elements();
  const bool picked =
      options.is_replay || cost_of(test.params) <= kAlwaysUpTo || is_picked_for_extra_checks(test);
  if (!picked || elements == 0 || !test.zero_gaps.empty() || subject.info().is_reference) return std::nullopt;
  const Case other = with_other_data(test);
  Verdict aside;
  const std::optional<Tensors> outputs = run_once(other, subject, options, kPoisons[0], aside);
  add_calls(aside, verdict);
  if (!outputs) return std::nullopt;

  // Among drawn cases, a kernel that keeps only part of its work fails the next case of that shape.
  const auto is_unchanged = [&](const std::string& name) { return outputs->at(name) == first.at(name); };
  if (!options.is_replay &&
      std::ranges::none_of(*outputs, [&](const auto& entry) { return is_unchanged(entry.first); }))
    return std::nullopt;
  const Expectations want = expectations(other.call(&*outputs));
  std::optional<Failure> failure = judge(other, want, {&*outputs, kPoisons[0]});
  if (!failure) return std::nullopt;
  // A wrong result may equal the first by chance, but hardly twice. Zeros are what any fault leaves.
  const Tensor& earlier = first.at(failure->tensor);
  bool is_stale = is_unchanged(failure->tensor) && earlier != Tensor(earlier.format(), earlier.shape());
  if (is_stale) {
    const std::optional<Tensors> again =
        run_once(with_other_data(other), subject, options, kPoisons[0], aside = {});
    add_calls(aside, verdict);
    is_stale = again && again->at(failure->tensor) == earlier;
  }
  // Any other wrong value is an ordinary fault, which has cases of its own.
  if (!options.is_replay && !is_stale) return std::nullopt;
  failure->kind = Failure::Kind::stale;
  failure->symptom.clear();
  failure->headline =
      is_stale ? failure->tensor + " is that of an earlier call" : failure->headline + ", in a later call";
  failure->facts.insert(
      failure->facts.begin(),
      {"later", "this is in a second call, with other data at the same addresses. The first was right"});
  return failure;
}

}  // namespace lastbit
