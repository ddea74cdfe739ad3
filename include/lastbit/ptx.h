// For a plugin that is built as <name>.ptx.so. lastbit/wrap.h uses it.
#pragma once

#include "lastbit/plugin.h"

namespace lb::ptx {

// Calls `run` with a stream, and with the call's tensors as the PTX executor's device memory. A fault of a
// kernel makes the result an error.
lb_result run_cuda_call(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call);

}  // namespace lb::ptx
