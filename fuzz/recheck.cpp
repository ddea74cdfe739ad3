#include "fuzz/recheck.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/campaign/pool.h"

namespace lastbit::fuzz {
namespace {

// A failure that comes nine times in ten looks certain when it is shrunk.
constexpr int64_t kLeastPasses = 20;
// Shrinking measures a failure's rate. Without that, enough to see one that strikes 1 check in 500 all but 1
// time in 400.
constexpr int64_t kPassesAtUnknownRate = 3000;

int64_t passes_needed(const Record& record) {
  const bool was_seen_failing = record.updated != 0;
  return std::max<int64_t>(record.failure.calls,
                           was_seen_failing && !record.is_measured() ? kPassesAtUnknownRate : kLeastPasses);
}

int64_t passes_so_far(const Record& record, const SubjectInfo& subject) {
  int64_t least = INT64_MAX;
  for (const SubjectState& state : record.states) {
    if (state.is_open() && state.is_on(subject)) least = std::min(least, state.passes);
  }
  return least;
}

}  // namespace

Recheck recheck(const Record& record, Subject& subject, CheckOptions options,
                const std::function<bool()>& must_stop) {
  const int64_t checks =
      record.is_open_on(subject.info()) ? passes_needed(record) - passes_so_far(record, subject.info()) : 1;
  Recheck result;
  Pool pool;
  // Another case's further calls could meet a marked fault, and the drawn cases show a kernel's state anyway.
  options.is_replay = record.failure.kind == Failure::Kind::stale;
  do {
    options.repeat = result.passes;
    result.verdict = check(record.test, subject, options);
    pool.add(record.test, result.verdict);
  } while (result.verdict.passed() && ++result.passes < checks && !must_stop());
  return result;
}

std::string count_passes(Record& record, const SubjectInfo& subject, const Recheck& result) {
  if (result.verdict.refusal) {
    return text("{} now refuses the case: {}. If that is meant, delete {}", subject.label(),
                *result.verdict.refusal, record.path);
  }
  for (SubjectState& state : record.states) state.passes += state.is_on(subject) ? result.passes : 0;
  const int64_t passes = passes_so_far(record, subject);
  const int64_t needed = passes_needed(record);
  if (passes < needed) {
    // Counts of random choices show a fault only together, and are not stored.
    if (record.failure.kind == Failure::Kind::improbable) record.fail_on(subject, record.failure.kind);
    return text("it has passed {} of the {} checks that it takes to call it fixed", with_commas(passes),
                with_commas(needed));
  }
  record.clear_on(subject);
  return "";
}

void count_failure(Record& record, const SubjectInfo& subject, const Recheck& result) {
  const Failure* same = result.verdict.find(record.failure.signature());
  Failure failure = same != nullptr ? *same : result.verdict.failures.front();
  failure.calls = std::max(failure.calls, record.failure.calls);
  if (same != nullptr) {
    // The maps from before it was shrunk stay.
    failure.pattern = record.failure.pattern;
    failure.pattern += same->pattern;
  }
  // The new failure may only be hiding the first.
  record.keep |= same == nullptr;
  // It has become intermittent, at a rate that is still to be measured.
  record.shrunk &= result.passes == 0 || failure.calls > 1;
  record.failure = std::move(failure);
  record.fail_on(subject, record.failure.kind);
}

}  // namespace lastbit::fuzz
