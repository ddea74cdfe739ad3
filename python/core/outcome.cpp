// What a worker can add to the outcome of a call, and what it is told of the call's configuration.
#include <nanobind/stl/set.h>

#include "harness/campaign/rotation.h"
#include "harness/worker/subject.h"
#include "python/core/bindings.h"

namespace lastbit::python {

void bind_outcome(nb::module_& module) {
  module.attr("given_configs") = Rotation::kGiven;
  nb::class_<Config>(module, "Config").def_ro("named", &Config::named).def_ro("turn", &Config::turn);
  nb::class_<Outcome>(module, "Outcome")
      .def_rw("coverage", &Outcome::coverage)
      .def_rw("variants", &Outcome::variants)
      .def_rw("other_variants", &Outcome::other_variants)
      .def_rw("configs", &Outcome::configs)
      .def_rw("stray_writes", &Outcome::stray_writes)
      .def_rw("remarks", &Outcome::remarks)
      .def_rw("caveats", &Outcome::caveats);
}

}  // namespace lastbit::python
