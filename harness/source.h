// A numbered series of cases for one op: drawn, read from files, or every code in turn.
#pragma once

#include "harness/given.h"

namespace lastbit {

struct CaseSource {
  const Op* op;
  std::string description;  // "drawn from seed 0"
  int64_t count = 0;
  double seconds = 0;           // If positive, no case starts after this long.
  double largest_elements = 0;  // Bounds how many cases are in memory at once.
  std::function<Case(int64_t)> make = {};
  std::function<Space(const Case&)> shrink_space = {};
  std::function<std::string(int64_t)> origin = {};  // "case 17 of seed 0"
  // The share of the work that is done once this many cases are. By default each case is an equal share.
  std::function<double(int64_t)> done_after = {};
};

CaseSource drawn_source(const Space& space, std::uint64_t seed, int64_t count, double seconds);

CaseSource given_source(const Space& space, std::vector<GivenCase> cases);

// Every code of the main input's format, for an op that has no other input.
CaseSource sweep_source(const Params& params);

}  // namespace lastbit
