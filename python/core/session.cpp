// One run on a Python function, from the harness's side.
#include <cmath>

#include "fuzz/fuzzer.h"
#include "fuzz/joined_report.h"
#include "harness/base/text.h"
#include "harness/campaign/campaign.h"
#include "harness/campaign/large.h"
#include "harness/campaign/replay.h"
#include "harness/campaign/stated_layouts.h"
#include "harness/campaign/tall_cases.h"
#include "harness/dump/dump.h"
#include "harness/model/legal_inputs.h"
#include "harness/report/html.h"
#include "harness/worker/worker.h"
#include "properties/ops.h"
#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

constexpr const char* kRelease = "lastbit " LASTBIT_VERSION;

// Those by which a saved case of the space's op is read.
Ops ops_of(const Space& space) {
  const bool is_built_in = std::ranges::any_of(
      all_ops(), [&](const Op& op) { return &op == space.op || op.extended.get() == space.op; });
  return is_built_in ? all_ops() : Ops(space.op, 1);
}

SavedCases load_cases(Ops ops, const std::vector<std::string>& paths) {
  SavedCases cases;
  for (const std::string& path : list_cases(paths)) {
    const Op& op = cases.emplace_back(path, load_case(ops, path)).second.test.op();
    if (const Op& first = cases.front().second.test.op(); op.name != first.name)
      fail("one function computes one op, and these cases are of {} and {}", first.name, op.name);
  }
  return cases;
}

using Addresses = std::map<std::string, std::uintptr_t>;

Tensor tensor_at(std::uintptr_t address, const TensorSpec& spec) {
  Tensor tensor(*spec.format, spec.shape);
  std::copy_n(std::bit_cast<const std::uint8_t*>(address), tensor.bytes().size(), tensor.bytes().begin());
  return tensor;
}

// A function's part of a corpus, with the log of this run. Until that has cases, it tells a merge that the
// shard's earlier results are out of date.
struct Night {
  Night(const std::string& folder, const std::string& name, const std::string& test,
        const std::string& replay_arguments, const std::string& its_shard)
      : shard(fuzz::parse_shard("shard", its_shard)),
        corpus(fuzz::Corpus::for_function(folder, name, {test, replay_arguments})),
        logbook(corpus, shard.first, shard.second) {
    give_up("it was killed while starting, or is still starting");
  }

  void give_up(const std::string& reason) { logbook.store({}, {"any case, as " + reason}); }

  std::pair<int, int> shard;
  fuzz::Corpus corpus;
  fuzz::Logbook logbook;
};

class Session {
 public:
  // `replay_arguments` follow the path in a call of lastbit.replay.
  Session(double timeout_seconds, int jobs, std::string findings_folder,
          std::vector<std::string> preconditions, const std::string& replay_arguments,
          std::vector<std::string> configs, bool may_autotune, WorkerSubject* baseline)
      : campaign_({.check = {.timeout_seconds = timeout_seconds, .baseline = baseline},
                   .jobs = jobs,
                   .findings_folder = std::move(findings_folder),
                   .python_replay = python_replay_with(replay_arguments),
                   .rotation = {std::move(configs), may_autotune}}) {
    campaign_.report().preconditions = std::move(preconditions);
  }

  void check(const Space& space, WorkerSubject& subject, const std::vector<std::string>& saved,
             std::uint64_t seed, int64_t cases, double seconds, bool large) {
    if (!large) note_layouts_not_drawn(space);
    replay_then_draw(campaign_, space, load_cases(ops_of(space), saved), subject, large, [&](Marks& marks) {
      if (large) return run_large(campaign_, space, subject, {seed, cases});
      CaseSource source = drawn_source(space, seed, cases, seconds);
      // They say which other conventions would make the reference agree.
      if (campaign_.options().check.baseline != nullptr) source.remarks = nullptr;
      campaign_.run(with_tall_cases(std::move(source), space, seed, subject, campaign_.options().check),
                    subject, &marks);
    });
  }

  // What `check` has saved comes first here too, so that its known failures are known at night.
  void fuzz(const Space& space, WorkerSubject& subject, const std::vector<std::string>& saved, Night& night,
            std::uint64_t seed, int64_t cases, double seconds) {
    note_layouts_not_drawn(space);
    campaign_.report().lists_edges = true;
    const Ops ops = ops_of(space);
    night.give_up("a case that check has saved was being replayed, or failed");
    replay_then_draw(campaign_, space, load_cases(ops, saved), subject, false, [&](Marks& marks) {
      fuzz::fuzz({{space, &subject, &marks}}, night.corpus, night.logbook, ops,
                 {.seconds = seconds > 0 ? seconds : HUGE_VAL,
                  .new_cases = cases,
                  .seed = seed,
                  .shard = night.shard.first,
                  .shards = night.shard.second,
                  .interrupted = &interrupted_},
                 campaign_);
    });
  }

