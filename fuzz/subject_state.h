// The history of one saved case on one kernel.
#pragma once

#include "harness/judge/verdict.h"
#include "harness/worker/subject.h"

namespace lastbit::fuzz {

struct SubjectState {
  // With no name, it stands for a case that no run has tried yet.
  std::string backend;
  std::string plugin = {};    // As the user spelled it.
  std::string location = {};  // The plugin's absolute path. Version 1 has none.

  Failure::Kind kind = Failure::Kind::error;
  // A pass clears only the failures that it knew of, so copies can be joined in any order.
  int64_t failed = 0;   // When it last failed, in milliseconds since 1970.
  int64_t cleared = 0;  // What `failed` was when it was found to be fixed.
  int64_t passes = 0;   // Checks in a row since `failed`.

  static SubjectState on(const SubjectInfo& subject);

  SubjectInfo subject() const;
  bool is_open() const { return failed > cleared; }
  bool has_key_of(const SubjectState& other) const;
  // Whether this is the same kernel, though perhaps rebuilt or moved.
  bool is_on(const SubjectInfo& subject) const;

  // Takes in another copy of itself.
  void join(const SubjectState& other);
};

}  // namespace lastbit::fuzz
