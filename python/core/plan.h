// A call with everything settled but its addresses and seeds. lastbit/_plan.py settles it.
#pragma once

#include <mutex>
#include <optional>

#include "harness/model/op.h"
#include "harness/worker/plugin_subject.h"
#include "python/core/bindings.h"

namespace lastbit::python {

class Plan {
 public:
  // How one tensor of the op comes about, and how it lies.
  struct Slot {
    int argument;     // Its position among the caller's arguments, or -1.
    nb::object make;  // Gives the tensor, from that argument if there is one. None takes the argument itself.
    int64_t pitch;
    int64_t span;  // The bytes from its first element to the end of its last.
  };

  // PyTorch's functions for the GPU that holds the tensors.
  struct Gpu {
    int index;
    nb::object enter;  // Makes it the current one, and returns the index that `leave` goes back to.
    nb::object leave;
    nb::object stream;
  };

  Plan(const Params& params, std::vector<Slot> slots, nb::object address, nb::object pack,
       std::optional<Gpu> gpu);

  // Where the spans of two such slots meet, `check` is called with both and the distance between them.
  void keep_apart(std::vector<std::pair<std::size_t, std::size_t>> pairs, nb::object check);

  // The backend runs in this process, on the tensors where they lie. `allocator(bytes)` makes a function that
  // allocates them. `seeds` has the positions of arguments, by the name of their parameter.
  void launch_on(const std::string& backend, const nb::callable& allocator,
                 const std::map<std::string, std::size_t>& seeds);
  // Or else `compute` gets the tensors.
  void compute_by(nb::object compute) { compute_ = std::move(compute); }

  // Returns what `pack` makes of the written tensors.
  nb::object run(std::span<const nb::handle> arguments);

  bool is_reusable = false;

 private:
  void require_apart(std::span<const std::intptr_t> addresses) const;
  void launch(std::span<const nb::handle> arguments, std::span<const std::intptr_t> addresses);

  Params params_;
  std::vector<Slot> slots_;
  std::vector<std::size_t> written_;
  nb::object address_;
  nb::object pack_;
  std::optional<Gpu> gpu_;
  std::vector<std::pair<std::size_t, std::size_t>> apart_;
  nb::object check_apart_;
  nb::object compute_;

  std::string backend_;
  std::vector<std::pair<std::size_t, std::size_t>> seeds_;  // The parameter, and the argument.
  nb::object make_scratch_;
  Invocation invocation_;
  std::optional<BoundCall> call_;
  std::mutex mutex_;  // Of call_.
};

// The names of the ops that have a kernel.
std::vector<std::string> kernel_ops();

}  // namespace lastbit::python
