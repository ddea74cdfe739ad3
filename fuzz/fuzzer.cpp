#include "fuzz/fuzzer.h"

#include <algorithm>
#include <random>

#include "fuzz/search.h"
#include "fuzz/triage.h"
#include "harness/allows.h"
#include "harness/draw.h"
#include "harness/parallel.h"
#include "harness/progress.h"
#include "harness/text.h"

namespace lastbit::fuzz {
namespace {

constexpr double kCheckpointSeconds = 15;
// How far shrinking may run past the end. The next run finishes what is left.
constexpr double kGraceSeconds = 10;

std::string unique_name(const FuzzOptions& options) {
  std::random_device entropy;
  return text("shard-{}-of-{}-{:08x}{:08x}", options.shard, options.shards, entropy(), entropy());
}

class Fuzzer {
 public:
  Fuzzer(const Corpus& corpus, const FuzzOptions& options, Campaign& campaign)
      : corpus_(corpus),
        options_(options),
        campaign_(campaign),
        name_(unique_name(options)),
        triage_(campaign) {}

  void add_target(const Target& target, const std::vector<Input>& inputs) {
    Search& search = searches_.emplace_back(target, options_);
    // Coverage is only known by running an input, so only a device's replay can be shared out.
    const int shards = target.subject->info().device.empty() ? 1 : options_.shards;
    for (const Input& input : inputs) {
      const std::uint64_t digest = hash(0, std::string(input.begin(), input.end()));
      if (digest % shards == static_cast<std::uint64_t>((options_.shard - 1) % shards)) search.enqueue(input);
    }
  }

  void replay_finding(Record record) {
    std::vector<Search*> tried;
    for (Search& search : searches_) {
      // A case from before a precondition was stated is no finding now.
      if (search.space().op != &record.test.op() || !allows(search.space(), record.test) || interrupted())
        continue;
      const Verdict verdict = run_case(search, record.test);
      if (verdict.passed()) tried.push_back(&search);
      if (verdict.problems.empty()) continue;
      const Problem* same = verdict.find(record.problem.signature());
      // The maps from before it was shrunk stay.
      Pattern pattern = same != nullptr ? record.problem.pattern : Pattern();
      record.problem = same != nullptr ? *same : verdict.problems.front();
      record.problem.pattern = pattern += record.problem.pattern;
      if (record.known) search.excuse();
      record.subjects.clear();
      record.add_subject(search.subject().info());
      return triage_.add_earlier(std::move(record), scene_of(search));
    }
    // Passing elsewhere says nothing about a finding of another backend, nor do our kernels about a plugin's.
    const auto was_tried = [&](const SubjectInfo& info) {
      return std::ranges::any_of(tried, [&](const Search* search) {
        const SubjectInfo& other = search->subject().info();
        return other.name == info.name && other.plugin.empty() == info.plugin.empty();
      });
    };
    if (tried.empty() || record.fixed || !std::ranges::all_of(record.subjects, was_tried)) return;
    record.fixed = true;
    update(record);
    tried.front()->add_note("no longer fails: " + record.path);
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
  }

  void report() {
    store_log(summaries());
    for (Run& run : summaries()) campaign_.add_run(std::move(run));
    campaign_.report().findings = triage_.findings();
  }

 private:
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
    lock.unlock();

    const Case test = draw(search->space(), pick.input);
    const Verdict verdict = run_case(*search, test);
    bool is_known = !verdict.problems.empty();
    for (const Problem& problem : verdict.problems) {
      is_known &=
          triage_.add_failure(test, problem, verdict.variants,
                              text("{} ({})", pick.origin, test.shape().describe()), scene_of(*search));
    }

    lock.lock();
    if (is_known) search->excuse();
    if (!search->is_new(verdict.coverage)) return true;
    lock.unlock();
    const Input input = pick.is_new ? trimmed(pick.input, search->space(), test) : pick.input;
    if (pick.is_new) corpus_.add_input(test.op(), input);
    lock.lock();
    search->learn(input, verdict.coverage);
    for (Search& other : searches_) {
      if (pick.is_new && &other != search && other.space().op == &test.op()) other.enqueue(input);
    }
    return true;
  }

  Verdict run_case(Search& search, const Case& test) {
    const Stopwatch watch;
    Reach reach(test);
    CheckOptions options = campaign_.options().check;
    options.observe = [&](const Tensors& outputs) { reach.add_outputs(test, outputs); };
    Verdict verdict = check(test, search.subject(), options);
    const std::lock_guard lock(mutex_);
    search.count(test, verdict, reach, watch.seconds());
    return verdict;
  }

  Scene scene_of(const Search& search) {
    const std::lock_guard lock(mutex_);
    MinimizeOptions options{.check = campaign_.options().check,
                            .usual_seconds = search.usual_seconds(),
                            .must_stop = [this] { return interrupted(); }};
    options.seconds = std::clamp(options_.seconds + kGraceSeconds - watch_.seconds(), 0.0, options.seconds);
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

  void store_log(std::vector<Run> runs) const {
    corpus_.store_log(name_, {std::move(runs), campaign_.report().not_run, options_.shard, options_.shards,
                              started_, milliseconds_now()});
  }

  void checkpoint() {
    std::vector<Run> runs = summaries();
    for (Run& run : runs) run.stopped_early = "it was killed, or is still running";
    store_log(std::move(runs));
    last_checkpoint_ = watch_.seconds();
  }

  const Corpus& corpus_;
  const FuzzOptions& options_;
  Campaign& campaign_;
  std::string name_;
  int64_t started_ = milliseconds_now();
  Stopwatch watch_;
  Triage triage_;
  std::mutex mutex_;  // Guards what follows.
  std::deque<Search> searches_;
  int64_t cases_ = 0;
  double last_checkpoint_ = 0;
};

}  // namespace

void fuzz(const std::vector<Target>& targets, const Corpus& corpus, Ops ops, const FuzzOptions& options,
          Campaign& campaign) {
  Fuzzer fuzzer(corpus, options, campaign);
  std::map<const Op*, std::vector<Input>> inputs;
  for (const Target& target : targets) {
    const Op* op = target.space.op;
    if (!inputs.contains(op)) inputs[op] = corpus.inputs(*op);
    fuzzer.add_target(target, inputs[op]);
  }
  for (Record& record : corpus.records(ops)) fuzzer.replay_finding(std::move(record));
  fuzzer.search_until_done();
  fuzzer.report();
}

}  // namespace lastbit::fuzz
