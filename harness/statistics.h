// Tests of counts of random choices.
#pragma once

#include "harness/verdict.h"

namespace lastbit {

// Counts of independent trials with the due share give a problem with a chance under 1e-20 each.
std::optional<Problem> judge_statistics(std::span<const Statistic> statistics);

// Whether so many trials would show that the rarer outcome is half as frequent again as it should be.
bool has_enough_trials(const Statistic& statistic);

}  // namespace lastbit
