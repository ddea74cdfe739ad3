#pragma once

#include <memory>

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// What shrinking clears an element to: zero bits, or 1 in a format whose zero bits are an extreme.
Code blank_code(const Format& format, Values values);

// Builds a simpler case when asked, since a large case has many and each is a copy.
using Candidate = std::function<Case()>;

// The ways to make `from` simpler within `space`, boldest first: crop it from either end, reset its layouts
// and choices, zero its data, clear its bits. Each is strictly simpler, so a chain of them ends.
std::vector<Candidate> smaller(const std::shared_ptr<const Case>& from, const Space& space);

struct Shrunk {
  Case smallest;
  bool finished;  // False if time ran out.
};

Shrunk shrink(Case failing, const Space& space, const std::function<bool(const Case&)>& still_fails,
              double seconds);

}  // namespace lastbit
