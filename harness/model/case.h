// One call of one op, complete: a case needs no generator or seed to run again.
#pragma once

#include "harness/model/config.h"
#include "harness/model/layout.h"
#include "harness/model/preconditions.h"

namespace lastbit {

struct Case {
  Params params;
  Tensors inputs = {};
  std::map<std::string, Layout> layouts = {};  // A tensor that is not listed is aligned and has no gaps.
  std::uint32_t thread_order = 0;              // Seeds the emulator's schedule.
  ZeroGaps zero_gaps = {};
  Config config = {};

  const Op& op() const { return params.op(); }
  TensorSpecs specs() const { return op().tensors(params); }
  Call call(const Tensors* outputs = nullptr) const { return {params, inputs, outputs, &zero_gaps}; }

  // As the call has it. A stride is 0 only where the data repeats, and an output is in place only where it
  // fits, so no edit of the data or the parameters can make a case that memory cannot hold.
  Layout layout(const std::string& name) const;
  View view(const TensorSpec& spec) const { return layout(spec.name).view(*spec.format, spec.shape); }

  std::set<std::string> oddities() const;  // Those of each tensor's view.

  InPlace in_place() const;
  void put_in_place(const InPlace& pairs);  // Throws if an output does not fit.

  // The shape of the main input, by which reports size a case.
  Shape shape() const { return specs().front().shape; }

  bool operator==(const Case&) const = default;
};

}  // namespace lastbit
