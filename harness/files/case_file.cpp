#include "harness/files/case_file.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "harness/base/files.h"
#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/files/definition_json.h"
#include "harness/files/layout_json.h"
#include "harness/judge/verdict.h"
#include "harness/model/legal_inputs.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatName = "lastbit-case";
constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

// Codes in row-major order, with CODE*N for a run. Strings break at the ends of rows where they can.
Json codes_to_json(const Tensor& tensor) {
  constexpr std::size_t kLineLength = 80;
  const int64_t cols = tensor.shape().cols;
  const int64_t total = tensor.shape().elements();
  const auto code_at = [&](int64_t position) { return tensor.at(position / cols, position % cols); };
  Json lines = Json::array();
  std::string line;
  for (int64_t at = 0; at < total;) {
    // A run that starts inside a row stops at its end, and one that covers rows takes whole rows only.
    const int64_t limit = at % cols == 0 ? total : round_up(at, cols);
    int64_t run = 1;
    while (at + run < limit && code_at(at + run) == code_at(at)) ++run;
    if (run > cols) run -= run % cols;
    line += (line.empty() ? "" : " ") + hex_digits(tensor.format(), code_at(at)) +
            (run > 1 ? text("*{}", run) : "");
    at += run;
    if (at % cols == 0 || line.size() >= kLineLength) lines.push_back(std::exchange(line, ""));
  }
  return lines;
}

struct Repeat {
  Code code;
  int64_t length;
};

Repeat parse_run(std::string_view word, const Format& format, const std::string& place) {
  const char* end = word.data() + word.size();
  Repeat run{0, 1};
  auto parsed =
      std::from_chars(word.data() + (lower_case(word).starts_with("0x") ? 2 : 0), end, run.code, 16);
  if (parsed.ec == std::errc() && parsed.ptr != end && *parsed.ptr == '*') {
    parsed = std::from_chars(parsed.ptr + 1, end, run.length);
  }
  if (parsed.ec != std::errc() || parsed.ptr != end || run.code > format.storage_mask() || run.length < 1) {
    fail("{}: '{}' is not a code of {}. Write up to {} hex digits, and *N to repeat them", place,
         word.substr(0, 40), format.name, hex_digits(format, 0).size());
  }
  return run;
}

Tensor codes_from_json(const JsonView& lines, const TensorSpec& spec) {
  require_fits(*spec.format, spec.shape);
  // Counted before anything is allocated, so that a wrong shape is refused at once.
  std::vector<Repeat> runs;
  int64_t total = 0;
  for (const JsonView& line : lines.elements()) {
    for (const std::string& word : words_of(line.string())) {
      runs.push_back(parse_run(word, *spec.format, line.place()));
      if (__builtin_add_overflow(total, runs.back().length, &total)) total = INT64_MAX;
    }
  }
  if (total != spec.shape.elements()) {
    fail("{} has {}, and a {} tensor needs {}", lines.place(), counted(total, "code"), spec.shape.describe(),
         with_commas(spec.shape.elements()));
  }
  Tensor tensor(*spec.format, spec.shape);
  auto run = runs.begin();
  tensor.generate([&](int64_t, int64_t) {
    if (run->length == 0) ++run;
    --run->length;
    return run->code;
  });
  return tensor;
}

Params params_from_json(const Op& named, const JsonView& json) {
  std::vector<std::string> names;
  for (const auto& [name, value] : json.members()) names.push_back(name);
  const Op& op = named.taking(names);
  Params params(op);
  for (const std::string& name : names) op.index_of(name);
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    const Param& param = op.params[i];
    if (!json.has(param.name)) {
      params.set(i, params.default_at(i));
      continue;
    }
    const Json& value = json[param.name].raw();
    params.set(i, param.parse(value.is_string() ? value.get<std::string>() : value.dump()));
  }
  if (const std::string conflict = op.conflict_in(params); !conflict.empty()) throw Error(conflict);
  return params;
}

void tensor_from_json(const JsonView& json, const TensorSpec& spec, SavedCase& saved) {
  std::vector<std::string> keys{"offset", "pitch", "strides"};
  if (!spec.is_read()) keys.emplace_back("in_place_of");
  if (spec.is_read()) keys.emplace_back("data");
  if (spec.is_written()) keys.emplace_back("expected");
  json.allow_keys(keys);
  if (const Layout layout = layout_from_json(json, spec); layout != Layout{})
    saved.test.layouts[spec.name] = layout;
  if (spec.is_read()) saved.test.inputs.emplace(spec.name, codes_from_json(json["data"], spec));
  if (json.has("expected")) saved.expected.emplace(spec.name, codes_from_json(json["expected"], spec));
}

