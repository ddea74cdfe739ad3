#include "fuzz/stored_json.h"

#include <algorithm>

#include "harness/base/files.h"

namespace lastbit::fuzz {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error && error != std::errc::no_such_file_or_directory)
    fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

Json new_stored(const char* format, int version) { return {{"format", format}, {"version", version}}; }

JsonView open_stored(const Json& json, const char* format, int latest_version) {
  const JsonView view(json, "");
  if (view["format"].string() != format) fail("its format is '{}', not {}", view["format"].string(), format);
  if (const int64_t version = view["version"].count(); version < 1 || version > latest_version)
    fail("it has version {}, and this lastbit reads up to {}", version, latest_version);
  return view;
}

Failure::Kind kind_named(const std::string& name) {
  const auto found = std::ranges::find(Failure::kKindNames, name);
  if (found == Failure::kKindNames.end()) fail("its kind, '{}', is unknown to this lastbit", name);
  return static_cast<Failure::Kind>(found - Failure::kKindNames.begin());
}

Json facts_to_json(const std::vector<Fact>& facts) {
  Json json = Json::array();
  for (const Fact& fact : facts) json.push_back({{"label", fact.label}, {"text", fact.text}});
  return json;
}

std::vector<Fact> facts_from_json(const JsonView& json) {
  std::vector<Fact> facts;
  for (const JsonView& fact : json.elements())
    facts.push_back({fact["label"].string(), fact["text"].string()});
  return facts;
}

Json failure_to_json(const Failure& failure) {
  return {{"kind", failure.kind_name()},
          {"tensor", failure.tensor},
          {"symptom", failure.symptom},
          {"headline", failure.headline},
          {"facts", facts_to_json(failure.facts)},
          {"pattern", failure.pattern.describe()},
          {"maps", maps_to_json(failure)}};
}

Failure failure_from_json(const JsonView& json) {
  Failure failure{kind_named(json["kind"].string()), json["tensor"].string(), json["symptom"].string(),
                  json["headline"].string(), facts_from_json(json["facts"])};
  failure.pattern.stored_description = json["pattern"].string();
  read_maps(json["maps"], failure);
  return failure;
}

std::vector<fs::path> files_in(const fs::path& folder, const char* extension) {
  std::vector<fs::path> files = entries_of(folder);
  std::erase_if(files, [&](const fs::path& path) { return path.extension() != extension; });
  return files;
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> folders = entries_of(folder);
  std::erase_if(folders, [](const fs::path& path) { return !fs::is_directory(path); });
  return folders;
}

void with_contents(const fs::path& path, const std::function<void(const std::string&)>& use) {
  std::string contents;
  try {
    const InputFile file(path);
    contents = file.read_text(0, file.size());
  } catch (const Error&) {
    if (fs::exists(path)) throw;
    return;
  }
  try {
    use(contents);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace lastbit::fuzz
