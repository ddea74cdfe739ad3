#include "fuzz/record.h"

#include <algorithm>

#include "fuzz/stored_json.h"

namespace lastbit::fuzz {
namespace {

constexpr const char* kFormat = "lastbit-fuzz-finding";

Problem::Kind kind_named(const std::string& name) {
  const auto found = std::ranges::find(Problem::kKindNames, name);
  if (found == Problem::kKindNames.end()) fail("its kind, '{}', is unknown to this lastbit", name);
  return static_cast<Problem::Kind>(found - Problem::kKindNames.begin());
}

bool flag(const JsonView& json) {
  if (!json.raw().is_boolean()) fail("{} must be true or false", json.place());
  return json.raw().get<bool>();
}

}  // namespace

bool Record::add_subject(const SubjectInfo& info) {
  if (std::ranges::count(subjects, info.label(), &SubjectInfo::label) > 0) return false;
  SubjectInfo& kept = subjects.emplace_back();
  kept.name = info.name;
  kept.plugin = info.plugin;
  return true;
}

std::string to_json(const Record& record) {
  const Problem& problem = record.problem;
  Json facts = Json::array();
  for (const Fact& fact : problem.facts) facts.push_back({{"label", fact.label}, {"text", fact.text}});
  Json subjects = Json::array();
  for (const SubjectInfo& info : record.subjects)
    subjects.push_back({{"backend", info.name}, {"plugin", info.plugin}});
  Json json = new_stored(kFormat);
  json.update({{"kind", problem.kind_name()},
               {"tensor", problem.tensor},
               {"symptom", problem.symptom},
               {"headline", problem.headline},
               {"facts", facts},
               {"pattern", problem.pattern.describe()},
               {"maps", maps_to_json(problem)},
               {"origin", record.origin},
               {"subjects", subjects},
               {"kernels", record.kernels},
               {"shrunk", record.shrunk},
               {"fixed", record.fixed},
               {"merged", record.merged},
               {"updated", record.updated}});
  return dump_json(json);
}

void read_record(std::string_view json, Record& record) {
  const Json parsed = parse_json(json);
  const JsonView view = open_stored(parsed, kFormat);
  record.problem = {kind_named(view["kind"].string()), view["tensor"].string(), view["symptom"].string(),
                    view["headline"].string()};
  for (const JsonView& fact : view["facts"].elements())
    record.problem.facts.push_back({fact["label"].string(), fact["text"].string()});
  if (view.has("pattern")) record.problem.pattern.stored_description = view["pattern"].string();
  if (view.has("maps")) read_maps(view["maps"], record.problem);
  record.origin = view["origin"].string();
  for (const JsonView& subject : view["subjects"].elements()) {
    SubjectInfo info;
    info.name = subject["backend"].string();
    info.plugin = subject["plugin"].string();
    record.add_subject(info);
  }
  record.kernels = strings_of<std::set<std::string>>(view["kernels"]);
  record.shrunk = flag(view["shrunk"]);
  record.fixed = flag(view["fixed"]);
  record.merged = flag(view["merged"]);
  record.updated = view["updated"].count();
}

}  // namespace lastbit::fuzz
