#include "harness/report/html.h"

#include <algorithm>
#include <cmath>

#include "harness/report/html_style.h"

namespace lastbit {
namespace {

// Green is only for a pass that left nothing out and excused nothing.
const char* tone(Status status, bool is_clean) {
  return status == Status::finding ? "bad" : status == Status::passed && is_clean ? "good" : "partial";
}

bool is_whole(const Run& run) {
  return run.stopped_early.empty() && run.outputs_not_judged.empty() && run.caveats.empty() &&
         !run.is_partly_judged();
}

bool is_clean(const Run& run) { return is_whole(run) && run.known_failures == 0; }

Markup opened(bool is_open) { return is_open ? markup(R"( open="")") : Markup(); }

Markup banner(const Report& report, std::string_view command) {
  const Status status = report.status();
  const bool whole = report.not_run.empty() && std::ranges::all_of(report.runs, is_whole);
  const bool clean = whole && std::ranges::all_of(report.runs, is_clean);
  const std::string caveat = status == Status::not_run            ? ": " + report.shortfall()
                             : status == Status::finding || clean ? ""
                             : whole                              ? ", with known failures"
                                                                  : ", but not everything ran";
  Markup limits;
  if (!report.preconditions.empty())
    limits = markup("<p>Limited to <code>{}</code></p>", join(report.preconditions, " "));
  if (status == Status::passed && !report.layouts_not_drawn.empty())
    limits += markup("<p>{}</p>", report.layouts_not_drawn);
  return markup(R"(<header class="{}"><h1><b>{}</b>{}</h1><p>{}</p>{}<pre class="command">{}</pre></header>)"
                "\n",
                tone(status, clean), status_word(status), caveat, describe_totals(report), limits, command);
}

Markup run_row(const Run& run, const Report& report) {
  Markup lines;
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Finding& finding = report.findings[i];
    if (!finding.was_seen_in(run)) continue;
    lines +=
        markup(R"(<li><a href="#finding-{0}">Finding {0}: {1}</a></li>)", i + 1, finding.failure.headline);
  }
  for (const std::string& line : describe_coverage(run)) lines += markup("<li>{}</li>", line);
  const bool is_plain = run.status() == Status::passed && is_clean(run);
  // Statistics must not push a finding off the first screen.
  const bool is_open = report.findings.empty() && (!is_plain || report.runs.size() <= 4);
  return markup(
      R"(<tr class="{}"><td><span class="pill">{}</span></td>)"
      "<td><details{}><summary><b>{}</b> on {}{}<small>{}</small></summary><ul>{}</ul></details></td>"
      "<td>{}</td><td>{}</td><td>{}</td><td>{:.1f}</td></tr>\n",
      tone(run.status(), is_clean(run)), status_word(run.status()), opened(is_open), run.op, run.backend,
      run.device.empty() ? "" : " (" + run.device + ")", run.source, lines, with_commas(run.passed),
      with_commas(run.failed), with_commas(run.refused()), run.seconds);
}

// What needs a look comes first.
Markup verdicts(const Report& report) {
  Markup rows;
  const auto add_runs = [&](Status status) {
    for (const Run& run : report.runs) {
      if (run.status() == status) rows += run_row(run, report);
    }
  };
  add_runs(Status::finding);
  add_runs(Status::not_run);
  for (const std::string& what : report.not_run) {
    rows += markup(R"(<tr class="partial"><td><span class="pill">{}</span></td><td colspan="5">{}</td></tr>)"
                   "\n",
                   status_word(Status::not_run), what);
  }
  add_runs(Status::passed);
  if (rows.source.empty()) return {};
  return markup(
      R"(<h2>Verdicts</h2><div class="card wide"><table class="runs"><thead><tr><td></td><th>op and backend</th>)"
      "<th>passed</th><th>failed</th><th>refused</th><th>seconds</th></tr></thead>\n{}</table></div>\n",
      rows);
}

Markup finding_card(const Finding& finding, std::size_t number) {
  Markup facts;
  for (const Fact& fact : finding.facts_without_replay()) {
    facts += markup("<dt>{}</dt><dd>{}</dd>\n", fact.label, fact.text);
  }
  Markup replay;
  if (!finding.replay_command.empty()) {
    replay = markup(R"(<figure><figcaption><b>Replay</b></figcaption><pre class="replay">{}</pre></figure>)",
                    finding.replay_command);
  }
  const char* age = !finding.is_new ? "FINDING" : *finding.is_new ? "NEW FINDING" : "EARLIER FINDING";
  return markup(R"(<article class="card bad" id="finding-{0}"><h3><span class="pill">{1} {0}</span>{2})"
                "<small>{3}</small></h3>\n{4}{5}<dl>{6}</dl>{7}</article>\n",
                number, age, finding.failure.headline, describe_place(finding), draw_bits(finding.failure),
                draw_maps(finding.failure), facts, replay);
}

// One cell for each value that can occur: darker for more cases, and underlined by the share that failed.
Markup heat_map(const std::string& name, const Tally& tally, const Tally& failures, bool of_classes) {
  int64_t most = 1;
  for (const auto& [value, cases] : tally) most = std::max(most, cases);
  Markup cells;
  int next = 0;
  for (const auto& [value, cases] : tally) {
    for (; next < value; ++next) cells += markup("<s></s>");
    ++next;
    const auto heat = static_cast<int>(
        std::ceil(4 * std::log2(static_cast<double>(cases) + 1) / std::log2(static_cast<double>(most) + 1)));
    const int64_t failed = failures.contains(value) ? std::min(failures.at(value), cases) : 0;
    const std::string label = of_classes ? EdgeCoverage::kClassNames.at(value) : std::to_string(value);
    cells +=
        markup(R"(<i class="h{}" title="{}{}">{}{}</i>)", heat, counted(cases, "case"),
               failed > 0 ? text(", {} failed", with_commas(failed)) : "", label,
               failed > 0 ? markup(R"(<u style="width:{}%"></u>)", ceil_div(100 * failed, cases)) : Markup());
  }
  const auto met = std::ranges::count_if(tally, [](const auto& entry) { return entry.second > 0; });
  return markup(R"(<div class="heat"><span>{}<small>{} of {}</small></span><div>{}</div></div>)"
                "\n",
                name, met, tally.size(), cells);
}

std::string meaning(const EdgeCoverage::Part& part) {
  if (part.tallies == &EdgeCoverage::tails) return text("each extent, modulo {}", EdgeCoverage::kTailModulus);
  if (part.tallies == &EdgeCoverage::scale_bytes) return "the exponent bytes among the scales";
  if (part.tallies == &EdgeCoverage::value_classes) return "among the inputs";
  return text("in bytes, modulo {}", EdgeCoverage::kAlignmentModulus);
}

Markup edges_card(const Run& sum, bool is_open) {
  Markup parts;
  std::vector<std::string> summary;
  for (const EdgeCoverage::Part& part : EdgeCoverage::kParts) {
    // Failures that were excused since are not shown.
    EdgeCoverage::Tallies failures =
        sum.failed > 0 ? sum.edges_of_failures.*part.tallies : EdgeCoverage::Tallies();
    Markup maps;
    int64_t met = 0;
    int64_t values = 0;
    for (const auto& [name, tally] : sum.edges.*part.tallies) {
      maps += heat_map(name, tally, failures[name], part.tallies == &EdgeCoverage::value_classes);
      met += std::ranges::count_if(tally, [](const auto& entry) { return entry.second > 0; });
      values += std::ssize(tally);
    }
    if (values == 0) continue;
    const std::string name = join(split(part.name, '_'), " ");
    summary.push_back(text("{} {} of {}", name, met, values));
    parts += markup(R"(<figure class="{}"><figcaption><b>{}</b> {}</figcaption>{}</figure>)", part.name, name,
                    meaning(part), maps);
  }
  return markup(R"(<details class="card"{}><summary><b>{}</b><small>{}</small></summary>)"
                R"(<div class="wide"><div class="parts">{}</div></div></details>)"
                "\n",
                opened(is_open), sum.op, join(summary), parts);
}

Markup edges(const Report& report) {
  std::vector<Run> sums = sum_by_op(report.runs);
  std::erase_if(sums, [](const Run& sum) { return sum.edges.empty(); });
  if (sums.empty()) return {};
  Markup cards;
  for (const Run& sum : sums) cards += edges_card(sum, sums.size() <= 2 || sum.failed > 0);
  Markup share;
  if (std::ranges::any_of(sums, [](const Run& sum) { return sum.failed > 0; }))
    share = markup(R"(<span><i class="share"></i>the share that failed</span>)");
  return markup(
      R"(<h2>Reached</h2><p class="legend"><span><i class="h0"></i>no case</span><span><i class="h1"></i>)"
      R"(<i class="h2"></i><i class="h3"></i><i class="h4"></i>few to many, over all backends</span>)"
      "{}</p>{}",
      share, cards);
}

}  // namespace

std::string to_html(const Report& report, std::string_view release, std::string_view command) {
  Markup findings = report.findings.empty() ? Markup() : markup("<h2>Findings</h2>\n");
  for (std::size_t i = 0; i < report.findings.size(); ++i)
    findings += finding_card(report.findings[i], i + 1);
  return markup(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>lastbit {}: {}</title>
<style>{}</style></head>
<body>{}{}{}{}<footer>{}, {}</footer></body></html>
)",
                status_word(report.status()), describe_totals(report), Markup{kHtmlStyle},
                banner(report, command), verdicts(report), findings, edges(report), release, report.date)
      .source;
}

}  // namespace lastbit
