#include "fuzz/fuzzer.h"

#include <algorithm>

#include "fuzz/findings.h"
#include "fuzz/recheck.h"
#include "fuzz/search.h"
#include "fuzz/triage.h"
#include "harness/base/parallel.h"
#include "harness/base/progress.h"
#include "harness/base/text.h"
#include "harness/draw/draw.h"
#include "harness/draw/in_space.h"
#include "harness/model/legal_inputs.h"

namespace lastbit::fuzz {
namespace {

constexpr double kCheckpointSeconds = 15;
// How far shrinking may run past the end. The next run finishes what is left.
constexpr double kGraceSeconds = 10;

class Fuzzer {
 public:
  Fuzzer(const Corpus& corpus, Logbook& logbook, const FuzzOptions& options, Campaign& campaign)
      : corpus_(corpus), logbook_(logbook), options_(options), campaign_(campaign), triage_(campaign) {}

  void add_target(const Target& target, const std::vector<Input>& inputs) {
    Search& search = searches_.emplace_back(target, options_, campaign_.options().check);
    // Coverage is only known by running an input, so only a device's replay can be shared out.
    const int shards = target.subject->info().device.empty() ? 1 : options_.shards;
    for (const Input& input : inputs) {
      const std::uint64_t digest = hash(0, std::string(input.begin(), input.end()));
      if (digest % shards == static_cast<std::uint64_t>((options_.shard - 1) % shards)) search.enqueue(input);
    }
  }

  void replay_findings(std::vector<Record> records) {
    // A user's op may have been given another definition, under which its findings are still calls.
    for (Record& record : records) {
      for (const Search& search : searches_) adopt(*search.space().op, record.test);
    }
    // Marks come first, as one may excuse any other case.
    std::vector<std::vector<Replay>> replays;
    replays.reserve(records.size());
    for (const Record& record : records) replays.push_back(try_again(record));
    std::vector<std::pair<CorpusEntries::Entry*, Search*>> to_shrink;
    for (std::size_t i = 0; i < records.size(); ++i) {
      const auto [entry, search] = settle(std::move(records[i]), replays[i]);
      if (search != nullptr) to_shrink.emplace_back(entry, search);
    }
    for (const auto& [entry, search] : to_shrink) triage_.shrink_earlier(*entry, scene_of(*search));
  }

  void search_until_done() {
    checkpoint();
    Progress progress("fuzzing");
    std::atomic<bool> failed = false;
    run_on_threads(campaign_.options().jobs, [&] {
      try {
        while (!failed && step(progress)) continue;
      } catch (...) {
        failed = true;
        throw;
      }
    });
    logbook_.store(summaries(), campaign_.report().not_run);
  }

  void report() {
    for (Run& run : summaries()) campaign_.add_run(std::move(run));
    campaign_.report().findings = triage_.findings();
  }

  bool has_findings() const { return triage_.entries() > 0; }

 private:
  struct Replay {
    Search* search;
    Recheck result;
    double seconds;
  };

  std::vector<Replay> try_again(const Record& record) {
    std::vector<Replay> replays;
    for (Search& search : searches_) {
      // A case from before a precondition was stated is no finding now.
      if (search.space().op != &record.test.op() || !in_space(search.space(), record.test) ||
          !campaign_.options().rotation.allows(record.test.config))
        continue;
      const Stopwatch watch;
      Recheck result = recheck(record, search.subject(), campaign_.options().check,
                               [&] { return interrupted() || seconds_to_finish() <= 0; });
      search.note_speed(result.verdict);
      if (record.mark) {
        Verdict now = result.verdict;
        for (Failure& failure : now.failures) failure.calls = record.failure.calls;
        search.marks().add(record.test, *record.mark, now);
      }
      replays.push_back({&search, std::move(result), watch.seconds()});
    }
    return replays;
  }