// A key of the case that version 1 lacks, or empty.
std::string key_of_version_2(const JsonView& root) {
  if (root.has("calls")) return "calls";
  for (const auto& [name, tensor] : root["tensors"].members()) {
    for (const char* key : {"strides", "in_place_of"}) {
      if (tensor.has(key)) return key;
    }
  }
  return "";
}

Config config_from_json(const JsonView& json) {
  json.allow_keys({"named", "turn"});
  Config config;
  if (json.has("turn")) config.turn = static_cast<std::uint32_t>(json["turn"].count(UINT32_MAX));
  if (!json.has("named")) return config;
  for (const auto& [list, name] : json["named"].members()) config.named[list] = name.string();
  return config;
}

Json known_failure_to_json(const KnownFailure& known) {
  Json json{{"reason", known.reason}};
  if (!known.backends.empty()) json["backends"] = known.backends;
  if (!known.kind.empty()) json["kind"] = known.kind;
  return json;
}

KnownFailure known_failure_from_json(const JsonView& json) {
  json.allow_keys({"reason", "backends", "kind"});
  KnownFailure known{json["reason"].string()};
  if (json.has("backends")) {
    for (const JsonView& backend : json["backends"].elements()) known.backends.push_back(backend.string());
    if (known.backends.empty())
      fail("{} is empty. Leave it out to mean every kernel", json["backends"].place());
  }
  if (json.has("kind")) {
    known.kind = json["kind"].string();
    std::vector<std::string> kinds(Failure::kKindNames.begin(), Failure::kKindNames.end());
    std::erase(kinds, Failure{Failure::Kind::now_passes}.kind_name());  // That is no way to fail.
    if (std::ranges::count(kinds, known.kind) == 0)
      fail("{} cannot be '{}'. Legal values: {}", json["kind"].place(), known.kind, join(kinds));
  }
  return known;
}

// A damaged file may be a case, and gets its error when it is loaded.
bool is_other_file_of_ours(const std::string& path) {
  try {
    const InputFile file(path);
    // A case starts as we write it, unless it was edited, and then it is small.
    constexpr int64_t kHeadBytes = 64;
    if (file.size() > kMaxFileBytes ||
        file.read_text(0, std::min(file.size(), kHeadBytes)).find(kFormatName) != std::string::npos)
      return false;
    const Json parsed = parse_json(file.read_text(0, file.size()));
    const std::string format = JsonView(parsed, "")["format"].string();
    return format.starts_with("lastbit-") && format != kFormatName;
  } catch (const Error&) {
    return false;
  }
}

// `seen` holds the folders that were entered, so that a link cannot lead in a circle.
void add_cases_under(const fs::path& folder, std::set<fs::path>& seen, std::vector<std::string>& files) {
  if (!seen.insert(fs::canonical(folder)).second) return;
  const std::set<fs::path> entries{fs::directory_iterator(folder), fs::directory_iterator()};
  for (const fs::path& entry : entries) {
    const std::string name = lower_case(entry.filename().string());
    if (fs::is_directory(entry)) {
      add_cases_under(entry, seen, files);
    } else if (fs::is_symlink(entry) && !fs::exists(entry)) {
      fail("{} is a link to {}, which does not exist", entry.string(), fs::read_symlink(entry).string());
    } else if (name.ends_with(".json") && !name.ends_with(".schema.json") && !is_other_file_of_ours(entry)) {
      files.push_back(entry);
    }
  }
}

}  // namespace

