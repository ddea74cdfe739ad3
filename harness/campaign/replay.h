#pragma once

#include "harness/campaign/campaign.h"

namespace lastbit {

// Runs saved cases of one op as they are. Each failure is a finding of its own. Those that are marked as
// known failures join `marks`. A hint is tried on cases from `space`.
void replay(Campaign& campaign, const SavedCases& cases, Subject& subject, Marks* marks = nullptr,
            const Space* space = nullptr);

// Replays the saved cases that the space allows, and unless one is a finding calls `draw`, to run new ones.
void replay_then_draw(Campaign& campaign, const Space& space, SavedCases saved, Subject& subject, bool large,
                      const std::function<void(Marks&)>& draw);

}  // namespace lastbit
