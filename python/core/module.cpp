// Judging a Python function, from the harness's side.
#include "harness/campaign/stated_layouts.h"
#include "harness/identify/identify.h"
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
  bind_outcome(module);
  bind_serving(module);
  bind_poisoned_numpy(module);
  bind_ranges(module);

  nb::class_<Space>(module, "Space")
      .def(nb::new_(&make_space))
      .def("simplest", &Space::simplest)
      .def("require", &Space::require);
  const nb::class_<WorkerSubject> subject(module, "Subject");
  module.def("start_subject", start_subject, Unlocked());
  bind_session(module);
  module.def("identify", identify_function, Unlocked());
}

}  // namespace lastbit::python
