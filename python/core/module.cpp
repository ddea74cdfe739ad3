// Judging a Python function, from the harness's side.
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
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

// The named subject, or else the only one that has the op. Any op will do if that is empty.
WorkerSubject* open_plugin(const std::string& path, const std::string& name, const std::string& op) {
  auto subjects =
      open_subjects({}, name.empty() ? std::vector<std::string>() : std::vector{name}, path).subjects;
  std::vector<std::string> its_ops;
  for (const auto& [known, variants] : subjects.front()->info().variants_by_op) its_ops.push_back(known);
  std::erase_if(subjects,
                [&](const auto& subject) { return !op.empty() && !subject->info().implements(op); });
  if (subjects.empty()) fail("the plugin {} has no kernel for {}. It has: {}", path, op, join(its_ops));
  if (subjects.size() > 1)
    fail("the plugin {0} has several subjects. Name one, as in plugin=\"{0}:{1}\"", path,
         subjects.front()->info().name);
  return dynamic_cast<WorkerSubject*>(subjects.front().release());
}

Space make_space(const Op& op, const std::vector<std::string>& settings, const std::string& values,
                 const std::string& layouts, const std::string& in_place) {
  Space space(op, settings);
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
  bind_plans(module);
  bind_outcome(module);
  bind_serving(module);
  bind_user_ops(module);
  bind_poisoned_numpy(module);
  bind_ranges(module);

  module.def("parameters_of", [](const std::string& name) {
    const Op& op = find_op(all_ops(), name);
    std::vector<std::string> names = names_of((op.extended ? *op.extended : op).params);
    if (!op.presets.empty()) names.emplace_back("preset");
    return names;
  });
  nb::class_<Space>(module, "Space")
      .def("__init__",
           [](Space* self, const std::string& op, const std::vector<std::string>& settings,
              const std::string& values, const std::string& layouts, const std::string& in_place) {
             new (self) Space(make_space(find_op(all_ops(), op), settings, values, layouts, in_place));
           })
      .def_static("of", make_space, nb::keep_alive<0, 1>())
      .def("simplest", &Space::simplest)
      .def("require", &Space::require);
  nb::class_<WorkerSubject>(module, "Subject")
      .def("stop", &WorkerSubject::stop)
      .def("require_takes", [](const WorkerSubject& subject, const Space& space) {
        require_takes_layouts(space, subject.info());
      });
  module.def("open_plugin", open_plugin, Unlocked());
  module.def("start_subject", start_subject, Unlocked());
  bind_session(module);
  module.def("identify", identify_function, Unlocked());
}

}  // namespace lastbit::python
