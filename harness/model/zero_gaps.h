// A call too large for the host, as a small case: the case holds a few runs of slices along one extent, and
// the call has slices of zero bits between them. The results for the case's own slices are the ones judged.
#pragma once

#include "harness/model/param.h"

namespace lastbit {

class JsonView;

// An extent that can be cut at each multiple of `step`. Slices of zero bits, put between the parts in such
// multiples, change none of the parts' results, except as the op's `expect` allows for by Call::position. In
// each tensor, the extent sets at most one of batch, rows and cols.
struct Axis {
  std::string extent;
  std::int64_t step = 1;
  // The parts are separate problems: the first has the same results with the others left out.
  bool is_batch = false;
};

using Axes = std::vector<Axis>;

struct ZeroGaps {
  struct Gap {
    std::int64_t before;  // The index in the case that follows it.
    std::int64_t length;
    bool operator==(const Gap&) const = default;
  };

  std::string extent = {};
  std::vector<Gap> gaps = {};  // In rising order.

  bool empty() const { return gaps.empty(); }

  // Where the case's slice `index` of the extent `along` is in the call.
  std::int64_t position(std::string_view along, std::int64_t index) const;

  // The call's parameters, from the case's.
  Params applied_to(Params params) const;

  // The nearest stretch that is legal for these parameters, which may be none.
  ZeroGaps fitted_to(const Params& params) const;

  // Each is strictly shorter.
  std::vector<ZeroGaps> shorter(const Params& params) const;

  // "the call has rows=4100, all zero bits but the case's: 0..1, 4098..4099"
  std::string describe(const Params& params) const;

  bool operator==(const ZeroGaps&) const = default;
};

// Reads {"extent": NAME, "gaps": [[BEFORE, LENGTH], ...]}. Throws unless it is legal for these parameters.
ZeroGaps zero_gaps_from_json(const JsonView& json, const Params& params);

}  // namespace lastbit
