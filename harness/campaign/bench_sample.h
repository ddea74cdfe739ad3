// The part of a timed call that is judged. The reference would take far longer over all of it than the timing
// does, so a large call is judged as the large tier's are: some slices hold data, and the rest zero bits.
#pragma once

#include "harness/campaign/bench_call.h"
#include "harness/judge/verdict.h"
#include "harness/worker/subject.h"

namespace lastbit {

// Of moving a tensor's pieces one by one, as the bytes that one copy would move in that time.
int64_t transfer_cost(const LargeTensor& tensor);

struct Sample {
  explicit Sample(const BenchCall& call);

  // Once the arena holds the outputs.
  std::optional<Failure> judge(const std::set<std::string>& omitted);

  Case test;
  Invocation invocation;
  std::vector<std::uint8_t> arena;
};

}  // namespace lastbit
