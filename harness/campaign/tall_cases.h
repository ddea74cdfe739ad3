// Cases with so many rows that a grid's y or z dimension cannot count their blocks. Drawn ones have that many
// only if they may be a few elements wide, and never enough for a kernel that gives a block several rows.
#pragma once

#include "harness/campaign/case_source.h"

namespace lastbit {

struct TallCases {
  std::vector<Case> cases;
  std::vector<std::string> left_out;  // Why, for each extent that may be as tall and has no case.
};

// They have the least legal width, and cost about as much as `run_cases` of the largest drawn cases at most.
// It calls the subject, to learn how many rows it gives a block.
TallCases draw_tall_cases(const Space& space, std::uint64_t seed, int64_t run_cases, Subject& subject,
                          const CheckOptions& options);

// For somebody else's kernel, puts them in place of a few of the drawn cases.
CaseSource with_tall_cases(CaseSource drawn, const Space& space, std::uint64_t seed, Subject& subject,
                           const CheckOptions& options);

}  // namespace lastbit
