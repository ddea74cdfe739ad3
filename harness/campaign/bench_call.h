// The calls that `bench` times: named ones, and drawn ones (docs/evidence/performance.md).
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"
#include "harness/model/workload.h"

namespace lastbit {

struct BenchCall {
  Case test;  // With no data.
  const Space* space;
  const Workload* workload;

  int64_t bytes(const std::set<std::string>& omitted = {}) const;

  // The operands that name it: "OP rows=8 cols=33 to=e5m2 x.pitch=40 y.offset=1".
  std::string words() const;

  // What it may have in common with other calls of its op: "short rows", "to=e5m2".
  std::vector<std::string> traits() const;
};

// Whether the word is TENSOR.pitch=N or TENSOR.offset=N. Both count elements, or bytes of FP4.
bool is_placement(std::string_view word);
void place(const std::string& word, Case& test);

// The call of these parameters, laid out as simply as the space allows.
BenchCall named_call(const Space& space, const Workload& workload, const Params& params);

// Call `index` of this seed. It moves 32 MiB or more. Throws if the space has no such call.
BenchCall drawn_call(const Space& space, const Workload& workload, std::uint64_t seed, int64_t index);

}  // namespace lastbit
