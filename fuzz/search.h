// Chooses the inputs for one op on one subject, and counts what they did. Not thread-safe.
#pragma once

#include <deque>

#include "fuzz/fuzzer.h"
#include "fuzz/guide.h"
#include "harness/campaign/marks.h"
#include "harness/campaign/pool.h"
#include "harness/campaign/tall_cases.h"

namespace lastbit::fuzz {

class Search {
 public:
  Search(Target target, const FuzzOptions& options, const CheckOptions& check);

  const Space& space() const { return target_.space; }
  Subject& subject() const { return *target_.subject; }
  Marks& marks() { return target_.marks != nullptr ? *target_.marks : marks_; }
  Pool& pool() { return pool_; }
  double usual_seconds() const { return usual_seconds_; }

  // An input of the corpus, to be run before any new one.
  void enqueue(const Input& input) { backlog_.push_back(input); }
  void add_note(std::string note) { run_.notes.push_back(std::move(note)); }

  bool has_more() const { return !backlog_.empty() || new_cases_ < most_new_cases_; }
  // Whichever search is lowest goes next.
  double time_used() const;

  struct Pick {
    Input input;
    bool is_new;
    std::string origin;
    std::optional<std::uint64_t> tall_seed = {};  // Once a run, for cases that no input gives.
  };
  Pick pick();

  void count(const Case& test, const Verdict& verdict, const EdgeCoverage& edges, double seconds);
  void count_excused(double seconds) {
    ++run_.known_failures;
    run_.seconds += seconds;
  }
  void count_tall(const TallCases& tall);
  void note_speed(const Verdict& verdict);
  bool is_new(const std::vector<std::uint32_t>& coverage) const;
  void learn(const Input& input, const std::vector<std::uint32_t>& coverage);

  Run summary() const;

 private:
  Target target_;
  int64_t most_new_cases_;
  Rng rng_;
  std::string seed_text_;
  Run run_;
  Marks marks_;
  Pool pool_;
  std::deque<Input> backlog_;
  std::optional<Guide> guide_;  // From the first case that reports coverage.
  int64_t replayed_ = 0;
  int64_t new_cases_ = 0;
  int64_t mutated_ = 0;
  double usual_seconds_ = 0;
};

}  // namespace lastbit::fuzz
