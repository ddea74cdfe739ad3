#include "harness/campaign/marks.h"

#include <algorithm>
#include <cmath>

#include "harness/draw/in_space.h"
#include "harness/judge/run_once.h"
#include "harness/shrink/same_cause.h"
#include "harness/shrink/shrink.h"
#include "harness/worker/sanitizers.h"

namespace lastbit {

// How one element is wrong.
struct Miss {
  enum class Manner { should_be_nan, nan, infinite, zero, near, far };
  enum class Place { ordinary, overflow, underflow };

  std::string tensor;
  Manner manner;
  Place place;  // Of the expected value, in its format.

  auto operator<=>(const Miss&) const = default;

  // An error of any size may happen to be small.
  bool covers(const Miss& other) const {
    const bool is_milder = manner == Manner::far && other.manner >= Manner::zero;
    return tensor == other.tensor && (manner == other.manner || is_milder) &&
           (place == Place::ordinary || place == other.place);
  }
};

namespace {

// Each level takes one trigger away, so this many marked causes may meet in one case.
constexpr int kMostCauses = 6;
constexpr int kChecksToSeeAPass = 20;
constexpr double kSecondsToIsolate = 20;

Miss::Manner manner_of(const Format& format, Code expected, Code actual) {
  using enum Miss::Manner;
  const Severity severity = severity_of(format, expected, actual);
  if (severity == Severity::nan) return is_nan(format, expected) ? should_be_nan : nan;
  if (std::isinf(decode(format, actual))) return infinite;
  if (decode(format, actual) == 0) return zero;
  return severity == Severity::near ? near : far;
}

Miss::Place place_of(const Format& format, Code expected) {
  using enum Miss::Place;
  if (format.kind != Format::Kind::floating) return ordinary;
  const double magnitude = std::abs(decode(format, expected));
  if (magnitude >= max_finite(format)) return overflow;
  return magnitude > 0 && magnitude < pow2(format.emin()) ? underflow : ordinary;
}

// Of all outputs, where a verdict tells of the first wrong element alone.
std::set<Miss> misses_of(const Case& test, Subject& subject, const CheckOptions& options) {
  Verdict verdict;
  const std::optional<Tensors> outputs = run_once(test, subject, options, kPoisons[0], verdict);
  std::set<Miss> misses;
  if (!outputs) return misses;
  const Expectations want = expectations(test.call(&*outputs));
  for (const auto& entry : *outputs) {
    const Tensor& got = entry.second;
    const Expected& expected = want[entry.first];
    if (expected.must_be_untouched() || verdict.omitted.contains(entry.first)) continue;
    got.for_each([&](int64_t line, int64_t col) {
      if (expected.accepts(line, col, got.at(line, col))) return;
      const Code code = expected.codes().at(line, col);
      misses.insert(
          {entry.first, manner_of(got.format(), code, got.at(line, col)), place_of(got.format(), code)});
    });
  }
  return misses;
}

// A wrong scale spoils its block in any manner, so only the misses of one tensor count.
bool has_unmarked(const std::set<Miss>& misses, const std::string& tensor, const auto& marks) {
  return std::ranges::any_of(misses, [&](const Miss& miss) {
    return miss.tensor == tensor &&
           std::ranges::none_of(marks, [&](const auto& mark) { return mark.covers(miss); });
  });
}

}  // namespace

bool applies(const KnownFailure& known, const SubjectInfo& subject) {
  if (known.backends.empty()) return subject.name != "ref" || !subject.plugin.empty();
  return std::ranges::any_of(known.backends, [&](const std::string& name) {
    return subject.name == name || subject.name == name + std::string(kSanitizedSuffix);
  });
}

bool applies(const KnownFailure& known, const Failure& failure) {
  return known.kind.empty() || failure.kind_name() == known.kind;
}

struct Marks::Mark {
  Case test;
  Failure failure;
  std::vector<Trigger> triggers;
  std::set<Miss> misses;  // Empty unless values are wrong.

  bool may_explain(const Case& other, const Failure& its) const {
    // The symptom of a wrong value is that of the first element alone.
    return its.kind == failure.kind && its.tensor == failure.tensor &&
           (its.element || its.symptom == failure.symptom) && needs_no_more_than(test, other);
  }

  bool covers(const Miss& miss) const {
    return std::ranges::any_of(misses, [&](const Miss& own) { return own.covers(miss); });
  }

