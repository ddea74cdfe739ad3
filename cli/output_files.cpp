#include "cli/output_files.h"

#include <filesystem>

#include "harness/base/text.h"

namespace lastbit::cli {
namespace {

namespace fs = std::filesystem;

bool same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  if (fs::equivalent(one, other, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(one, error), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(other, error), error);
}

std::set<std::string> files_read(const Options& options, const std::vector<std::string>& cases) {
  std::set<std::string> paths;
  if (!options.plugin.empty()) paths.insert(options.plugin);
  if (!cases.empty()) {
    for (const std::string& path : list_cases(cases)) paths.insert(path);
  }
  for (const auto* arguments : {&options.inputs, &options.got}) {
    for (const std::string& words : *arguments) {
      try {
        const std::string path = open_argument(words).path;
        paths.insert(path);
        // A checkpoint is all of its shards, whichever tensor is picked.
        for (const StoredTensor& tensor : open_tensor_file(path)) paths.insert(tensor.file->path());
      } catch (const Error&) {
        continue;  // A number, raw bytes, or a mistake that the command will report.
      }
    }
  }
  return paths;
}

}  // namespace

void require_separate_outputs(const Options& options, const std::vector<std::string>& cases) {
  std::vector<std::pair<const char*, std::string>> outputs{{"--output", options.output},
                                                           {"--json", options.json},
                                                           {"--junit", options.junit},
                                                           {"--html", options.html}};
  std::error_code ignored;
  // A device or a pipe takes any number of results.
  std::erase_if(outputs, [&](const auto& output) {
    return output.second.empty() || fs::is_other(output.second, ignored);
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [option, path] = outputs[i];
    for (std::size_t j = 0; j < i; ++j) {
      if (same_file(path, outputs[j].second))
        fail("{} and {} both name {}. Give each a file of its own", outputs[j].first, option, path);
    }
  }
  std::erase_if(outputs, [&](const auto& output) { return !fs::exists(output.second, ignored); });
  if (outputs.empty()) return;
  for (const std::string& input : files_read(options, cases)) {
    for (const auto& [option, path] : outputs) {
      if (same_file(path, input))
        fail("{} {} would replace {}, which this command reads. Name another file", option, path, input);
    }
  }
}

}  // namespace lastbit::cli
