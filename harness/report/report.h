// What a command did: what ran, what did not, and what was found.
#pragma once

#include "harness/judge/verdict.h"
#include "harness/report/edge_coverage.h"
#include "harness/worker/subject.h"

namespace lastbit {

inline constexpr int kReportVersion = 1;

enum class Status { passed = 0, finding = 1, not_run = 2 };  // The values are the exit statuses.

const char* status_name(Status status);  // "not-run", for machines
const char* status_word(Status status);  // "NOT RUN", for readers

// One op on one subject.
struct Run {
  // Where its cases come from. Only drawn ones set out to reach every kernel variant, and a saved one may be
  // kept for a crash alone.
  enum class Kind { drawn, given, saved };

  Run() = default;
  Run(const Op& of, const SubjectInfo& on, std::string cases_from, Kind of_kind = Kind::drawn);

  std::string op;
  std::string backend;
  std::string device;
  std::string source;  // "drawn from seed 0"
  Kind kind = Kind::drawn;

  int64_t passed = 0;
  int64_t failed = 0;
  int64_t known_failures = 0;               // Cases that failed as a mark says. They count as neither.
  int64_t empty_cases = 0;                  // Of those that passed.
  std::map<std::string, int64_t> refusals;  // By reason.
  std::map<std::string, int64_t> remarks;   // Cases, by what a verdict said of them.
  int64_t input_elements = 0;
  int64_t output_elements = 0;
  int64_t open_elements = 0;
  std::map<std::string, Tightness> tightness;  // By output, over the cases in which it has ranges.
  Shape largest = Shape::of(0, 0);
  std::optional<int64_t> multi_block_cases;  // Nothing if the subject does not report its launches.
  std::set<std::string> variants_run;
  std::set<std::string> variants_not_run;
  KernelTrace trace;
  // View::oddities() of the cases that were judged, and of those that were refused.
  std::set<std::string> strides_judged;
  std::set<std::string> strides_refused;
  std::set<std::string> outputs_not_judged;  // The subject left them out.
  std::vector<std::string> notes;            // Further lines for the reader.
  std::set<std::string> caveats;             // What a pass does not show, beyond what the counts say.
  bool lacks_a_main_part = false;  // A main output, a saved finding or all large cases went unjudged.
  EdgeCoverage edges;              // Its scale bytes and value classes are empty unless they were asked for.
  EdgeCoverage edges_of_failures;  // Tails, offsets and pitches of the cases that failed.
  std::string stopped_early;
  double seconds = 0;

  void count(const Case& test, const Verdict& verdict);
  // Adds another run of the same op and backend.
  Run& operator+=(const Run& other);
  int64_t refused() const;
  // Why the run shows too little to pass, or empty.
  std::string shortfall() const;
  bool is_partly_judged() const { return lacks_a_main_part || 2 * open_elements > output_elements; }
  Status status() const;
};

// One run for each op, over all its backends.
std::vector<Run> sum_by_op(const std::vector<Run>& runs);

struct Finding {
  std::string op;
  std::vector<SubjectInfo> subjects;  // Where it was seen, first where it was shrunk.
  Failure failure;                    // As the smallest case shows it.
  std::vector<Fact> setup;            // The smallest case.
  std::string origin;
  std::string path;
  std::string replay_command;
  std::optional<bool> is_new = {};  // Set if there is a corpus that may know it already.

  bool was_seen_on(const std::string& label) const;
  bool was_seen_in(const Run& run) const { return op == run.op && was_seen_on(run.backend); }

  // Every line that a reader may see, in order. The last is how to replay it.
  std::vector<Fact> facts() const;
  std::vector<Fact> facts_without_replay() const;
};

// The parameters, the layouts that are not plain, and the data if there is little of it.
std::vector<Fact> describe_case(const Case& test);

std::string date_now();  // "2027-01-02T03:04:05Z"

struct Report {
  std::string date = date_now();
  std::vector<Run> runs;
  std::vector<Finding> findings;
  std::vector<std::string> not_run;
  std::vector<std::string> preconditions;  // Those that the user stated.
  std::string layouts_not_drawn;           // A line for a pass, with how to ask for them.
  bool lists_edges = false;                // Whether the text says what each op reached.

  Status status() const;
  // Why it is no pass, though nothing was found.
  std::string shortfall() const;
};

// What a run covered and what it left out, a line each.
std::vector<std::string> describe_coverage(const Run& run);
// Those of the lines that a reader of a pass must not miss.
std::vector<std::string> describe_caveats(const Run& run);
// "OP on emu, emu64 of a.so"
std::string describe_place(const Finding& finding);
// "990 cases passed, 10 failed; 1 finding"
std::string describe_totals(const Report& report);

// From the least: a run's caveats alone, all its lines, and also the parameters that a finding leaves at
// their defaults.
enum class Detail { brief, usual, verbose };

std::string to_text(const Run& run, Detail detail = Detail::usual);
std::string to_text(const Finding& finding, Detail detail = Detail::usual);
// What follows the runs' own lines: the findings, what did not run, and the verdict.
std::string closing_text(const Report& report, Detail detail = Detail::usual);

std::string to_json(const Report& report);
std::string to_junit(const Report& report);

}  // namespace lastbit
