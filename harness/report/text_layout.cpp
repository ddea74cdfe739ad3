// Lays a report out as text. What a finding says is written where its fault is detected.
#include "harness/base/text.h"
#include "harness/report/report.h"

namespace lastbit {
namespace {

std::string some_of(const std::set<std::string>& names) {
  constexpr std::size_t kShown = 4;
  std::vector<std::string> shown(names.begin(), names.end());
  if (shown.size() > kShown) {
    shown.resize(kShown);
    shown.push_back(text("and {} more", names.size() - kShown));
  }
  return join(shown, "; ");
}

std::string describe_tightness(const std::map<std::string, Tightness>& by_output) {
  std::vector<std::string> shares;
  for (const auto& [name, share] : by_output) {
    const int64_t permille = share.pinned * 1000 / share.elements;  // Rounded down: 100.0% means all.
    shares.push_back(text("{}.{}% of {}", permille / 10, permille % 10, name));
  }
  return "pinned to one or two codes, where a range is legal: " + join(shares);
}

std::string describe_open(const Run& run) {
  return text(
      "not judged: {} of {}, where any value is legal (as under lenient settings, or a range too wide to "
      "tell)",
      with_commas(run.open_elements), counted(run.output_elements, "output element"));
}

std::string describe_shortfall(const Run& run) {
  if (run.refused() > 0 && !run.refusals.contains(kTooLittleMemory))
    return run.shortfall() + ": state the kernel's preconditions with NAME=VALUES, --values and --layouts";
  if (run.output_elements == 0 || run.open_elements < run.output_elements) return run.shortfall();
  return text(
      "so nothing was shown. Try other inputs. For a built-in op, try strict settings in place of math=fast "
      "and NAME=any, which may be defaults: see lastbit ops {}",
      run.op);
}

bool is_mostly_open(const Run& run) { return 2 * run.open_elements > run.output_elements; }

std::string describe_edges(const std::vector<Run>& runs) {
  std::string out;
  for (const Run& run : sum_by_op(runs)) {
    if (run.edges.empty()) continue;
    out += text("REACHED by {}\n", run.op);
    for (const Fact& fact : run.edges.describe()) out += text("  {:<9} {}\n", fact.label, fact.text);
    if (const std::size_t variants = run.variants_run.size() + run.variants_not_run.size(); variants > 0)
      out += text("  {:<9} {} of {}\n", "variants", run.variants_run.size(), variants);
  }
  return out.empty() ? out : out + "\n";
}

}  // namespace

const char* status_word(Status status) {
  return status == Status::passed ? "PASS" : status == Status::finding ? "FAIL" : "NOT RUN";
}

std::vector<std::string> describe_coverage(const Run& run) {
  const int64_t judged = run.passed + run.failed;
  std::vector<std::string> lines;
  std::vector<std::string> sizes{
      text("{} in all, up to {}", counted(run.input_elements, "element"), run.largest.describe())};
  if (run.multi_block_cases) {
    sizes.push_back(text("{}% of cases span several thread blocks", *run.multi_block_cases * 100 / judged));
  }
  const std::size_t variants = run.variants_run.size() + run.variants_not_run.size();
  if (variants > 0 && run.kind == Run::Kind::drawn) {
    sizes.push_back(text("{} of {} kernel variants ran", run.variants_run.size(), variants));
  }
  if (judged > 0) lines.push_back(join(sizes, "; "));
  if (judged > 0 && run.kind == Run::Kind::drawn && !run.variants_not_run.empty())
    lines.push_back("variants not run: " + some_of(run.variants_not_run));
  if (const std::string idle = run.trace.describe_lines_not_run(); !idle.empty() && run.failed == 0)
    lines.push_back("source lines that never ran: " + idle);
  if (!run.tightness.empty()) lines.push_back(describe_tightness(run.tightness));
  if (run.open_elements > 0 && !is_mostly_open(run)) lines.push_back(describe_open(run));
  for (const auto& [remark, cases] : run.remarks) lines.push_back(counted(cases, "case") + " " + remark);
  lines.insert(lines.end(), run.notes.begin(), run.notes.end());
  const std::vector<std::string> caveats = describe_caveats(run);
  lines.insert(lines.end(), caveats.begin(), caveats.end());
  return lines;
}

std::vector<std::string> describe_caveats(const Run& run) {
  std::vector<std::string> lines;
  if (is_mostly_open(run)) lines.push_back(describe_open(run));
  if (!run.outputs_not_judged.empty()) {
    lines.push_back("not judged, since the kernel left them out: " +
                    join({run.outputs_not_judged.begin(), run.outputs_not_judged.end()}));
  }
  if (run.known_failures > 0)
    lines.push_back(counted(run.known_failures, "case") + " failed as known, and went uncounted");
  for (const auto& [reason, cases] : run.refusals)
    lines.push_back(text("refused {}: {}", counted(cases, "case"), reason));
  lines.insert(lines.end(), run.caveats.begin(), run.caveats.end());
  if (run.status() == Status::not_run) lines.push_back(describe_shortfall(run));
  if (!run.stopped_early.empty()) lines.push_back("stopped early: " + run.stopped_early);
  return lines;
}

std::string describe_place(const Finding& finding) {
  std::vector<std::string> labels = names_of(finding.subjects);
  if (!labels.empty()) labels.back() = finding.subjects.back().label();
  return text("{} on {}", finding.op, join(labels));
}

std::string describe_totals(const Report& report) {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t refused = 0;
  for (const Run& run : report.runs) {
    passed += run.passed;
    failed += run.failed;
    refused += run.refused();
  }
  return text("{} passed, {} failed{}{}", counted(passed, "case"), with_commas(failed),
              refused > 0 ? text(", {} refused", with_commas(refused)) : "",
              report.findings.empty() ? "" : "; " + counted(std::ssize(report.findings), "finding"));
}

std::string to_text(const Run& run, Detail detail) {
  std::string out = text("{} {} on {}{}: {}{}, {} ({:.1f} s)\n", status_word(run.status()), run.op,
                         run.backend, run.device.empty() ? "" : " (" + run.device + ")",
                         run.failed > 0 ? with_commas(run.failed) + " of " : "",
                         counted(run.passed + run.failed, "case"), run.source, run.seconds);
  const bool is_brief = detail == Detail::brief && run.status() == Status::passed;
  for (const std::string& line : is_brief ? describe_caveats(run) : describe_coverage(run))
    out += "     " + line + "\n";
  return printable(out);
}

std::string to_text(const Finding& finding, Detail detail) {
  std::string out = text("{}FINDING {}: {}\n",
                         !finding.is_new   ? ""
                         : *finding.is_new ? "NEW "
                                           : "EARLIER ",
                         describe_place(finding), finding.failure.headline);
  for (const Fact& fact : finding.facts()) {
    if (fact.is_detail && detail != Detail::verbose) continue;
    out += text("  {:<9} {}\n", fact.label, join(split(fact.text, '\n'), "\n            "));
  }
  return printable(out);
}

std::string closing_text(const Report& report, Detail detail) {
  std::string out;
  for (const Finding& finding : report.findings) out += "\n" + to_text(finding, detail);
  out += "\n";
  if (report.lists_edges) out += describe_edges(report.runs);
  if (!report.preconditions.empty()) out += "Limited to: " + join(report.preconditions, " ") + "\n";
  if (!report.layouts_not_drawn.empty() && report.status() == Status::passed)
    out += report.layouts_not_drawn + "\n";
  for (const std::string& what : report.not_run) out += "Not run: " + what + "\n";
  out += text("{}: {}", status_word(report.status()), describe_totals(report));
  if (const auto thin = std::ranges::count(report.runs, Status::not_run, &Run::status); thin > 0)
    out += text("; {} judged too little to pass", counted(thin, "run"));
  out += "\n";
  return printable(out);
}

}  // namespace lastbit
