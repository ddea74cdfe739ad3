// The saved form of a case (docs/cases.md). Every later release must read every version written so far.
#pragma once

#include "harness/case.h"

namespace lastbit {

inline constexpr int kCaseVersion = 1;

// A bug that is not fixed yet. It excuses a failure, and makes a pass a finding.
struct KnownFailure {
  std::string reason;
  std::vector<std::string> backends = {};  // Empty for every kernel.
  std::string kind = {};                   // Of the problem. Empty for any.
};

struct SavedCase {
  Case test;
  Tensors expected = {};  // What the reference gave when the case was saved. Any output may be left out.
  std::string note = {};
  std::string source = {};
  std::optional<KnownFailure> known_failure = {};
};

std::string to_json(const SavedCase& saved);
SavedCase from_json(Ops ops, std::string_view json);

// Errors name the file.
SavedCase load_case(Ops ops, const std::string& path);

// The files themselves, and the .json files under the folders but for schemas, sorted. Throws if there is
// none.
std::vector<std::string> list_cases(const std::vector<std::string>& paths);

}  // namespace lastbit
