// The files of a corpus: JSON objects that name their format and version.
#pragma once

#include <filesystem>

#include "harness/base/text.h"
#include "harness/report/run_json.h"

namespace lastbit::fuzz {

Json new_stored(const char* format, int version = 1);

// Throws unless this release can read it.
JsonView open_stored(const Json& json, const char* format, int latest_version = 1);

Failure::Kind kind_named(const std::string& name);

Json facts_to_json(const std::vector<Fact>& facts);
std::vector<Fact> facts_from_json(const JsonView& json);

// What a report shows of a failure, as keys of an object that may have others.
Json failure_to_json(const Failure& failure);
Failure failure_from_json(const JsonView& json);

// Sorted. None if the folder does not exist.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder, const char* extension);
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& folder);

// Calls `use` on the contents, unless the file is not there: another process may have just replaced a
// finding with a smaller one. Errors name the file.
void with_contents(const std::filesystem::path& path, const std::function<void(const std::string&)>& use);

}  // namespace lastbit::fuzz
