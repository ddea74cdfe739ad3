// The frame of each file of a corpus: a JSON object that names its format and version.
#pragma once

#include "harness/run_json.h"
#include "harness/text.h"

namespace lastbit::fuzz {

inline constexpr int kCorpusVersion = 1;

inline Json new_stored(const char* format) { return {{"format", format}, {"version", kCorpusVersion}}; }

// Throws unless this release can read it.
inline JsonView open_stored(const Json& json, const char* format) {
  const JsonView view(json, "");
  if (view["format"].string() != format) fail("its format is '{}', not {}", view["format"].string(), format);
  if (const int64_t version = view["version"].count(); version != kCorpusVersion)
    fail("it has version {}, and this lastbit reads up to {}", version, kCorpusVersion);
  return view;
}

}  // namespace lastbit::fuzz
