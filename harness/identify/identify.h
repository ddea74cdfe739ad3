// Finds the conventions that a kernel has built in, by probing it as a black box (docs/guides/identify.md).
#pragma once

#include "harness/judge/check.h"
#include "harness/model/space.h"
#include "harness/report/report.h"

namespace lastbit {

inline constexpr int kIdentificationVersion = 1;

// An element that the kernel returned, beside what a setting would have put there.
struct Contrast {
  std::string returned;  // "q[0, 3] = 0x78 (256)"
  std::string setting;   // "rule=ceil"
  std::string expected;
};

// A small input that was run on the kernel.
struct Witness {
  Case test;
  std::vector<Contrast> contrasts;
};

// What the probes say about one convention.
struct Reading {
  enum class Kind {
    told,
    open,      // No probe tells the `values` apart.
    unmatched  // The kernel follows no candidate. The first of `values` is the nearest.
  };

  std::string name;
  std::string help;
  Kind kind = Kind::told;
  std::vector<std::string> values = {};
  int64_t telling = 0;   // Probes on which the first value and another candidate differ,
  int64_t agreeing = 0;  // and those of them on which the kernel sides with the first value.
  std::vector<Witness> witnesses = {};
};

struct NearPreset {
  std::string name;
  std::vector<std::string> differences = {};  // Its settings that the kernel does not follow.
  std::map<std::string, int64_t> known = {};  // Unexplained probes, by the known deviation that fits them.
};

struct Identification {
  std::string op;
  std::string backend;
  std::string call;  // The parameters that the kernel was given, but for extents.
  std::vector<Reading> readings = {};
  std::vector<NearPreset> presets = {};    // Those with the fewest differences.
  std::vector<std::string> settings = {};  // What to add to a `check` of this kernel.

  int64_t probes = 0;       // That the kernel answered.
  int64_t unexplained = 0;  // Those with an element that the conventions found do not account for.
  std::optional<Witness> unexplained_example = {};
  std::map<std::string, int64_t> refusals = {};  // By reason.
  std::map<std::string, int64_t> failures = {};  // Errors, crashes and stray writes, by message.
  std::set<std::string> omitted = {};            // Outputs that the kernel left out.
  bool is_of_dump = false;                       // The probes are then its parts.

  // `finding` if anything is unexplained or failed.
  Status status() const;
};

struct IdentifyOptions {
  CheckOptions check = {};
  std::uint64_t seed = 0;
  int64_t probes = 400;  // Fewer are made if they must be large.
};

// `space` says how to call the kernel and what it can take. A convention that it gives is passed on, but not
// taken on trust. Throws if the op has no conventions, or the kernel answers no probe.
Identification identify(const Space& space, Subject& subject, const IdentifyOptions& options = {});

struct Dump;

// The same from one recorded call, which tells only what its data happens to show.
Identification identify(const Dump& dump, const IdentifyOptions& options = {});

std::string to_text(const Identification& found);
std::string to_json(const Identification& found);

}  // namespace lastbit
