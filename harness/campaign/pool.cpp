#include "harness/campaign/pool.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/judge/statistics.h"

namespace lastbit {

void Pool::add(const Case& test, Verdict& verdict) {
  ++cases_;
  calls_ += verdict.calls;
  add_stalls(verdict);
  add_statistics(verdict);
  if (test.shape().elements() > 0) add_outline(test, verdict);
}

void Pool::add_stalls(Verdict& verdict) {
  for (const Stall& stall : verdict.stalls) {
    if (stall.began >= stalled_until_) ++stalls_;
    stalled_until_ = std::max(stalled_until_, stall.ended);
  }
  if (verdict.stalls.empty()) return;
  if (stalls_ == 1) {
    verdict.remarks.insert("timed out or were killed once, and ended when called again");
    return;
  }
  Failure failure = verdict.stalls.back().failure;
  failure.headline += " now and then";
  failure.symptom = "now and then";
  failure.facts.push_back(
      {"rate", text("{} of {}, at different times. Each ended well when it was made again",
                    with_commas(stalls_), counted(calls_, "call"))});
  failure.calls = calls_to_show(stalls_, cases_);
  verdict.failures.push_back(std::move(failure));
}

void Pool::add_statistics(Verdict& verdict) {
  constexpr std::size_t kMostSums = 256;
  if (verdict.statistics.empty()) return;
  had_enough_trials_ = had_enough_trials_ == true || has_enough_trials(verdict.statistics.front());
  const auto first =
      std::ranges::find_if(verdict.statistics, [](const Statistic& one) { return one.source.has_value(); });
  if (first == verdict.statistics.end() || !verdict.failures.empty()) return;
  const std::pair due{first->least_share, first->most_share};
  if ((sums_.size() == kMostSums && !sums_.contains(due)) || !sources_.insert(*first->source).second) return;

  std::vector<Statistic>& sums = sums_[due];
  for (const Statistic& one : std::span(first, verdict.statistics.end())) {
    const auto sum = std::ranges::find(sums, one.hit, &Statistic::hit);
    if (sum == sums.end()) {
      sums.push_back(one);
    } else {
      sum->trials += one.trials;
      sum->hits += one.hits;
    }
  }
  had_enough_trials_ = had_enough_trials_ == true || has_enough_trials(sums.front());
  std::optional<Failure> failure = judge_statistics(sums);
  // Only a case that adds to the counts can show them again.
  if (!failure || first->trials == 0) return;
  failure->facts.push_back({"pooled", "these counts are over many cases, each with a seed of its own"});
  failure->calls = calls_to_show(first->trials, sums.front().trials);
  verdict.failures.push_back(std::move(*failure));
  sums.clear();
}

void Pool::add_outline(const Case& test, Verdict& verdict) {
  const Outline outline(test);
  const bool is_refused = verdict.refusal && verdict.failures.empty();
  census_->add(outline);
  if (is_refused && refused_.size() < Census::kMostOutlines) refused_.push_back(outline);
  for (Failure& failure : verdict.failures) failure.pattern.add_outline(outline, census_);
  for (const std::size_t i : test.op().extents()) {
    Value& most = (is_refused ? most_refused_ : most_judged_)[test.op().params[i].name];
    most = std::max(most, outline.params.at(i));
  }
}

void Pool::conclude(Run& run) const {
  if (const std::string common = census_->common_to(refused_); !common.empty())
    run.caveats.insert("every refused case has " + common);
  for (const auto& [extent, refused] : most_refused_) {
    if (!most_judged_.contains(extent) || refused < 2 * most_judged_.at(extent)) continue;
    run.caveats.insert(
        text("every case with {} over {} was refused", extent, with_commas(most_judged_.at(extent))));
    run.lacks_a_main_part = true;
  }
  if (had_enough_trials_ == false && run.failed == 0) {
    run.caveats.insert(
        "too few random choices were seen to judge their rate: use more cases, or larger ones");
    run.lacks_a_main_part = true;
  }
}

Verdict check_repeatedly(const Case& test, Subject& subject, CheckOptions options, int64_t calls) {
  Pool pool;
  Verdict verdict;
  for (options.repeat = 0; options.repeat < calls && verdict.passed(); ++options.repeat) {
    verdict = check(test, subject, options);
    pool.add(test, verdict);
  }
  for (Failure& failure : verdict.failures) failure.calls = std::max(failure.calls, calls);
  return verdict;
}

}  // namespace lastbit
