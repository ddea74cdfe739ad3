#include "cli/bench_report.h"

#include <algorithm>

#include "harness/base/json.h"

namespace lastbit::cli {
namespace {

constexpr int kBenchVersion = 2;  // It keeps every key of version 1.
constexpr std::size_t kSlowestShown = 20;

std::string command_to_time(const Measurement& row, const Options& options) {
  std::string command = text("{} bench {}", shell_quote(options.campaign.program), row.call.words());
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) command += text(" {} {}", option, shell_quote(value));
  };
  const SubjectInfo& info = row.timer->info();
  add("--plugin", info.plugin);
  add("--backend", std::ranges::count(options.backends, info.name) > 0 ? info.name : "");
  add("--values", spell(row.call.space->values));
  add("--layouts", spell(row.call.space->layouts));
  add("--in-place", spell(row.call.space->in_place));
  return command;
}

std::string describe_failure(const Failure& failure) {
  std::string words = text("WRONG: {}\n", failure.headline);
  for (const Fact& fact : failure.facts) words += text("  {:<9} {}\n", fact.label, fact.text);
  return words;
}

std::vector<const Measurement*> rows_of(const std::vector<Measurement>& rows, const Timer& timer) {
  std::vector<const Measurement*> own;
  for (const Measurement& row : rows) {
    if (row.timer == &timer) own.push_back(&row);
  }
  return own;
}

std::string describe_summaries(const std::vector<BenchSummary>& summaries) {
  std::string kinds;
  std::string table =
      text("\n{:<22}{:>6}{:>8}{:>8}{:>8}\n", "percent of copy", "calls", "median", "tenth", "least");
  for (const auto& [op, all, slow_kinds] : summaries) {
    table += text("{:<22}{:>6}{:>8.1f}{:>8.1f}{:>8.1f}\n", op, all.calls, all.median, all.tenth_percentile,
                  all.least);
    for (const SlowKind& kind : slow_kinds) {
      kinds += text("  {} {}: {} at a median of {:.0f}%, and {} at {:.0f}%\n",
                    &kind == slow_kinds.data() ? op + " with" : "  of the others, with", kind.trait,
                    counted(kind.with.calls, "call"), kind.with.median, counted(kind.others.calls, "other"),
                    kind.others.median);
    }
  }
  return (kinds.empty() ? "" : "\nWhat slow calls have in common:\n" + kinds) + table;
}

Json row_json(const Measurement& row, const Options& options) {
  const auto figure = [&](double value) { return row.has_time() ? Json(value) : Json(); };
  return {{"op", row.call.test.op().name},
          {"params", row.call.test.params.describe()},
          {"bytes", row.bytes},
          {"microseconds", figure(row.microseconds)},
          {"gigabytes_a_second", figure(row.gigabytes_a_second(row.microseconds))},
          {"copy_microseconds", row.copy_microseconds},
          {"percent_of_copy", figure(row.percent_of_copy())},
          {"correct", !row.failure},
          {"plugin", row.timer->info().plugin},
          {"call", row.call.words()},
          {"command", command_to_time(row, options)}};
}

Json summary_json(const BenchSummary& summary) {
  Json kinds = Json::array();
  for (const SlowKind& kind : summary.slow_kinds)
    kinds.push_back({{"trait", kind.trait}, {"calls", kind.with.calls}, {"median", kind.with.median}});
  const Distribution& all = summary.distribution;
  return {{"op", summary.op},     {"calls", all.calls},
          {"median", all.median}, {"tenth_percentile", all.tenth_percentile},
          {"least", all.least},   {"slow_kinds", kinds}};
}

}  // namespace

std::string describe_measurement(const Measurement& row, const Options& options) {
  const SubjectInfo& info = row.timer->info();
  const std::string call = row.call.words() + (options.beside.empty() ? "" : " by " + info.label());
  if (row.failure) return text("{}: {}", call, describe_failure(*row.failure));
  if (row.is_refused())
    return text("{}: {} did not take the call: {}\n", call, info.name, row.outcome.message);
  return text("{}: {:.2f} us, {:.0f} GB/s, {:.1f}% of copy ({:.0f} GB/s on {}); matches the reference\n",
              call, row.microseconds, row.gigabytes_a_second(row.microseconds), row.percent_of_copy(),
              row.gigabytes_a_second(row.copy_microseconds), info.device);
}

std::string describe_drawn(const std::vector<Measurement>& rows, const Timer& timer, const Options& options) {
  std::vector<const Measurement*> own = rows_of(rows, timer);
  std::string words = text("{} on {}: {} of seed {}\n", timer.info().label(), timer.info().device,
                           counted(std::ssize(own), "drawn call"), options.seed);
  std::map<std::string, std::vector<const Measurement*>> refusals;
  for (const Measurement* row : own) {
    if (row->failure)
      words += text("\n{}\n{}", command_to_time(*row, options), describe_failure(*row->failure));
    if (row->is_refused()) refusals[row->outcome.cause].push_back(row);
  }
  for (const auto& [cause, calls] : refusals) {
    words += text("\nNot timed: it refused {}, such as\n{}\n  {}\n", counted(std::ssize(calls), "call"),
                  command_to_time(*calls.front(), options), calls.front()->outcome.message);
  }
  std::erase_if(own, [](const Measurement* row) { return !row->has_time(); });
  if (own.empty()) return words;
  std::ranges::stable_sort(own, {}, &Measurement::percent_of_copy);
  words += "\nThe slowest, in percent of a copy's speed:\n";
  for (const Measurement* row :
       std::span(own).first(std::min(own.size(), options.verbose ? own.size() : kSlowestShown)))
    words += text("{:6.1f}% {:7.1f} us  {}\n", row->percent_of_copy(), row->microseconds,
                  command_to_time(*row, options));
  return words + describe_summaries(summarize(own));
}

std::string bench_json(const std::vector<Measurement>& rows, const Timer& main, const Options& options) {
  Json report{{"format", "lastbit-bench"},
              {"version", kBenchVersion},
              {"subject", main.info().name},
              {"device", main.info().device},
              {"rows", Json::array()}};
  for (const Measurement& row : rows) {
    if (!row.is_refused()) report["rows"].push_back(row_json(row, options));
  }
  if (options.drawn) {
    report["seed"] = options.seed;
    report["summary"] = Json::array();
    for (const BenchSummary& summary : summarize(rows_of(rows, main)))
      report["summary"].push_back(summary_json(summary));
  }
  return dump_json(report);
}

}  // namespace lastbit::cli
