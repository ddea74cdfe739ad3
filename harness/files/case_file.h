// The saved form of a case (docs/reference/cases.md). Every later release must read every version written so
// far.
#pragma once

#include "harness/model/case.h"

namespace lastbit {

// The latest. A case is written in the earliest version that can hold it.
inline constexpr int kCaseVersion = 3;

// A bug that is not fixed yet. It excuses a failure, and makes a pass a finding.
struct KnownFailure {
  std::string reason;
  std::vector<std::string> backends = {};  // Empty for every kernel.
  std::string kind = {};                   // Of the failure. Empty for any.
};

struct SavedCase {
  Case test;
  Tensors expected = {};  // What the reference gave when the case was saved. Any output may be left out.
  std::string note = {};
  std::string source = {};
  std::optional<KnownFailure> known_failure = {};
  int64_t calls = 1;  // How often it is checked, for a failure that does not come every time.
};

using SavedCases = std::vector<std::pair<std::string, SavedCase>>;  // With their paths.

std::string to_json(const SavedCase& saved);

// A case of a user's op belongs to that in `ops` if it still fits. Otherwise its op has no reference.
SavedCase from_json(Ops ops, std::string_view json);

// Errors name the file.
SavedCase load_case(Ops ops, const std::string& path);

// The files themselves, and the .json files under the folders, sorted, but for schemas and lastbit's other
// files, such as reports. Links are followed. Throws if a folder has none.
std::vector<std::string> list_cases(const std::vector<std::string>& paths);

}  // namespace lastbit