  // Returns the finding's entry if it is open in this run, and a search in which it has just failed.
  std::pair<CorpusEntries::Entry*, Search*> settle(Record record, std::vector<Replay>& replays) {
    const bool was_open = record.is_open();
    const bool had_failed = record.updated != 0;
    Search* failing = nullptr;
    std::string why_open;
    for (auto& [search, result, seconds] : replays) {
      const SubjectInfo& subject = search->subject().info();
      Case shown = record.test;
      Verdict unexcused = result.verdict;
      if (search->marks().excuse(shown, unexcused)) {
        search->count_excused(seconds);
        // Under a mark of its own it stays open, for when the mark is removed.
        count_failure(record, subject, result);
        if (!record.mark) record.clear_on(subject);
        continue;
      }
      if (shown == record.test) result.verdict = unexcused;
      search->count(record.test, result.verdict, EdgeCoverage(record.test), seconds);
      if (!result.verdict.failures.empty()) {
        count_failure(record, subject, result);
        failing = search;
      } else if (record.is_open_on(subject)) {
        const std::string why = count_passes(record, subject, result);
        if (why.empty() && had_failed) search->add_note("no longer fails: " + record.path);
        if (!why.empty() && !record.mark) why_open = why;
      }
    }
    const bool is_back = !was_open && record.is_open();
    record.merged &= !is_back;
    if (!replays.empty() && (was_open || is_back)) update(record);
    if (failing != nullptr || !why_open.empty())
      return {&triage_.add_earlier({std::move(record), is_back, 0, why_open}), failing};
    for (const SubjectInfo& subject : record.unmarked_subjects()) {
      campaign_.report().not_run.push_back(
          text("the open finding {}{}", record.path, subject.name.empty() ? "" : ", on " + subject.label()));
    }
    return {};
  }

  double seconds_to_finish() const { return options_.seconds + kGraceSeconds - watch_.seconds(); }

  bool interrupted() const { return options_.interrupted != nullptr && *options_.interrupted; }

  // False when there is nothing more to do.
  bool step(Progress& progress) {
    std::unique_lock lock(mutex_);
    Search* search = nullptr;
    for (Search& other : searches_) {
      if (other.has_more() && (search == nullptr || other.time_used() < search->time_used())) search = &other;
    }
    if (search == nullptr || interrupted() || watch_.seconds() >= options_.seconds) return false;
    const Search::Pick pick = search->pick();
    progress.show(watch_.seconds() / options_.seconds,
                  text("{}, {} saved", counted(++cases_, "case"), counted(triage_.entries(), "failure")));
    if (watch_.seconds() > last_checkpoint_ + kCheckpointSeconds) checkpoint();
    // Short runs and shards start at different configurations.
    const Config config =
        campaign_.options().rotation.at(hash(options_.seed, options_.shard) % INT32_MAX + cases_);
    lock.unlock();

    if (pick.tall_seed) run_tall_cases(*search, *pick.tall_seed, config);
    Case test = draw(search->space(), pick.input);
    test.config = config;
    const Verdict verdict = run_case(*search, test, pick.origin);

    lock.lock();
    if (!search->is_new(verdict.coverage)) return true;
    lock.unlock();
    test.config = {};  // As it was drawn.
    const Input input = pick.is_new ? trimmed(pick.input, search->space(), test) : pick.input;
    if (pick.is_new) corpus_.add_input(test.op().name, input);
    lock.lock();
    search->learn(input, verdict.coverage);
    for (Search& other : searches_) {
      if (pick.is_new && &other != search && other.space().op == &test.op()) other.enqueue(input);
    }
    return true;
  }

  void run_tall_cases(Search& search, std::uint64_t seed, const Config& config) {
    constexpr int64_t kUsualCases = 1000;
    TallCases tall = draw_tall_cases(search.space(), seed, std::min(options_.new_cases, kUsualCases),
                                     search.subject(), campaign_.options().check);
    for (Case& test : tall.cases) {
      test.config = config;
      run_case(search, test, "a tall case");
    }
    const std::lock_guard lock(mutex_);
    search.count_tall(tall);
  }

