#include "fuzz/joined_report.h"

#include "fuzz/stored_json.h"

namespace lastbit::fuzz {
namespace {

Json pack_finding(const Finding& finding) {
  std::vector<std::string> labels;
  labels.reserve(finding.subjects.size());
  for (const SubjectInfo& subject : finding.subjects) labels.push_back(subject.label());
  Json json = failure_to_json(finding.failure);
  json.update({{"op", finding.op},
               {"subjects", labels},
               {"setup", facts_to_json(finding.setup)},
               {"origin", finding.origin},
               {"path", finding.path},
               {"replay", finding.replay_command}});
  if (finding.is_new) json["new"] = *finding.is_new;
  return json;
}

Finding unpack_finding(const JsonView& json) {
  Finding finding{json["op"].string(),     {},
                  failure_from_json(json), facts_from_json(json["setup"]),
                  json["origin"].string(), json["path"].string(),
                  json["replay"].string()};
  for (const JsonView& name : json["subjects"].elements())
    finding.subjects.emplace_back().name = name.string();
  if (json.has("new")) finding.is_new = json["new"].raw().get<bool>();
  return finding;
}

}  // namespace

std::string pack(const Report& report) {
  Json json{{"runs", Json::array()},
            {"findings", Json::array()},
            {"not_run", report.not_run},
            {"preconditions", report.preconditions}};
  for (const Run& run : report.runs) json["runs"].push_back(to_json(run));
  for (const Finding& finding : report.findings) json["findings"].push_back(pack_finding(finding));
  return dump_json(json);
}

Report unpack(std::string_view packed) {
  const Json json = parse_json(packed);
  const JsonView view(json, "");
  Report report;
  for (const JsonView& run : view["runs"].elements()) report.runs.push_back(run_from_json(run));
  for (const JsonView& finding : view["findings"].elements())
    report.findings.push_back(unpack_finding(finding));
  report.not_run = strings_of<std::vector<std::string>>(view["not_run"]);
  report.preconditions = strings_of<std::vector<std::string>>(view["preconditions"]);
  return report;
}

void add_part(Report& whole, Report part, const std::string& place) {
  const auto placed = [&](const std::string& name) { return place.empty() ? name : name + " in " + place; };
  if (part.runs.empty()) {
    Run& none = part.runs.emplace_back();
    none.op = "nothing";
    none.backend = "the kernel";
    none.source = "as it did not start";
  }
  for (Run& run : part.runs) {
    run.backend = placed(run.backend);
    if (!part.preconditions.empty()) run.notes.push_back("limited to " + join(part.preconditions, " "));
    whole.runs.push_back(std::move(run));
  }
  for (Finding& finding : part.findings) {
    for (SubjectInfo& subject : finding.subjects) subject = {.name = placed(subject.label())};
    whole.findings.push_back(std::move(finding));
  }
  for (const std::string& what : part.not_run)
    whole.not_run.push_back(place.empty() ? what : place + ": " + what);
}

}  // namespace lastbit::fuzz
