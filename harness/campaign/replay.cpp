#include "harness/campaign/replay.h"

#include <algorithm>

#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/campaign/pool.h"
#include "harness/draw/in_space.h"
#include "harness/judge/arena.h"
#include "harness/model/legal_inputs.h"
#include "harness/shrink/allowance_hint.h"

namespace lastbit {
namespace {

std::optional<Failure> compare_with_reference(const SavedCase& saved) {
  if (saved.expected.empty()) return std::nullopt;
  const Tensors now = reference_outputs(saved.test);
  std::optional<Failure> failure;
  for (const auto& entry : saved.expected) {
    const std::string& name = entry.first;
    const Format& format = entry.second.format();
    entry.second.for_each([&](int64_t line, int64_t col) {
      const Code stored = entry.second.at(line, col);
      const Code code = now.at(name).at(line, col);
      if (failure || stored == code || (is_nan(format, stored) && is_nan(format, code))) return;
      failure = {.kind = Failure::Kind::reference_changed,
                 .tensor = name,
                 .headline = "the reference no longer gives the saved result",
                 .facts = {{"saved", describe_element(saved.expected, {name, line, col})},
                           {"reference", describe_element(now, {name, line, col})}}};
    });
  }
  return failure;
}

// Takes the failures that are known out of the verdict, and returns whether there were any.
bool excuse(const KnownFailure& known, Verdict& verdict) {
  if (verdict.passed()) {
    verdict.failures.push_back(
        {.kind = Failure::Kind::now_passes,
         .headline = "a known failure now passes",
         .facts = {{"known", known.reason},
                   {"to do", "remove known_failure from the case, or this backend from it"}}});
    return false;
  }
  return std::erase_if(verdict.failures, [&](const Failure& failure) { return applies(known, failure); }) > 0;
}

// Only the large tier makes these. A tall case of any run is far smaller.
bool is_huge(const Case& test) {
  return std::ranges::any_of(
      plan_invocation(test, Poison::ones).large_tensors, [](const LargeTensor& large_tensor) {
        return !large_tensor.has_more_elements || large_tensor.bytes > int64_t{1} << 30;
      });
}

}  // namespace

void replay(Campaign& campaign, const SavedCases& cases, Subject& subject, Marks* marks, const Space* space) {
  const Op& op = cases.front().second.test.op();
  Run summary(op, subject.info(), "replayed", Run::Kind::saved);
  CheckOptions options = campaign.options().check;
  // A known failure could strike the other data too.
  options.is_replay =
      std::ranges::none_of(cases, [](const auto& entry) { return entry.second.known_failure.has_value(); });
  summary.variants_not_run.clear();  // Saved cases do not set out to reach them all.
  std::vector<Finding>& findings = campaign.report().findings;
  const Stopwatch watch;
  for (const auto& [path, saved] : cases) {
    Verdict verdict = check_repeatedly(saved.test, subject, options, saved.calls);
    const std::optional<KnownFailure>& known = saved.known_failure;
    if (known && marks != nullptr) marks->add(saved.test, *known, verdict);
    const bool excused = known && applies(*known, subject.info()) && excuse(*known, verdict);
    if (auto changed = compare_with_reference(saved))
      verdict.failures.insert(verdict.failures.begin(), *changed);
    if (excused && verdict.failures.empty()) {
      ++summary.known_failures;
      summary.notes.push_back(text("known to fail, and does: {}: {}", path, known->reason));
      continue;
    }
    if (verdict.refusal && verdict.failures.empty()) {
      summary.caveats.insert(
          text("the saved case {} was refused, so its bug may remain: {}", path, *verdict.refusal));
      summary.lacks_a_main_part = true;
    }
    verdict.variants.clear();
    verdict.other_variants.clear();
    summary.count(saved.test, verdict);
    for (Failure& failure : verdict.failures) {
      const auto earlier = std::ranges::find_if(findings, [&, &file = path](const Finding& finding) {
        return finding.path == file && finding.failure.signature() == failure.signature();
      });
      if (earlier != findings.end()) {
        earlier->subjects.push_back(subject.info());
        continue;
      }
      add_allowance_hint(saved.test, space != nullptr ? some_drawn_cases(*space) : OtherCases(), subject,
                         campaign.options().check, failure);
      std::vector<Fact> setup = describe_case(saved.test);
      if (saved.note != failure.headline) setup.insert(setup.begin(), {"note", saved.note});
      findings.push_back(
          {op.name, {subject.info()}, failure, setup, path, path, campaign.replay_command(path, subject)});
    }
  }
  summary.seconds = watch.seconds();
  campaign.add_run(std::move(summary));
}

void replay_then_draw(Campaign& campaign, const Space& space, SavedCases saved, Subject& subject, bool large,
                      const std::function<void(Marks&)>& draw) {
  Report& report = campaign.report();
  std::erase_if(saved, [&](const auto& entry) {
    Case test = entry.second.test;
    const std::string misfit = test.op().definition ? adopt(*space.op, test) : "";
    if (!misfit.empty())
      report.not_run.push_back(text("the saved case {}, which is kept: {}", entry.first, misfit));
    return !misfit.empty();
  });
  for (auto& [path, one] : saved) {
    if (one.test.op().name != space.op->name || space.op->definition) continue;
    // A case may have been saved for another form of the op, and still be the same call.
    const Params same(*space.op, one.test.params);
    if (Params(one.test.op(), same) == one.test.params) one.test.params = same;
  }
  const auto excluded = std::erase_if(saved, [&](const auto& entry) {
    const Case& test = entry.second.test;
    return !in_space(space, test) || !campaign.options().rotation.allows(test.config) ||
           (!large && is_huge(test));
  });
  if (excluded > 0) {
    report.not_run.push_back(counted(excluded, "saved case") +
                             " of this test, which its present parameters and preconditions rule out");
  }
  Marks marks(space, subject, campaign.options().check);
  if (saved.empty()) return draw(marks);
  replay(campaign, saved, subject, &marks, &space);
  if (report.status() == Status::finding) return;
  if (report.status() == Status::passed) return draw(marks);
  // A kernel may be mended by refusing what it got wrong. So that is a caveat of the new cases' run.
  const Run refused = std::move(report.runs.back());
  report.runs.pop_back();
  draw(marks);
  report.runs.back().caveats.insert(refused.caveats.begin(), refused.caveats.end());
  report.runs.back().lacks_a_main_part = true;
}

}  // namespace lastbit
