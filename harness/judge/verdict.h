// What one check of one case found. A wrong kernel is a verdict, never an exception.
#pragma once

#include <chrono>
#include <set>

#include "harness/judge/pattern.h"
#include "harness/model/config.h"
#include "harness/worker/kernel_trace.h"

namespace lastbit {

inline constexpr int64_t kMostCalls = 1'000'000;

struct Failure {
  enum class Kind {
    wrong_value,
    unwritten,
    stray_write,
    input_changed,
    error,
    fault,
    crash,
    timeout,
    reference_changed,
    improbable,
    varies,
    stream,
    graph,
    now_passes,
    stale
  };

  static constexpr std::array kKindNames{
      "wrong-value", "unwritten", "stray-write", "input-changed",     "error",
      "fault",       "crash",     "timeout",     "reference-changed", "improbable",
      "varies",      "stream",    "graph",       "now-passes",        "stale"};

  Kind kind;
  std::string tensor = {};   // The one concerned, if any.
  std::string symptom = {};  // Tells apart failures of one kind that are unlikely to be one bug.
  std::string headline = {};
  std::vector<Fact> facts = {};
  Pattern pattern = {};
  std::optional<Element> element = {};    // The first of the worst.
  SharedMap map = {};                     // Of this one case.
  Specials specials = {};                 // Of this one case.
  int64_t calls = 1;                      // How many checks of the case it takes to show this again.
  std::optional<Severity> severity = {};  // Of `element`.
  NamedConfigs configs = {};              // Those in which this one case ran.

  std::string kind_name() const { return kKindNames[static_cast<int>(kind)]; }

  // Equal signatures are reported as one finding, and shrinking keeps the signature.
  std::string signature() const { return kind_name() + "/" + tensor + "/" + symptom; }
};

// How tightly ranges held an output, so that a loose check shows.
struct Tightness {
  int64_t elements = 0;
  int64_t pinned = 0;  // Those that accept one or two codes.
};

// A call that hung or was killed, and ended well when it was made again. A busy machine can cause one.
struct Stall {
  Failure failure;
  std::chrono::steady_clock::time_point began;
  std::chrono::steady_clock::time_point ended;
};

struct Verdict {
  std::vector<Failure> failures;
  std::optional<std::string> refusal;  // The kernel's reason, if it did not take the case.

  std::set<std::string> variants;
  std::set<std::string> other_variants;
  NamedConfigs configs;
  std::set<std::string> omitted;  // Outputs that the subject left out, which are not judged.
  // What else was done or seen. A run counts the cases of each: "120 cases <remark>".
  std::set<std::string> remarks;
  std::set<std::string> caveats;  // What a pass does not show.
  std::string suspicion;  // What the subject saw in a call that ended well, which may explain a wrong value.
  std::vector<Stall> stalls;
  std::vector<Statistic> statistics;
  std::vector<std::uint32_t> coverage;
  KernelTrace trace;
  int64_t calls = 0;
  std::uint64_t most_blocks = 0;
  int64_t output_elements = 0;
  int64_t open_elements = 0;                   // Output elements of which the op accepts any code.
  std::map<std::string, Tightness> tightness;  // Of each output that has ranges.
  double seconds = 0;                          // Of the slowest call.
  bool ruined_process = false;
  bool capture_failed = false;  // Of the last call.

  bool passed() const { return failures.empty() && !refusal; }

  const Failure* find(const std::string& signature) const {
    for (const Failure& failure : failures) {
      if (failure.signature() == signature) return &failure;
    }
    return nullptr;
  }
};

}  // namespace lastbit
