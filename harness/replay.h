#pragma once

#include "harness/campaign.h"

namespace lastbit {

// Runs saved cases of one op as they are. Each failure is a finding of its own.
void replay(Campaign& campaign, const std::vector<std::pair<std::string, SavedCase>>& cases_by_path,
            Subject& subject);

}  // namespace lastbit