  // Which inputs overflow or underflow depends on scales and formats, so the result is the surer sign.
  bool is_out_of_range_like(const std::set<Miss>& others) const {
    return !others.empty() && std::ranges::count(misses, Miss::Place::ordinary, &Miss::place) == 0 &&
           std::ranges::all_of(others, [&](const Miss& miss) { return covers(miss); });
  }
};

Marks::Marks(Space space, Subject& subject, CheckOptions options)
    : space_(std::move(space)), subject_(subject), options_(std::move(options)) {}

Marks::~Marks() = default;

bool Marks::add(const Case& marked, const KnownFailure& known, const Verdict& now) {
  if (!applies(known, subject_.info())) return false;
  bool has_need = false;
  for (const Failure& failure : now.failures) {
    if (!applies(known, failure)) continue;
    const auto passes = [&](const Case& test) {
      const Verdict verdict = check(test, subject_, options_);
      return !verdict.refusal && std::ranges::count(verdict.failures, failure.kind, &Failure::kind) == 0;
    };
    const bool has_misses = failure.kind == Failure::Kind::wrong_value && failure.element;
    marks_.push_back({marked, failure,
                      failure.calls > 1 ? std::vector<Trigger>() : find_triggers(marked, space_, passes),
                      has_misses ? misses_of(marked, subject_, options_) : std::set<Miss>()});
    has_need |= !marks_.back().triggers.empty();
  }
  return has_need;
}

bool Marks::excuse(Case& test, Verdict& verdict) {
  return !verdict.failures.empty() && excuse(test, verdict.failures, 0);
}

bool Marks::has_part_in(const Case& test, const Verdict& verdict) {
  if (marks_.empty() || verdict.failures.empty()) return false;
  Case shown = test;
  std::vector<Failure> failures = verdict.failures;
  return excuse(shown, failures, 0) || shown != test;
}

bool Marks::excuse(Case& test, std::vector<Failure>& failures, int depth) {
  std::vector<Failure> unexcused;
  std::optional<FailingCase> hidden;
  for (const Failure& failure : failures) {
    bool is_excused = false;
    for (const Mark& mark : marks_) {
      if (is_excused || depth == kMostCauses || !mark.may_explain(test, failure)) continue;
      Ruling ruling = rule(mark, test, depth);
      is_excused = ruling.is_like_mark && !ruling.hidden;
      if (ruling.hidden) hidden = std::move(ruling.hidden);
    }
    if (!is_excused) unexcused.push_back(failure);
  }
  failures = std::move(unexcused);
  if (hidden && failures.size() == 1) {
    test = std::move(hidden->test);
    failures = std::move(hidden->failures);
  }
  return failures.empty();
}

Marks::Ruling Marks::rule(const Mark& mark, const Case& test, int depth) {
  if (test == mark.test) return {true};
  if (mark.failure.calls > 1) {
    // One pass says nothing of what an intermittent failure needs. It tells it from a certain one, though.
    for (int i = 0; i < kChecksToSeeAPass; ++i) {
      if (check(test, subject_, options_).passed()) return {true};
    }
    return {};
  }
  const std::set<Miss> misses = mark.misses.empty() ? std::set<Miss>() : misses_of(test, subject_, options_);
  if (mark.is_out_of_range_like(misses)) return {true};

  std::vector<Case> twins;
  for (const Trigger& trigger : mark.triggers) {
    std::optional<Case> twin = trigger.removed_from(test);
    if (!twin) return {};
    if (in_space(space_, *twin)) twins.push_back(std::move(*twin));
  }
  bool has_passed = false;
  for (Case& twin : twins) {
    Verdict verdict = check(twin, subject_, options_);
    if (!excuse(twin, verdict.failures, depth + 1))
      return {true, FailingCase{std::move(twin), std::move(verdict.failures)}};
    has_passed |= !verdict.refusal;
  }
  // Another bug of the same values went away with the trigger. A bad tail or address has no one manner.
  if (has_passed && std::ranges::all_of(mark.triggers, &Trigger::is_in_values) &&
      has_unmarked(misses, mark.failure.tensor, marks_))
    return {true, isolate_unlike(mark, test)};
  return {has_passed};
}

// Once for each mark, as all such cases would be taken for one bug in any case.
Marks::FailingCase Marks::isolate_unlike(const Mark& mark, const Case& test) {
  const std::lock_guard lock(mutex_);
  if (const auto found = isolated_.find(&mark); found != isolated_.end()) return found->second;
  const auto still_fails = [&](const Case& smaller) {
    return has_unmarked(misses_of(smaller, subject_, options_), mark.failure.tensor, marks_);
  };
  Case smallest = shrink(test, space_, still_fails, kSecondsToIsolate).smallest;
  std::vector<Failure> failures = check(smallest, subject_, options_).failures;
  if (failures.empty()) return {test, {mark.failure}};  // It does not fail every time.
  return isolated_.emplace(&mark, FailingCase{std::move(smallest), std::move(failures)}).first->second;
}

}  // namespace lastbit
