// The report for machines: JSON (docs/cli.md, "Reports") and JUnit XML.
#include <algorithm>

#include "harness/markup.h"
#include "harness/run_json.h"

namespace lastbit {
namespace {

Json finding_to_json(const Finding& finding) {
  Json facts = Json::array();
  for (const Fact& fact : finding.facts()) facts.push_back({{"label", fact.label}, {"text", fact.text}});
  return {{"op", finding.op},
          {"backends", finding.backends},
          {"kind", finding.problem.kind_name()},
          {"tensor", finding.problem.tensor},
          {"headline", finding.problem.headline},
          {"facts", facts},
          {"new", finding.is_new ? Json(*finding.is_new) : Json()},
          {"case", finding.path},
          {"replay", finding.replay_command}};
}

Markup run_to_junit(const Run& run, const std::vector<Finding>& findings) {
  std::string details = to_text(run);
  std::vector<std::string> headlines;
  for (const Finding& finding : findings) {
    if (finding.op != run.op || std::ranges::count(finding.backends, run.backend) == 0) continue;
    headlines.push_back(finding.problem.headline);
    details += "\n" + to_text(finding);
  }
  const Status status = run.status();
  const char* element = status == Status::passed    ? "system-out"
                        : status == Status::finding ? "failure"
                                                    : "error";
  const std::string message = status == Status::finding ? join(headlines, "; ") : "too little was judged";
  return markup(
      "    <testcase classname=\"{0}\" name=\"{1}\" time=\"{2:.3f}\">\n      <{3}{4}>{5}</{3}>\n    "
      "</testcase>\n",
      run.op, run.backend, run.seconds, element,
      status == Status::passed ? Markup() : markup(" message=\"{}\"", message), details);
}

}  // namespace

std::string to_json(const Report& report) {
  Json json{{"format", "lastbit-report"},
            {"version", kReportVersion},
            {"status", status_name(report.status())},
            {"preconditions", report.preconditions},
            {"runs", Json::array()},
            {"not_run", report.not_run},
            {"findings", Json::array()}};
  for (const Run& run : report.runs) json["runs"].push_back(to_json(run));
  for (const Finding& finding : report.findings) json["findings"].push_back(finding_to_json(finding));
  return dump_json(json);
}

std::string to_junit(const Report& report) {
  Markup cases;
  for (const Run& run : report.runs) cases += run_to_junit(run, report.findings);
  for (const std::string& what : report.not_run) {
    cases += markup(
        "    <testcase classname=\"not run\" name=\"{0}\">\n      <skipped message=\"{0}\"/>\n    "
        "</testcase>\n",
        what);
  }
  return markup(
             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
             "  <testsuite name=\"lastbit\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n"
             "    <properties><property name=\"lastbit-report-version\" value=\"{}\"/></properties>\n"
             "{}  </testsuite>\n</testsuites>\n",
             report.runs.size() + report.not_run.size(),
             std::ranges::count(report.runs, Status::finding, &Run::status),
             std::ranges::count(report.runs, Status::not_run, &Run::status), report.not_run.size(),
             kReportVersion, cases)
      .source;
}

}  // namespace lastbit