  Verdict run_case(Search& search, const Case& test, const std::string& origin) {
    const Stopwatch watch;
    EdgeCoverage edges(test);
    CheckOptions options = campaign_.options().check;
    options.observe = [&](const Tensors& outputs) { edges.add_outputs(test, outputs); };
    Verdict verdict = check(test, search.subject(), options);
    std::unique_lock lock(mutex_);
    search.pool().add(test, verdict);
    search.note_speed(verdict);
    lock.unlock();

    std::optional<Case> shown = verdict.failures.empty() ? std::nullopt : std::optional(test);
    const bool is_excused = shown && search.marks().excuse(*shown, verdict);
    const double seconds = watch.seconds();
    for (const Failure& failure : verdict.failures) {
      triage_.add_failure(shown ? *shown : test, failure, verdict.variants,
                          text("{} ({})", origin, test.shape().describe()), scene_of(search));
    }

    // Only now, as a merge takes a failure with no finding for one that has been fixed.
    lock.lock();
    if (is_excused) {
      search.count_excused(seconds);
    } else {
      search.count(test, verdict, edges, seconds);
    }
    return verdict;
  }

  Scene scene_of(Search& search) {
    const std::lock_guard lock(mutex_);
    MinimizeOptions options{.check = campaign_.options().check,
                            .usual_seconds = search.usual_seconds(),
                            .must_stop = [this] { return interrupted(); }};
    options.seconds = std::clamp(seconds_to_finish(), 0.0, options.seconds);
    options.is_marked = [&search](const Case& test, const Verdict& verdict) {
      return search.marks().has_part_in(test, verdict);
    };
    return {search.space(), search.subject(), options};
  }

  std::vector<Run> summaries() const {
    std::vector<Run> runs;
    for (const Search& search : searches_) {
      runs.push_back(search.summary());
      if (interrupted()) runs.back().stopped_early = "it was interrupted";
    }
    return runs;
  }

  void checkpoint() {
    std::vector<Run> runs = summaries();
    for (Run& run : runs) run.stopped_early = "it was killed, or is still running";
    logbook_.store(std::move(runs), campaign_.report().not_run);
    last_checkpoint_ = watch_.seconds();
  }

  const Corpus& corpus_;
  Logbook& logbook_;
  const FuzzOptions& options_;
  Campaign& campaign_;
  Stopwatch watch_;
  Triage triage_;
  std::mutex mutex_;  // Guards what follows.
  std::deque<Search> searches_;
  int64_t cases_ = 0;
  double last_checkpoint_ = 0;
};

}  // namespace

std::pair<int, int> parse_shard(const std::string& name, const std::string& word) {
  const Param number = integer(name, {1}, 1, 1'000'000, "");
  const std::vector<std::string> parts = split(word, '/');
  const auto shard = number.try_parse(parts.front());
  const auto shards = number.try_parse(parts.back());
  if (parts.size() != 2 || !shard || !shards || *shard > *shards)
    fail("{} must be I/N, with I from 1 to N, and not '{}'", name, word);
  return {static_cast<int>(*shard), static_cast<int>(*shards)};
}

void fuzz(const std::vector<Target>& targets, const Corpus& corpus, Logbook& logbook, Ops ops,
          const FuzzOptions& options, Campaign& campaign) {
  Fuzzer fuzzer(corpus, logbook, options, campaign);
  std::map<const Op*, std::vector<Input>> inputs;
  for (const Target& target : targets) {
    const Op* op = target.space.op;
    if (!inputs.contains(op)) inputs[op] = corpus.inputs(op->name);
    fuzzer.add_target(target, inputs[op]);
  }
  try {
    fuzzer.replay_findings(load_records(corpus.findings_folder(), ops));
    fuzzer.search_until_done();
  } catch (const Error& error) {
    // A failure may be unsaved, so a merge must not go by the passes before it.
    logbook.withdraw();
    if (!fuzzer.has_findings()) throw;
    campaign.report().not_run.push_back(text("the rest of the run: {}", error.what()));
  }
  fuzzer.report();
}

}  // namespace lastbit::fuzz
