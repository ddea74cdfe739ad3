// Judging a Python function, from the harness's side.
#include "harness/base/text.h"
#include "harness/campaign/campaign.h"
#include "harness/campaign/large.h"
#include "harness/campaign/replay.h"
#include "harness/campaign/stated_layouts.h"
#include "harness/campaign/tall_cases.h"
#include "harness/dump/dump.h"
#include "harness/identify/identify.h"
#include "harness/report/html.h"
#include "harness/worker/worker.h"
#include "properties/ops.h"
#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

WorkerSubject* start_subject(std::vector<std::string> command,
                             decltype(Interpreter::is_compiling) is_compiling, int stack_signal,
                             decltype(Interpreter::last_words) last_words) {
  return new WorkerSubject({.arguments = std::move(command),
                            .interpreter = {{std::move(is_compiling), stack_signal, std::move(last_words)}}});
}

Space make_space(const std::string& op, const std::vector<std::string>& settings, const std::string& values,
                 const std::string& layouts, const std::string& in_place) {
  Space space(find_op(all_ops(), op), settings);
  state_preconditions({&space, 1}, parse_values(values), parse_layouts(layouts), parse_in_place(in_place));
  space.user_kernel = true;
  space.simplest();
  return space;
}

SavedCases load_cases(const std::vector<std::string>& paths) {
  SavedCases cases;
  for (const std::string& path : list_cases(paths)) {
    const Op& op = cases.emplace_back(path, load_case(all_ops(), path)).second.test.op();
    if (const Op& first = cases.front().second.test.op(); op.name != first.name)
      fail("one function computes one op, and these cases are of {} and {}", first.name, op.name);
  }
  return cases;
}

// One run of check, replay or judge.
class Session {
 public:
  Session(double timeout_seconds, int jobs, std::string findings_folder,
          std::vector<std::string> preconditions,
          const std::function<std::string(const std::string&)>& replay_command)
      : campaign_({.check = {.timeout_seconds = timeout_seconds},
                   .jobs = jobs,
                   .findings_folder = std::move(findings_folder),
                   .python_replay = replay_command}) {
    campaign_.report().preconditions = std::move(preconditions);
  }

  void check(const Space& space, WorkerSubject& subject, const std::vector<std::string>& saved,
             std::uint64_t seed, int64_t cases, double seconds, bool large) {
    campaign_.report().layouts_not_drawn =
        large ? "" : describe_layouts_not_drawn(space, "add layouts=\"strided\"");
    replay_then_draw(campaign_, space, load_cases(saved), subject, large, [&](Marks& marks) {
      if (large) return run_large(campaign_, space, subject, {seed, cases});
      campaign_.run(with_tall_cases(drawn_source(space, seed, cases, seconds), space, seed, subject,
                                    campaign_.options().check),
                    subject, &marks);
    });
  }

  void replay_saved(const std::string& path, const std::string& in_place, WorkerSubject& subject) {
    SavedCases cases = load_cases({path});
    for (auto& [file, saved] : cases) put_in_place(file, parse_in_place(in_place), saved.test);
    replay(campaign_, cases, subject);
  }

  void judge(const Space& space, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs) {
    Dump dump = load_dump(space, inputs, outputs);
    dump.label = "the given arrays";
    check_dump(dump, space, campaign_);
  }

  // As text, as JSON and as a page.
  std::tuple<std::string, std::string, std::string> report(const std::string& call) {
    std::string lines;
    for (const Run& run : campaign_.report().runs) lines += to_text(run);
    return {lines + closing_text(campaign_.report()), to_json(campaign_.report()),
            to_html(campaign_.report(), "lastbit " LASTBIT_VERSION, call)};
  }

 private:
  Campaign campaign_;
};

// As text and as JSON.
std::pair<std::string, std::string> identify_function(const Space& space, WorkerSubject& subject,
                                                      double timeout_seconds, std::uint64_t seed,
                                                      int64_t probes) {
  const Identification found = identify(
      space, subject, {.check = {.timeout_seconds = timeout_seconds}, .seed = seed, .probes = probes});
  return {to_text(found), to_json(found)};
}

}  // namespace

NB_MODULE(_core, module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  // A traceback that is alive at exit holds on to our objects, and that is no leak.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  module.attr("version") = LASTBIT_VERSION;
  bind_calls(module);
  bind_serving(module);
  bind_poisoned_numpy(module);
  bind_ranges(module);

  nb::class_<Space>(module, "Space")
      .def(nb::new_(&make_space))
      .def("simplest", &Space::simplest)
      .def("require", &Space::require);
  const nb::class_<WorkerSubject> subject(module, "Subject");
  module.def("start_subject", start_subject, Unlocked());
  nb::class_<Session>(module, "Session")
      .def(nb::init<double, int, std::string, std::vector<std::string>,
                    const std::function<std::string(const std::string&)>&>())
      .def("check", &Session::check, Unlocked())
      .def("replay", &Session::replay_saved, Unlocked())
      .def("judge", &Session::judge, Unlocked())
      .def("report", &Session::report);
  module.def("identify", identify_function, Unlocked());
}

}  // namespace lastbit::python
