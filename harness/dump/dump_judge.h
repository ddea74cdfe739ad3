// The verdict on recorded outputs.
#pragma once

#include "harness/identify/identify_guess.h"

namespace lastbit {

Expectations expectations_of(const Observation& recorded);

// It has a failure for each wrong output, the worst first.
Verdict verdict_on(const Observation& recorded, const Expectations& want);
inline Verdict verdict_on(const Observation& recorded) {
  return verdict_on(recorded, expectations_of(recorded));
}

}  // namespace lastbit
