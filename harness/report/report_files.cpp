// The report for machines: JSON (docs/reference/reports.md) and JUnit XML.
#include <algorithm>

#include "harness/report/markup.h"
#include "harness/report/run_json.h"

namespace lastbit {
namespace {

Json finding_to_json(const Finding& finding) {
  Json facts = Json::array();
  for (const Fact& fact : finding.facts()) facts.push_back({{"label", fact.label}, {"text", fact.text}});
  Json backends = Json::array();
  for (const SubjectInfo& subject : finding.subjects) backends.push_back(subject.label());
  return {{"op", finding.op},
          {"backends", backends},
          {"kind", finding.failure.kind_name()},
          {"tensor", finding.failure.tensor},
          {"headline", finding.failure.headline},
          {"facts", facts},
          {"new", finding.is_new ? Json(*finding.is_new) : Json()},
          {"case", finding.path},
          {"replay", finding.replay_command}};
}

struct TestCase {
  std::string op;
  std::string name;
  double seconds;
  const char* element;
  std::string message;
  std::string details;
};

bool belongs_to(const Finding& finding, const Run& run) { return run.failed > 0 && finding.was_seen_in(run); }

TestCase test_case_of(const Run& run, const Report& report) {
  std::string details = to_text(run);
  std::vector<std::string> headlines;
  for (const Finding& finding : report.findings) {
    if (!belongs_to(finding, run)) continue;
    headlines.push_back(finding.failure.headline);
    details += "\n" + to_text(finding);
  }
  const bool has_twin = std::ranges::count_if(report.runs, [&](const Run& other) {
                          return other.op == run.op && other.backend == run.backend;
                        }) > 1;
  const Status status = run.status();
  return {run.op,
          has_twin ? text("{}, {}", run.backend, run.source) : run.backend,
          run.seconds,
          status == Status::passed    ? "system-out"
          : status == Status::finding ? "failure"
                                      : "error",
          status == Status::not_run ? "too little was judged" : join(headlines, "; "),
          details};
}

// Whatever makes the status other than a pass has a test case that says so.
std::vector<TestCase> test_cases_of(const Report& report) {
  std::vector<TestCase> cases;
  cases.reserve(report.runs.size());
  for (const Run& run : report.runs) cases.push_back(test_case_of(run, report));
  for (const Finding& finding : report.findings) {
    if (std::ranges::any_of(report.runs, [&](const Run& run) { return belongs_to(finding, run); })) continue;
    const std::string& headline = finding.failure.headline;
    cases.push_back({finding.op, headline, 0, "failure", headline, to_text(finding)});
  }
  if (cases.empty())
    cases.push_back({"lastbit", "any case", 0, "error", "too little was judged", report.shortfall()});
  for (const std::string& what : report.not_run) cases.push_back({"not run", what, 0, "skipped", what, ""});
  // Of test cases with one name, some readers count only the first.
  std::map<std::pair<std::string, std::string>, int> seen;
  for (TestCase& one : cases) {
    if (const int number = ++seen[{one.op, one.name}]; number > 1) one.name += text(" ({})", number);
  }
  return cases;
}

}  // namespace

std::string to_json(const Report& report) {
  std::vector<std::string> caveats;
  for (const Run& run : report.runs) {
    for (const std::string& line : describe_caveats(run)) caveats.push_back(line);
  }
  for (const std::string& what : report.not_run) caveats.push_back("not run: " + what);
  Json json{{"format", "lastbit-report"},
            {"version", kReportVersion},
            {"date", report.date},
            {"status", status_name(report.status())},
            {"caveats", caveats},
            {"partly_judged", std::ranges::any_of(report.runs, &Run::is_partly_judged)},
            {"preconditions", report.preconditions},
            {"runs", Json::array()},
            {"not_run", report.not_run},
            {"findings", Json::array()}};
  for (const Run& run : report.runs) json["runs"].push_back(to_json(run));
  for (const Finding& finding : report.findings) json["findings"].push_back(finding_to_json(finding));
  return dump_json(json);
}

std::string to_junit(const Report& report) {
  const std::vector<TestCase> cases = test_cases_of(report);
  const auto count = [&](std::string_view element) {
    return std::ranges::count(cases, element, &TestCase::element);
  };
  Markup body;
  for (const TestCase& one : cases) {
    body += markup(
        "    <testcase classname=\"{0}\" name=\"{1}\" time=\"{2:.3f}\">\n      <{3}{4}>{5}</{3}>\n    "
        "</testcase>\n",
        one.op, one.name, one.seconds, one.element,
        one.message.empty() ? Markup() : markup(" message=\"{}\"", one.message), one.details);
  }
  return markup(
             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
             "  <testsuite name=\"lastbit\" timestamp=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" "
             "skipped=\"{}\">\n"
             "    <properties><property name=\"lastbit-report-version\" value=\"{}\"/></properties>\n"
             "{}  </testsuite>\n</testsuites>\n",
             report.date, cases.size(), count("failure"), count("error"), count("skipped"), kReportVersion,
             body)
      .source;
}

}  // namespace lastbit
