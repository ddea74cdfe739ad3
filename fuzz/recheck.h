// Runs the findings of earlier runs again, and decides which of them are fixed.
#pragma once

#include "fuzz/record.h"
#include "harness/judge/check.h"

namespace lastbit::fuzz {

struct Recheck {
  Verdict verdict;  // Of the last check.
  int64_t passes = 0;
};

// Checks the case until it fails, is refused, or has passed often enough to count as fixed. At least once.
Recheck recheck(const Record& record, Subject& subject, CheckOptions options,
                const std::function<bool()>& must_stop);

// Adds the passes to the record, which is open on the subject, and clears it if they are enough. Otherwise
// returns why they are not.
std::string count_passes(Record& record, const SubjectInfo& subject, const Recheck& result);

// Makes the record say how its case fails now.
void count_failure(Record& record, const SubjectInfo& subject, const Recheck& result);

}  // namespace lastbit::fuzz
