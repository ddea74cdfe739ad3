#include "fuzz/stored_json.h"

#include <algorithm>

#include "harness/base/files.h"

namespace lastbit::fuzz {

namespace fs = std::filesystem;

Json new_stored(const char* format, int version) { return {{"format", format}, {"version", version}}; }

JsonView open_stored(const Json& json, const char* format, int latest_version) {
  const JsonView view(json, "");
  if (view["format"].string() != format) fail("its format is '{}', not {}", view["format"].string(), format);
  if (const int64_t version = view["version"].count(); version < 1 || version > latest_version)
    fail("it has version {}, and this lastbit reads up to {}", version, latest_version);
  return view;
}

std::vector<fs::path> files_in(const fs::path& folder, const char* extension) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  if (error && error != std::errc::no_such_file_or_directory)
    fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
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
