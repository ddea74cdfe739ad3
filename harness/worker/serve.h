// The worker's side of the wire. A worker draws and judges nothing, so a wild write cannot bend a verdict.
#pragma once

#include "harness/worker/wire.h"

namespace lastbit {

// Call it first: leaves Ctrl-C to the harness, and makes this process end when the harness does.
void become_worker();

// In a worker, tells the harness that the call has not hung. Cheap enough to call often.
void show_progress();

// Sends the greeting and, unless that holds an error, answers requests until the harness hangs up.
void serve(wire::Greeting greeting, const std::function<Outcome(const Invocation&, Arena)>& run);

}  // namespace lastbit
