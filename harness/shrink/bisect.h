// Cuts a case that is too large for `shrink` down by halves, in about the time of two checks of it.
#pragma once

#include "harness/judge/verdict.h"
#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// A case's start or its end along one extent. The cut is at a power of two, which keeps blocks whole.
struct Half {
  Params params;
  bool is_end;
};

// The part of each tensor that the half's parameters call for. Nothing if one would have to grow.
std::optional<Tensors> cropped_to(const Tensors& tensors, const Half& half);

// Offers `take` the halves of `params`, outermost extent first, and goes on from each that it takes, while
// the main input has more than `elements`.
void bisect(Params params, const Space& space, int64_t elements,
            const std::function<bool(const Half&)>& take);

// A part of `failing` that still fails, of `elements` or fewer if there is one. It first tries the part in
// which `failure` showed.
Case bisected(Case failing, const Failure& failure, const Space& space, int64_t elements,
              const std::function<bool(const Case&)>& still_fails);

}  // namespace lastbit
