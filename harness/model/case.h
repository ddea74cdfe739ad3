// One call of one op, complete: a case needs no generator or seed to run again.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

// Where a tensor lies, in elements (bytes for FP4), so that it survives a change of width or format.
struct Layout {
  int64_t offset = 0;     // From a 256-byte boundary to the first element.
  bool pad_rows = false;  // Rounds the pitch up to 16 bytes first.
  int64_t gap = 0;        // Added to the pitch.

  int64_t offset_bytes(const Format& format) const { return offset * unit_bytes(format); }
  int64_t pitch_bytes(const Format& format, int64_t cols) const {
    return round_up(row_bytes(format, cols), pad_rows ? 16 : 1) + gap * unit_bytes(format);
  }
  bool operator==(const Layout&) const = default;
};

struct Case {
  Params params;
  Tensors inputs = {};
  std::map<std::string, Layout> layouts = {};  // A tensor that is not listed is aligned and has no gaps.
  std::uint32_t thread_order = 0;              // Seeds the emulator's schedule.
  ZeroGaps zero_gaps = {};

  const Op& op() const { return params.op(); }
  TensorSpecs specs() const { return op().tensors(params); }
  Call call(const Tensors* outputs = nullptr) const { return {params, inputs, outputs, &zero_gaps}; }

  Layout layout(const std::string& name) const {
    const auto found = layouts.find(name);
    return found == layouts.end() ? Layout{} : found->second;
  }

  // The shape of the main input, by which reports size a case.
  Shape shape() const { return specs().front().shape; }

  bool operator==(const Case&) const = default;
};

}  // namespace lastbit
