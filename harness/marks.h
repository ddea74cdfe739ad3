// Which failures a known failure excuses, beside that of its own case (docs/cases.md, "Known failures").
#pragma once

#include <mutex>

#include "harness/case_file.h"
#include "harness/check.h"
#include "harness/triggers.h"

namespace lastbit {

// Whether the mark is meant for this subject, and for this kind of problem.
bool applies(const KnownFailure& known, const SubjectInfo& subject);
bool applies(const KnownFailure& known, const Problem& problem);

// The marked cases of one op on one subject.
class Marks {
 public:
  Marks(Space space, Subject& subject, CheckOptions options);
  ~Marks();

  // `now` is the verdict of the marked case on the subject. Calls the subject, to learn what the failure
  // needs. A mark that does not apply, or whose case passes, adds nothing.
  void add(const Case& marked, const KnownFailure& known, const Verdict& now);

  // Takes out of `verdict` the problems that have a marked cause, and returns whether it had only those.
  // Where a marked cause hides another, `test` and the problems become those of a case that shows the other
  // alone. It calls the subject a few times. Safe to call from many threads, once all marks are added.
  bool excuse(Case& test, Verdict& verdict);

  // Whether a marked cause has a part in the failure. Shrinking must not turn another bug into a marked one.
  bool has_part_in(const Case& test, const Verdict& verdict);

 private:
  struct Mark;
  struct Failure {
    Case test;
    std::vector<Problem> problems;
  };
  struct Ruling {
    bool is_like_mark = false;
    std::optional<Failure> hidden = {};
  };

  bool excuse(Case& test, std::vector<Problem>& problems, int depth);
  Ruling rule(const Mark& mark, const Case& test, int depth);
  Failure isolate_unlike(const Mark& mark, const Case& test);

  Space space_;
  Subject& subject_;
  CheckOptions options_;
  std::vector<Mark> marks_;
  std::mutex mutex_;
  std::map<const Mark*, Failure> isolated_;
};

}  // namespace lastbit