std::string to_json(const SavedCase& saved) {
  const Case& test = saved.test;
  Json json{{"format", kFormatName}, {"version", 1}, {"op", test.op().name}};
  if (!saved.note.empty()) json["note"] = saved.note;
  if (!saved.source.empty()) json["source"] = saved.source;
  if (saved.known_failure) json["known_failure"] = known_failure_to_json(*saved.known_failure);
  if (test.op().definition) json["definition"] = definition_to_json(*test.op().definition);
  json["params"] = Json::object();
  for (const Param& param : test.op().params) {
    // A case that uses no added option is the file that it was before them, name and all.
    if (param.is_added && test.params[param.name] == param.fallback) continue;
    // Seeds and reals are strings, which no JSON tool rounds.
    const bool as_number = param.kind == Param::Kind::extent || param.kind == Param::Kind::integer;
    json["params"][param.name] =
        as_number ? Json(test.params[param.name]) : Json(test.params.spell(param.name));
  }
  if (test.thread_order != 0) json["thread_order"] = test.thread_order;
  if (!test.config.named.empty()) json["config"]["named"] = test.config.named;
  if (test.config.turn != 0) json["config"]["turn"] = test.config.turn;
  if (saved.calls > 1) json["calls"] = saved.calls;
  if (!test.zero_gaps.empty()) json["stretch"]["extent"] = test.zero_gaps.extent;
  for (const auto [before, length] : test.zero_gaps.gaps) json["stretch"]["gaps"].push_back({before, length});
  for (const TensorSpec& spec : test.specs()) {
    Json& entry = json["tensors"][spec.name] = layout_to_json(test.layout(spec.name), spec);
    if (spec.is_read()) entry["data"] = codes_to_json(test.inputs.at(spec.name));
    if (saved.expected.contains(spec.name)) entry["expected"] = codes_to_json(saved.expected.at(spec.name));
  }
  if (!key_of_version_2(JsonView(json, "")).empty()) json["version"] = 2;
  if (json.contains("config") || json.contains("definition")) json["version"] = 3;
  return dump_json(json);
}

SavedCase from_json(Ops ops, std::string_view json) {
  const Json parsed = parse_json(json);
  const JsonView root(parsed, "");
  if (!root.has("format") || root["format"].raw() != kFormatName) {
    fail("it is not a saved case: it lacks \"format\": \"{}\"", kFormatName);
  }
  const int64_t version = root["version"].count();
  if (version < 1 || version > kCaseVersion) {
    fail("it is of case format version {}, and this lastbit reads versions 1 to {}", version, kCaseVersion);
  }
  root.allow_keys({"$schema", "format", "version", "op", "note", "source", "known_failure", "definition",
                   "params", "thread_order", "config", "calls", "stretch", "tensors"});
  if (root.has("$schema")) root["$schema"].string();  // For editors.

  if (root.has("definition") && version < 3) fail(R"("definition" needs "version": 3)");
  const std::string& name = root["op"].string();
  const Op& op = root.has("definition") ? lasting_op(definition_from_json(name, root["definition"]))
                                        : find_op(ops, name);
  SavedCase saved{Case{params_from_json(op, root["params"])}};
  if (root.has("note")) saved.note = root["note"].string();
  if (root.has("source")) saved.source = root["source"].string();
  if (root.has("known_failure")) saved.known_failure = known_failure_from_json(root["known_failure"]);
  if (root.has("thread_order"))
    saved.test.thread_order = static_cast<std::uint32_t>(root["thread_order"].count(UINT32_MAX));
  if (root.has("config")) {
    if (version < 3) fail(R"("config" needs "version": 3)");
    saved.test.config = config_from_json(root["config"]);
  }
  if (root.has("calls")) saved.calls = std::max<int64_t>(root["calls"].count(kMostCalls), 1);
  if (root.has("stretch")) saved.test.zero_gaps = zero_gaps_from_json(root["stretch"], saved.test.params);
  const TensorSpecs specs = saved.test.specs();
  const JsonView tensors = root["tensors"];
  tensors.allow_keys(names_of(specs));
  for (const TensorSpec& spec : specs) {
    require_fits(*spec.format, spec.shape);
    if (spec.is_read() || tensors.has(spec.name)) tensor_from_json(tensors[spec.name], spec, saved);
  }
  if (const std::string key = key_of_version_2(root); !key.empty() && version < 2)
    fail("\"{}\" needs \"version\": 2", key);
  require_possible_layouts(saved.test);
  for (const Op& own : ops) {
    if (own.definition && adopt(own, saved.test).empty()) break;
  }
  return saved;
}

SavedCase load_case(Ops ops, const std::string& path) {
  const InputFile file(path);
  try {
    if (file.size() > kMaxFileBytes)
      fail("it has {} bytes, and the limit for a case is 1 GiB", with_commas(file.size()));
    return from_json(ops, file.read_text(0, file.size()));
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

std::vector<std::string> list_cases(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    std::set<fs::path> seen;
    add_cases_under(path, seen, files);
    if (first == std::ssize(files)) fail("the folder {} holds no saved case (*.json)", path);
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

}  // namespace lastbit
