#include "harness/dump/dump_judge.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/judge/judge.h"
#include "harness/judge/tally.h"

namespace lastbit {
namespace {

// Data is judged against the scales that came with it. If they are missing, any legal one may have been used.
void accept_under_other_scales(const Observation& recorded, Expectations& want) {
  TensorSpecs scales = recorded.test.specs();
  std::erase_if(scales, [&](const TensorSpec& spec) { return !spec.is_scale; });
  if (std::ranges::none_of(
          scales, [&](const TensorSpec& spec) { return want[spec.name].count_pinned().has_value(); }))
    return;
  for (const int step : {-1, 0, 1}) {
    Tensors outputs = completed(recorded.outputs, recorded.omitted, want);
    for (const TensorSpec& spec : scales) {
      if (!recorded.omitted.contains(spec.name)) continue;
      const Expected& legal = want[spec.name];
      outputs.at(spec.name).generate([&](int64_t line, int64_t col) {
        const Code own = legal.codes().at(line, col);
        const Code next = (own + step) & spec.format->storage_mask();
        return legal.accepts(line, col, next) ? next : own;
      });
    }
    const Expectations other = expectations(recorded.test.call(&outputs));
    for (const auto& [name, output] : recorded.outputs) {
      output.for_each(
          [&, &got = output, &ours = want[name], &theirs = other[name]](int64_t line, int64_t col) {
            const Code code = got.at(line, col);
            if (!ours.accepts(line, col, code) && theirs.accepts(line, col, code))
              ours.or_exactly(line, col, code);
          });
    }
  }
}

}  // namespace

Expectations expectations_of(const Observation& recorded) {
  if (!recorded.lacks_scales()) return expectations(recorded.test.call(&recorded.outputs));
  Expectations want = expectations(recorded.test.call());
  accept_under_other_scales(recorded, want);
  return want;
}

Verdict verdict_on(const Observation& recorded, const Expectations& want) {
  const Case& test = recorded.test;
  Verdict verdict;
  verdict.omitted = recorded.omitted;
  tally_outputs(want, recorded.outputs, verdict);

  const Tensors filled =
      recorded.omitted.empty() ? Tensors() : completed(recorded.outputs, recorded.omitted, want);
  const Tensors& outputs = recorded.omitted.empty() ? recorded.outputs : filled;
  if (auto failure = judge_objections(want)) {
    verdict.failures.push_back(std::move(*failure));
    return verdict;
  }
  std::set<std::string> scales;
  for (const TensorSpec& spec : test.specs()) {
    if (!recorded.outputs.contains(spec.name)) continue;
    if (want[spec.name].must_be_untouched())
      fail("this call must leave {} alone, which a dump cannot show", spec.name);
    if (spec.is_scale) scales.insert(spec.name);
    if (auto failure = judge_output(test, spec, want[spec.name], {&outputs, Poison::ones}))
      verdict.failures.push_back(std::move(*failure));
  }
  // A wrong scale, however near, explains wrong codes in its block. It does not explain a NaN.
  std::ranges::stable_sort(verdict.failures, {}, [&](const Failure& failure) {
    return std::tuple(failure.severity != Severity::nan, !scales.contains(failure.tensor),
                      failure.severity != Severity::far);
  });

  if (verdict.failures.empty() && test.op().statistics) tally_statistics(test.call(&outputs), {}, verdict);
  return verdict;
}

}  // namespace lastbit
