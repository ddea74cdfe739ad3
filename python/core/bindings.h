// lastbit._core: the harness, for the Python package. lastbit/_core.pyi has the signatures.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace lastbit::python {

namespace nb = nanobind;

// One call of an op: its parameters and tensors, and computing it on copies.
void bind_calls(nb::module_& module);

// Running our backends on the caller's memory, and doing so again at little cost.
void bind_plans(nb::module_& module);

// The worker's side: a Python function as a plugin's subject.
void bind_serving(nb::module_& module);

// The submodule `ranges`: range arithmetic over arrays.
void bind_ranges(nb::module_& module);

// A user's own op, and the formulas of its tensors.
void bind_user_ops(nb::module_& module);

// One run on a Python function, and the page of many.
void bind_session(nb::module_& module);

// The fields of a call that only a worker reads or sets.
void bind_outcome(nb::module_& module);

// Makes NumPy fill and guard the memory that this thread allocates from now on.
void bind_poisoned_numpy(nb::module_& module);

}  // namespace lastbit::python
