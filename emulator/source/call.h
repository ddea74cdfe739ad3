// A call of the harness, on the emulator.
#pragma once

#include "lastbit/plugin.h"

namespace lb::emu {

// Runs `run` in the call's order of threads, with a stream, and with the edges of its tensors watched.
// A fault of the emulator makes the result an error.
lb_result run_call(int warp_size, decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call);

// For lb_caveat(): what a pass of the latest call does not cover. Null past the last.
const char* caveat(size_t index);

// Tells the harness, if a call is running, that a large grid is slow and has not hung.
void report_progress();

}  // namespace lb::emu