  void interrupt() { interrupted_ = true; }

  void replay_saved(const std::string& path, const std::string& in_place, WorkerSubject& subject,
                    const Op* own) {
    SavedCases cases = load_cases(all_ops(), {path});
    for (auto& [file, saved] : cases) {
      if (own == nullptr && saved.test.op().definition)
        fail("{} is a case of your own op {}. Add op=, with what lastbit.op returned", file,
             saved.test.op().name);
      if (const std::string misfit = own == nullptr ? "" : adopt(*own, saved.test); !misfit.empty())
        fail("{} does not fit the op: {}", file, misfit);
      put_in_place(file, parse_in_place(in_place), saved.test);
    }
    replay(campaign_, cases, subject);
  }

  void judge(const Space& space, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs) {
    Dump dump = load_dump(space, inputs, outputs);
    dump.label = "the given arrays";
    check_dump(dump, space, campaign_);
  }

  // The space has one call, and the addresses are those of its tensors, each dense.
  void judge_memory(const Space& space, const Addresses& inputs, const Addresses& outputs) {
    Dump dump{{{space.simplest()}}, "the given arrays"};
    Observation& recorded = dump.recorded;
    for (const TensorSpec& spec : recorded.test.specs()) {
      if (spec.is_read()) recorded.test.inputs.emplace(spec.name, tensor_at(inputs.at(spec.name), spec));
      if (outputs.contains(spec.name)) {
        recorded.outputs.emplace(spec.name, tensor_at(outputs.at(spec.name), spec));
      } else if (spec.is_written()) {
        recorded.omitted.insert(spec.name);
      }
    }
    check_dump(dump, space, campaign_);
  }

  // As text, as JSON, as a page, and packed for a page of many.
  std::tuple<std::string, std::string, std::string, std::string> report(const std::string& call) {
    const Report& report = campaign_.report();
    std::string lines;
    for (const Run& run : report.runs) lines += to_text(run);
    return {lines + closing_text(report), to_json(report), to_html(report, kRelease, call),
            fuzz::pack(report)};
  }

 private:
  void note_layouts_not_drawn(const Space& space) {
    campaign_.report().layouts_not_drawn = describe_layouts_not_drawn(space, "add layouts=\"strided\"");
  }

  Campaign campaign_;
  std::atomic<bool> interrupted_ = false;
};

std::string pack_not_run(const std::string& reason) {
  Report report;
  report.not_run = {reason};
  return fuzz::pack(report);
}

// Of packed reports, each with its test's name.
std::string page_of(const std::vector<std::pair<std::string, std::string>>& reports,
                    const std::string& command) {
  Report whole;
  for (const auto& [test, packed] : reports) fuzz::add_part(whole, fuzz::unpack(packed), test);
  return to_html(whole, kRelease, command);
}

}  // namespace

void bind_session(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  using Text = const std::string&;
  nb::class_<Night>(module, "Night")
      .def(nb::init<Text, Text, Text, Text, Text>())
      .def("give_up", &Night::give_up)
      .def("findings_folder", [](const Night& night) { return night.corpus.findings_folder(); });
  nb::class_<Session>(module, "Session")
      .def(nb::init<double, int, std::string, std::vector<std::string>, Text, std::vector<std::string>, bool,
                    WorkerSubject*>(),
           nb::arg("timeout") = 1.0, nb::arg("jobs") = 1, nb::arg("findings"), nb::arg("limits"),
           nb::arg("replay_arguments") = "", nb::arg("configs") = std::vector<std::string>(),
           nb::arg("may_autotune") = false, nb::arg("baseline").none() = nb::none())
      .def("check", &Session::check, Unlocked())
      .def("fuzz", &Session::fuzz, Unlocked())
      .def("interrupt", &Session::interrupt)
      .def("replay", &Session::replay_saved, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Unlocked())
      .def("judge_memory", &Session::judge_memory, Unlocked())
      .def("judge", &Session::judge, Unlocked())
      .def("report", &Session::report);
  module.def("parse_shard", fuzz::parse_shard);
  module.def("pack_not_run", pack_not_run);
  module.def("page_of", page_of);
}

}  // namespace lastbit::python
