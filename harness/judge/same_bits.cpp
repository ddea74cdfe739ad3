#include "harness/judge/same_bits.h"

#include "harness/base/text.h"
#include "harness/judge/judge.h"
#include "harness/judge/run_once.h"
#include "harness/judge/tally.h"

namespace lastbit {
namespace {

// The op's expectations say only which elements are open.
Expectations expecting_bits(const Case& test, const Tensors& outputs, const std::set<std::string>& omitted) {
  const Expectations legal = expectations(test.call(&outputs));
  Expectations want;
  for (const auto& entry : outputs) {
    const std::string& name = entry.first;
    const Tensor& output = entry.second;
    want.add(name, output.format(), output.shape(), false);
    Expected& expected = want[name];
    const Expected& by_op = legal[name];
    if (by_op.must_be_untouched()) {
      expected.untouched();
      continue;
    }
    const bool is_omitted = omitted.contains(name);
    output.for_each([&](int64_t line, int64_t col) {
      if (is_omitted || by_op.is_open(line, col)) return expected.anything(line, col, output.at(line, col));
      expected.exactly(line, col, output.at(line, col));
    });
  }
  return want;
}

// One kernel's outputs under each poison.
struct Twice {
  Tensors first;
  Tensors second;

  std::optional<Failure> judged(const Case& test, const Expectations& want) const {
    const Returned one{&first, kPoisons[0]};
    const Returned two{&second, kPoisons[1]};
    std::optional<Failure> failure = judge(test, want, one, two);
    return failure ? failure : judge(test, want, two, one);
  }
};

std::optional<Twice> run_twice(const Case& test, Subject& subject, const CheckOptions& options,
                               Verdict& verdict) {
  std::optional<Tensors> first = run_once(test, subject, options, kPoisons[0], verdict);
  if (!first) return std::nullopt;
  std::optional<Tensors> second = run_once(test, subject, options, kPoisons[1], verdict);
  if (!second || !verdict.failures.empty()) return std::nullopt;
  return Twice{std::move(*first), std::move(*second)};
}

void blame_baseline(const Subject& baseline, Verdict& verdict) {
  for (Failure& failure : verdict.failures) {
    failure.headline = text("in the old kernel, {}: {}", baseline.info().name, failure.headline);
    failure.symptom += "/old";
  }
}

}  // namespace

void require_same_bits(const Case& test, Subject& baseline, Subject& subject, const CheckOptions& options,
                       Verdict& verdict) {
  const std::optional<Twice> before = run_twice(test, baseline, options, verdict);
  if (!before) return blame_baseline(baseline, verdict);
  verdict.coverage.clear();  // The new kernel's guides a search.
  const std::optional<Twice> after = run_twice(test, subject, options, verdict);
  if (!after) return;
  if (options.observe) options.observe(after->first);

  const Expectations want = expecting_bits(test, before->first, verdict.omitted);
  tally_outputs(want, after->first, verdict);
  if (std::optional<Failure> failure = before->judged(test, want)) {
    if (failure->kind == Failure::Kind::wrong_value) {
      failure->kind = Failure::Kind::varies;
      failure->headline = failure->tensor + " varies between repeats";
    }
    verdict.failures.push_back(std::move(*failure));
    return blame_baseline(baseline, verdict);
  }
  if (std::optional<Failure> failure = after->judged(test, want)) {
    if (failure->kind == Failure::Kind::wrong_value)
      failure->headline = text("{} differs from that of {}", failure->tensor, baseline.info().name);
    verdict.failures.push_back(std::move(*failure));
  }
}

}  // namespace lastbit
