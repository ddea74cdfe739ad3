#include "fuzz/corpus.h"

#include <charconv>

#include "fuzz/findings.h"
#include "fuzz/stored_json.h"
#include "harness/base/files.h"

namespace lastbit::fuzz {
namespace {

namespace fs = std::filesystem;

// Only cases end in .json, so that `lastbit replay` can be given the whole folder.
constexpr const char* kInputExtension = ".input";
constexpr const char* kRunsExtension = ".runs";
constexpr const char* kMergedExtension = ".merged";
constexpr const char* kFunctionsFolder = "python";
constexpr const char* kFunctionFile = "about.function";
constexpr const char* kFunctionFormat = "lastbit-fuzz-function";
constexpr const char* kInputFormat = "lastbit-fuzz-input";
constexpr const char* kRunsFormat = "lastbit-fuzz-runs";
constexpr const char* kMergedFormat = "lastbit-fuzz-merged";

void create(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", folder.string(), error.message());
}

Input input_from_json(const std::string& contents) {
  const Json json = parse_json(contents);
  const std::string& digits = open_stored(json, kInputFormat)["bytes"].string();
  Input input(digits.size() / 2);
  bool valid = digits.size() % 2 == 0;
  for (std::size_t i = 0; i < input.size(); ++i) {
    const char* end = &digits[2 * i] + 2;
    valid &= std::from_chars(end - 2, end, input[i], 16).ptr == end;
  }
  if (!valid) fail("bytes must be pairs of hex digits");
  return input;
}

RunLog log_from_json(const std::string& contents) {
  const Json json = parse_json(contents);
  const JsonView view = open_stored(json, kRunsFormat);
  RunLog log;
  for (const JsonView& run : view["runs"].elements()) log.runs.push_back(run_from_json(run));
  constexpr int64_t kMostShards = 1'000'000;
  log.not_run = strings_of<std::vector<std::string>>(view["not_run"]);
  log.shards = view["shards"].count(kMostShards);
  log.shard = view["shard"].count(log.shards);
  log.started = view["started"].count();
  log.updated = view["updated"].count();
  return log;
}

}  // namespace

Corpus Corpus::for_writing(const std::string& folder) {
  Corpus corpus(folder);
  for (const char* part : {"findings", "inputs", "runs"}) {
    create(corpus.folder_ / part);
    require_writable(corpus.folder_ / part / "probe");
  }
  return corpus;
}

Corpus Corpus::for_reading(const std::string& folder) {
  // An archive may have dropped the folders that were empty.
  if (!fs::is_directory(fs::path(folder) / "runs") &&
      !fs::is_directory(fs::path(folder) / kFunctionsFolder)) {
    fail("{} is not a corpus of lastbit fuzz: it {}", folder,
         fs::exists(folder) ? "has no folder runs" : "does not exist");
  }
  return Corpus(folder);
}

Corpus Corpus::for_function(const std::string& folder, const std::string& name, const Function& function) {
  Corpus corpus = for_writing(for_writing(folder).folder_ / kFunctionsFolder / name);
  Json json = new_stored(kFunctionFormat);
  json["test"] = function.test;
  json["replay_arguments"] = function.replay_arguments;
  write_file(corpus.folder_ / kFunctionFile, dump_json(json));
  return corpus;
}

std::map<std::string, std::pair<Corpus, Function>> Corpus::functions() const {
  std::map<std::string, std::pair<Corpus, Function>> by_name;
  for (const fs::path& folder : folders_in(folder_ / kFunctionsFolder)) {
    with_contents(folder / kFunctionFile, [&](const std::string& contents) {
      const Json json = parse_json(contents);
      const JsonView view = open_stored(json, kFunctionFormat);
      by_name.try_emplace(folder.filename(), Corpus(folder),
                          Function{view["test"].string(), view["replay_arguments"].string()});
    });
  }
  return by_name;
}

std::vector<Input> Corpus::inputs(const std::string& op) const {
  std::vector<Input> inputs;
  for (const fs::path& path : files_in(folder_ / "inputs" / op, kInputExtension))
    with_contents(path, [&](const std::string& contents) { inputs.push_back(input_from_json(contents)); });
  return inputs;
}

void Corpus::add_input(const std::string& op, const Input& input) const {
  std::string digits;
  for (const std::uint8_t byte : input) digits += text("{:02x}", byte);
  const fs::path path = folder_ / "inputs" / op / text("{:016x}{}", hash(0, digits), kInputExtension);
  if (fs::exists(path)) return;
  create(path.parent_path());
  Json json = new_stored(kInputFormat);
  json["bytes"] = digits;
  write_file(path, dump_json(json));
}

std::map<std::string, RunLog> Corpus::logs() const {
  std::map<std::string, RunLog> by_name;
  for (const fs::path& path : files_in(folder_ / "runs", kRunsExtension)) {
    with_contents(path, [&](const std::string& contents) { by_name[path.stem()] = log_from_json(contents); });
  }
  for (auto& entry : by_name) {
    with_contents(folder_ / "runs" / (entry.first + kMergedExtension), [&](const std::string& contents) {
      const Json json = parse_json(contents);
      entry.second.merged = open_stored(json, kMergedFormat)["updated"].count() >= entry.second.updated;
    });
  }
  return by_name;
}

void Corpus::store_log(const std::string& name, const RunLog& log) const {
  Json json = new_stored(kRunsFormat);
  json["shard"] = log.shard;
  json["shards"] = log.shards;
  json["started"] = log.started;
  json["updated"] = log.updated;
  json["not_run"] = log.not_run;
  json["runs"] = Json::array();
  for (const Run& run : log.runs) json["runs"].push_back(to_json(run));
  // With no indents, as there is one for each shard of each night.
  write_file(folder_ / "runs" / (name + kRunsExtension),
             json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void Corpus::remove_log(const std::string& name) const {
  std::error_code ignored;
  fs::remove(folder_ / "runs" / (name + kRunsExtension), ignored);
}

// In a file of its own, since the invocation may still be writing its log.
void Corpus::note_merged(const std::string& name, const RunLog& log) const {
  Json json = new_stored(kMergedFormat);
  json["updated"] = log.updated;
  write_file(folder_ / "runs" / (name + kMergedExtension), dump_json(json));
}

void Corpus::absorb(const Corpus& other, Ops ops) const {
  if (fs::equivalent(folder_, other.folder_)) return;
  // Read first and stored last, so that no log counts a failure whose finding is missing.
  const std::map<std::string, RunLog> their_logs = other.logs();
  absorb_findings(findings_folder(), other.findings_folder(), ops);
  for (const fs::path& op : folders_in(other.folder_ / "inputs")) {
    for (const Input& input : other.inputs(op.filename())) add_input(op.filename(), input);
  }
  for (const auto& [name, theirs] : other.functions())
    for_function(folder_, name, theirs.second).absorb(theirs.first, ops);
  const std::map<std::string, RunLog> own_logs = logs();
  for (const auto& [name, theirs] : their_logs) {
    const auto own = own_logs.find(name);
    const bool is_newer = own == own_logs.end() || theirs.updated > own->second.updated;
    if (theirs.merged && (is_newer || !own->second.merged)) note_merged(name, theirs);
    if (is_newer) store_log(name, theirs);
  }
}

}  // namespace lastbit::fuzz
