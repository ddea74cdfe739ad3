#include "fuzz/corpus.h"

#include <algorithm>
#include <charconv>
#include <chrono>

#include "fuzz/stored_json.h"
#include "harness/case_file.h"
#include "harness/files.h"

namespace lastbit::fuzz {
namespace {

namespace fs = std::filesystem;

// Only cases end in .json, so that `lastbit replay` can be given the whole folder.
constexpr const char* kInputExtension = ".input";
constexpr const char* kRecordExtension = ".finding";
constexpr const char* kRunsExtension = ".runs";
constexpr const char* kInputFormat = "lastbit-fuzz-input";
constexpr const char* kRunsFormat = "lastbit-fuzz-runs";

void create(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", folder.string(), error.message());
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

// Calls `use` on the contents, unless the file is not there: another process may have just replaced a
// finding with a smaller one. Errors name the file.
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

fs::path record_path(const Record& record) {
  return fs::path(record.path).replace_extension(kRecordExtension);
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

// A saved finding is named OP-KIND-DIGEST.json.
Problem::Kind kind_in_name(const fs::path& path) {
  for (std::size_t kind = 0; kind < Problem::kKindNames.size(); ++kind) {
    if (path.filename().string().find(text("-{}-", Problem::kKindNames[kind])) != std::string::npos)
      return static_cast<Problem::Kind>(kind);
  }
  return Problem::Kind::error;
}

RunLog log_from_json(const std::string& contents) {
  const Json json = parse_json(contents);
  const JsonView view = open_stored(json, kRunsFormat);
  RunLog log;
  for (const JsonView& run : view["runs"].elements()) log.runs.push_back(run_from_json(run));
  if (!view.has("shards")) return log;
  constexpr int64_t kMostShards = 1'000'000;
  log.not_run = strings_of<std::vector<std::string>>(view["not_run"]);
  log.shards = view["shards"].count(kMostShards);
  log.shard = view["shard"].count(log.shards);
  log.started = view["started"].count();
  log.updated = view["updated"].count();
  return log;
}

}  // namespace

int64_t milliseconds_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

Corpus Corpus::for_writing(const std::string& folder) {
  Corpus corpus(folder);
  for (const char* part : {"findings", "inputs", "runs"}) {
    create(corpus.folder_ / part);
    require_writable(corpus.folder_ / part / "probe");
  }
  return corpus;
}

Corpus Corpus::for_reading(const std::string& folder) {
  if (!fs::is_directory(fs::path(folder) / "runs")) {
    fail("{} is not a corpus of lastbit fuzz: it {}", folder,
         fs::exists(folder) ? "has no folder runs" : "does not exist");
  }
  return Corpus(folder);
}

std::vector<Input> Corpus::inputs(const Op& op) const {
  std::vector<Input> inputs;
  for (const fs::path& path : files_in(folder_ / "inputs" / op.name, kInputExtension))
    with_contents(path, [&](const std::string& contents) { inputs.push_back(input_from_json(contents)); });
  return inputs;
}

void Corpus::add_input(const Op& op, const Input& input) const {
  std::string digits;
  for (const std::uint8_t byte : input) digits += text("{:02x}", byte);
  const fs::path path = folder_ / "inputs" / op.name / text("{:016x}{}", hash(0, digits), kInputExtension);
  if (fs::exists(path)) return;
  create(path.parent_path());
  Json json = new_stored(kInputFormat);
  json["bytes"] = digits;
  write_file(path, dump_json(json));
}

std::vector<Record> Corpus::records(Ops ops) const {
  std::vector<Record> records;
  for (const fs::path& path : files_in(findings_folder(), ".json")) {
    with_contents(path, [&](const std::string& contents) {
      SavedCase saved = from_json(ops, contents);
      const Problem noted{.kind = kind_in_name(path), .headline = saved.note};
      records.push_back({path, std::move(saved.test), noted, saved.source});
      records.back().known = saved.known_failure.has_value();
    });
  }
  for (Record& record : records)
    with_contents(record_path(record), [&](const std::string& contents) { read_record(contents, record); });
  std::ranges::stable_partition(records, &Record::shrunk);
  return records;
}

void Corpus::store(const Record& record) { write_file(record_path(record), to_json(record)); }

void Corpus::remove(const Record& record) {
  std::error_code ignored;
  fs::remove(record.path, ignored);
  fs::remove(record_path(record), ignored);
}

std::map<std::string, RunLog> Corpus::logs() const {
  std::map<std::string, RunLog> by_name;
  for (const fs::path& path : files_in(folder_ / "runs", kRunsExtension)) {
    with_contents(path, [&](const std::string& contents) { by_name[path.stem()] = log_from_json(contents); });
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

void Corpus::absorb(const Corpus& other, Ops ops) const {
  if (fs::equivalent(folder_, other.folder_)) return;
  const std::vector<Record> own = records(ops);
  for (Record& record : other.records(ops)) {
    const std::string theirs = record.path;
    record.path = findings_folder() / fs::path(theirs).filename();
    const auto earlier = std::ranges::find(own, record.path, &Record::path);
    if (earlier == own.end()) {
      with_contents(theirs, [&](const std::string& contents) { write_file(record.path, contents); });
    } else {
      if (earlier->updated > record.updated) record = *earlier;
      record.merged |= earlier->merged && !earlier->fixed;
      for (const SubjectInfo& info : earlier->subjects) record.add_subject(info);
    }
    store(record);
  }
  for (const Op& op : ops) {
    for (const Input& input : other.inputs(op)) add_input(op, input);
  }
  const std::map<std::string, RunLog> own_logs = logs();
  for (const auto& [name, theirs] : other.logs()) {
    if (!own_logs.contains(name) || theirs.updated > own_logs.at(name).updated) store_log(name, theirs);
  }
}

}  // namespace lastbit::fuzz
