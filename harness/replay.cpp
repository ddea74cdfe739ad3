#include "harness/replay.h"

#include <algorithm>

#include "harness/run_kinds.h"
#include "harness/stopwatch.h"
#include "harness/text.h"

namespace lastbit {
namespace {

std::optional<Problem> compare_with_reference(const SavedCase& saved) {
  if (saved.expected.empty()) return std::nullopt;
  const Tensors now = reference_outputs(saved.test);
  std::optional<Problem> problem;
  for (const auto& entry : saved.expected) {
    const std::string& name = entry.first;
    const Format& format = entry.second.format();
    entry.second.for_each([&](int64_t line, int64_t col) {
      const Code stored = entry.second.at(line, col);
      const Code code = now.at(name).at(line, col);
      if (problem || stored == code || (is_nan(format, stored) && is_nan(format, code))) return;
      problem = {.kind = Problem::Kind::reference_changed,
                 .tensor = name,
                 .headline = "the reference no longer gives the saved result",
                 .facts = {{"saved", describe_element(saved.expected, {name, line, col})},
                           {"reference", describe_element(now, {name, line, col})}}};
    });
  }
  return problem;
}

bool applies(const KnownFailure& known, const SubjectInfo& subject) {
  if (!known.backends.empty()) return std::ranges::count(known.backends, subject.name) > 0;
  return subject.name != "ref" || !subject.plugin.empty();
}

// Takes the problems that are known out of the verdict, and returns whether there were any.
bool excuse(const KnownFailure& known, Verdict& verdict) {
  if (verdict.passed()) {
    verdict.problems.push_back(
        {.kind = Problem::Kind::now_passes,
         .headline = "a known failure now passes",
         .facts = {{"known", known.reason},
                   {"to do", "remove known_failure from the case, or this backend from it"}}});
    return false;
  }
  return std::erase_if(verdict.problems, [&](const Problem& problem) {
           return known.kind.empty() || problem.kind_name() == known.kind;
         }) > 0;
}

}  // namespace

void replay(Campaign& campaign, const std::vector<std::pair<std::string, SavedCase>>& cases_by_path,
            Subject& subject) {
  const Op& op = cases_by_path.front().second.test.op();
  Run summary(op, subject.info(), kReplayed);
  summary.variants_not_run.clear();  // Saved cases do not set out to reach them all.
  std::vector<Finding>& findings = campaign.report().findings;
  const Stopwatch watch;
  for (const auto& [path, saved] : cases_by_path) {
    Verdict verdict = check(saved.test, subject, campaign.options().check);
    const std::optional<KnownFailure>& known = saved.known_failure;
    const bool excused = known && applies(*known, subject.info()) && excuse(*known, verdict);
    if (auto changed = compare_with_reference(saved))
      verdict.problems.insert(verdict.problems.begin(), *changed);
    if (excused && verdict.problems.empty()) {
      ++summary.known_failures;
      summary.notes.push_back(text("known to fail, and does: {}: {}", path, known->reason));
      continue;
    }
    verdict.variants.clear();
    summary.count(saved.test, verdict);
    for (const Problem& problem : verdict.problems) {
      const auto earlier = std::ranges::find_if(findings, [&, &file = path](const Finding& finding) {
        return finding.path == file && finding.problem.signature() == problem.signature();
      });
      if (earlier != findings.end()) {
        earlier->backends.push_back(summary.backend);
        continue;
      }
      std::vector<Fact> setup = describe_case(saved.test);
      if (saved.note != problem.headline) setup.insert(setup.begin(), {"note", saved.note});
      findings.push_back(
          {op.name, {summary.backend}, problem, setup, path, path, campaign.replay_command(path, subject)});
    }
  }
  summary.seconds = watch.seconds();
  campaign.add_run(std::move(summary));
}

}  // namespace lastbit
