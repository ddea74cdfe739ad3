// A numbered series of cases for one op: drawn, read from files, or every code in turn.
#pragma once

#include "harness/files/input_files.h"
#include "harness/judge/check.h"
#include "harness/report/report.h"

namespace lastbit {

struct CaseSource;

// What is known about one finding, once it is shrunk.
struct Evidence {
  const CaseSource& source;
  Subject& subject;
  const CheckOptions& options;
  const Space& space;
  int64_t first_index;
  const std::vector<int64_t>& indexes;  // Of failing cases: all of them, or the first hundreds.
  int64_t failing_cases;
  const Case& smallest;
  const Failure& failure;
};

struct CaseSource {
  const Op* op;
  std::string description;  // "drawn from seed 0"
  Run::Kind kind = Run::Kind::drawn;
  int64_t count = 0;
  double seconds = 0;           // If positive, no case starts after this long.
  double largest_elements = 0;  // Bounds how many cases are in memory at once.
  std::function<Case(int64_t)> make = {};
  std::function<Space(const Case&)> shrink_space = {};
  std::function<std::string(int64_t)> origin = {};  // "case 17 of seed 0"
  // The share of the work that is done once this many cases are. By default each case is an equal share.
  std::function<double(int64_t)> done_after = {};
  // Further lines for a finding.
  std::function<std::vector<Fact>(const Evidence&)> remarks = {};
  // Adds what the source knows of a run whose cases are done.
  std::function<void(Run&)> conclude = {};
};

// Each `series` of a seed has cases of its own.
CaseSource drawn_source(const Space& space, std::uint64_t seed, int64_t count, double seconds,
                        int series = 0);

CaseSource given_source(const Space& space, std::vector<GivenCase> cases);

// Every code of the main input's format, for an op that has no other input.
CaseSource sweep_source(const Params& params);

}  // namespace lastbit
