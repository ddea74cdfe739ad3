// Tests of counts of random choices.
#pragma once

#include "harness/judge/verdict.h"

namespace lastbit {

// Counts of independent trials with the due share give a failure with a chance under 1e-20 each.
std::optional<Failure> judge_statistics(std::span<const Statistic> statistics);

// Whether so many trials would show that the rarer outcome is half as frequent again as it should be.
bool has_enough_trials(const Statistic& statistic);

// How many checks are all but sure to show a failure that came so many times in so many.
int64_t calls_to_show(int64_t failures, int64_t checks);

}  // namespace lastbit
