// The files of a corpus: JSON objects that name their format and version.
#pragma once

#include <filesystem>

#include "harness/base/text.h"
#include "harness/report/run_json.h"

namespace lastbit::fuzz {

Json new_stored(const char* format, int version = 1);

// Throws unless this release can read it.
JsonView open_stored(const Json& json, const char* format, int latest_version = 1);

// Sorted. None if the folder does not exist.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder, const char* extension);

// Calls `use` on the contents, unless the file is not there: another process may have just replaced a
// finding with a smaller one. Errors name the file.
void with_contents(const std::filesystem::path& path, const std::function<void(const std::string&)>& use);

}  // namespace lastbit::fuzz
