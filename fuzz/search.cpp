#include "fuzz/search.h"

#include "harness/base/text.h"

namespace lastbit::fuzz {

Search::Search(Target target, const FuzzOptions& options, const CheckOptions& check)
    : target_(std::move(target)),
      most_new_cases_(options.new_cases),
      rng_(hash(hash(hash(options.seed, options.shard), space().op->name), subject().info().name)),
      seed_text_(text("seed {}", options.seed) +
                 (options.shards > 1 ? text(", shard {}/{}", options.shard, options.shards) : "")),
      run_(*space().op, subject().info(), "fuzzed from " + seed_text_),
      marks_(space(), subject(), check) {}

double Search::time_used() const {
  // Guided code is slower, and is where new paths come from. A device is the real thing.
  constexpr double kLargerShare = 4;
  return run_.seconds / (guide_ || !run_.device.empty() ? kLargerShare : 1);
}

Search::Pick Search::pick() {
  if (!backlog_.empty()) {
    ++replayed_;
    Pick known{std::move(backlog_.front()), false, "an input of the corpus"};
    backlog_.pop_front();
    return known;
  }
  const std::string origin = text("fuzzed case {} of {}", ++new_cases_, seed_text_);
  // A quick look at a kernel has none.
  constexpr int64_t kCasesBeforeTall = 28;
  constexpr int64_t kMostTallCases = 4;
  if (space().user_kernel && new_cases_ == kCasesBeforeTall && most_new_cases_ >= new_cases_ + kMostTallCases)
    return {padded({}, rng_), true, origin, rng_.next()};
  // Most bugs of values take no path of their own, so half of the cases are fresh draws.
  if (guide_ && guide_->can_mutate() && rng_.one_in(2)) {
    ++mutated_;
    return {padded(guide_->mutate(), rng_), true, origin};
  }
  return {padded({}, rng_), true, origin};
}

void Search::count(const Case& test, const Verdict& verdict, const EdgeCoverage& edges, double seconds) {
  run_.count(test, verdict);
  run_.seconds += seconds;
  if (!verdict.refusal) run_.edges += edges;
}

void Search::count_tall(const TallCases& tall) {
  new_cases_ += std::ssize(tall.cases);
  run_.notes.insert(run_.notes.end(), tall.left_out.begin(), tall.left_out.end());
}

void Search::note_speed(const Verdict& verdict) {
  if (!verdict.ruined_process) usual_seconds_ = std::max(usual_seconds_, verdict.seconds);
}

bool Search::is_new(const std::vector<std::uint32_t>& coverage) const {
  return !coverage.empty() && (!guide_ || !guide_->has_seen(coverage));
}

void Search::learn(const Input& input, const std::vector<std::uint32_t>& coverage) {
  if (!guide_) guide_.emplace(rng_.next());
  guide_->learn(input, coverage);
}

Run Search::summary() const {
  Run run = run_;
  pool_.conclude(run);
  std::string how = "unguided, as this backend reports no coverage";
  if (guide_) {
    how = text("{} of code covered; ", counted(guide_->blocks_covered(), "block"));
    how += guide_->can_mutate() ? text("{} mutated by libFuzzer", counted(mutated_, "case"))
                                : "unguided, as this build has no libFuzzer";
  }
  how += text("; {} from the corpus", with_commas(replayed_));
  if (!backlog_.empty()) how += text(", and no time for {} more", with_commas(std::ssize(backlog_)));
  if (run.known_failures > 0) how += "; " + counted(run.known_failures, "known failure");
  run.notes.insert(run.notes.begin(), how);
  return run;
}

}  // namespace lastbit::fuzz
