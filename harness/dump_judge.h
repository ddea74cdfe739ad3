// The verdict on recorded outputs.
#pragma once

#include "harness/identify_guess.h"

namespace lastbit {

Want expectations_of(const Probe& recorded);

// It has a problem for each wrong output, the worst first.
Verdict verdict_on(const Probe& recorded, const Want& want);
inline Verdict verdict_on(const Probe& recorded) { return verdict_on(recorded, expectations_of(recorded)); }

}  // namespace lastbit
