// Who computes: our backends by name, or the subjects of somebody's plugin.
#pragma once

#include <memory>

#include "harness/model/op.h"
#include "harness/worker/subject.h"

namespace lastbit {

inline const std::vector<std::string> kBackendNames{"ref",  "emu", "emu64",         "ptx",
                                                    "cuda", "hip", "emu-sanitized", "emu64-sanitized"};

// Throws, with the reason, if the backend cannot run here.
std::unique_ptr<Subject> open_backend(Ops ops, const std::string& name);

struct OpenedSubjects {
  std::vector<std::unique_ptr<Subject>> subjects;
  std::vector<std::string> not_run;  // "cuda: no GPU or driver was found"
};

// With no names, every kernel backend that can run here, or every subject of the plugin. One that is named
// must run. Throws if none can.
OpenedSubjects open_subjects(Ops ops, const std::vector<std::string>& names, const std::string& plugin);

// The first GPU backend that can run here, if any can.
OpenedSubjects open_gpu(Ops ops);

// That backend, else `fallback`.
std::unique_ptr<Subject> open_gpu_or(Ops ops, const std::string& fallback);

// Which series of drawn cases a subject gets. The two emulators run one source, so the same cases on both
// would mostly be spent twice.
int series_for(const SubjectInfo& info);

}  // namespace lastbit
