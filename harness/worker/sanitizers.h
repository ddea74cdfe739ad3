// Plugins that were built with AddressSanitizer, in a worker that was not.
#pragma once

#include <memory>

#include "harness/worker/worker_process.h"

namespace lastbit {

inline constexpr std::string_view kSanitizedSuffix = "-sanitized";

// If `library` needs ASan's runtime, makes the worker load that first, and turns a sanitizer's report into
// the cause of its death.
WorkerCommand with_sanitizers_of(const std::string& library, WorkerCommand command);

// Opens "emu-sanitized" or "emu64-sanitized".
std::unique_ptr<Subject> open_sanitized(const std::string& name);

}  // namespace lastbit
