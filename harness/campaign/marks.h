// Which failures a known failure excuses, beside that of its own case
// (docs/reference/cases.md, "Known failures").
#pragma once

#include <mutex>

#include "harness/files/case_file.h"
#include "harness/judge/check.h"
#include "harness/shrink/triggers.h"

namespace lastbit {

// Whether the mark is meant for this subject, and for this kind of failure.
bool applies(const KnownFailure& known, const SubjectInfo& subject);
bool applies(const KnownFailure& known, const Failure& failure);

// The marked cases of one op on one subject.
class Marks {
 public:
  Marks(Space space, Subject& subject, CheckOptions options);
  ~Marks();

  // `now` is the verdict of the marked case on the subject. Calls the subject, to learn what the failure
  // needs. A mark that does not apply, or whose case passes, adds nothing. Returns whether a need was found.
  bool add(const Case& marked, const KnownFailure& known, const Verdict& now);

  // Takes out of `verdict` the failures that have a marked cause, and returns whether it had only those.
  // Where a marked cause hides another, `test` and the failures become those of a case that shows the other
  // alone. It calls the subject a few times. Safe to call from many threads, once all marks are added.
  bool excuse(Case& test, Verdict& verdict);

  // Whether a marked cause has a part in the failure. Shrinking must not turn another bug into a marked one.
  bool has_part_in(const Case& test, const Verdict& verdict);

 private:
  struct Mark;
  struct FailingCase {
    Case test;
    std::vector<Failure> failures;
  };
  struct Ruling {
    bool is_like_mark = false;
    std::optional<FailingCase> hidden = {};
  };

  bool excuse(Case& test, std::vector<Failure>& failures, int depth);
  Ruling rule(const Mark& mark, const Case& test, int depth);
  FailingCase isolate_unlike(const Mark& mark, const Case& test);

  Space space_;
  Subject& subject_;
  CheckOptions options_;
  std::vector<Mark> marks_;
  std::mutex mutex_;
  std::map<const Mark*, FailingCase> isolated_;
};

}  // namespace lastbit
