#include "harness/campaign/backends.h"

#include <algorithm>
#include <filesystem>

#include "harness/base/install.h"
#include "harness/base/text.h"
#include "harness/judge/arena.h"
#include "harness/worker/sanitizers.h"
#include "harness/worker/worker.h"

namespace lastbit {
namespace {

// The reference, behind the interface of a kernel.
class ReferenceSubject final : public Subject {
 public:
  explicit ReferenceSubject(Ops ops) : ops_(ops) {
    info_.name = "ref";
    info_.all_parameters = true;
    info_.added_parameters = true;
    info_.is_reference = true;
    info_.abilities.strides = true;
    for (const Op& op : ops) info_.variants_by_op[op.name];
  }

  const SubjectInfo& info() const override { return info_; }

  Outcome run(const Invocation& invocation, double /*timeout_seconds*/,
              const std::function<void(Arena)>& prepare, const std::function<void(Arena)>& collect) override {
    ZeroedArray<std::uint8_t> arena(invocation.arena_bytes);
    prepare(arena);
    const Op& op = find_op(ops_, invocation.op).taking(names_of(invocation.arguments));
    Case test{Params(op)};
    for (const Argument& argument : invocation.arguments) {
      test.params.set(argument.name, op.param(argument.name).parse(argument.text));
    }
    const TensorSpecs specs = test.specs();
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].is_read())
        test.inputs.emplace(specs[i].name, read_tensor(specs[i], invocation.tensors[i], arena));
    }
    const Expectations want = expectations(test.call());
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (!specs[i].is_written() || want[specs[i].name].must_be_untouched()) continue;
      write_tensor(want[specs[i].name].codes(), invocation.tensors[i], arena);
    }
    collect(arena);
    return {};
  }

 private:
  Ops ops_;
  SubjectInfo info_;
};

std::vector<std::string> subjects_of_plugin(const std::string& plugin) {
  if (!std::filesystem::is_regular_file(plugin))
    fail("the plugin {} does not exist, or is not a file", plugin);
  try {
    return WorkerSubject::subject_names(plugin);
  } catch (const Error& error) {
    fail("the plugin {} cannot run: {}", plugin, error.what());
  }
}

}  // namespace

std::unique_ptr<Subject> open_backend(Ops ops, const std::string& name) {
  if (name == "ref") return std::make_unique<ReferenceSubject>(ops);
  if (name.ends_with(kSanitizedSuffix)) return open_sanitized(name);
  return std::make_unique<WorkerSubject>(plugin_worker(backend_library(name), name));
}

OpenedSubjects open_subjects(Ops ops, const std::vector<std::string>& names, const std::string& plugin) {
  const std::vector<std::string> known = plugin.empty() ? kBackendNames : subjects_of_plugin(plugin);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    if (plugin.empty()) fail("unknown backend '{}'. The backends: {}", name, join(known));
    fail("the plugin {} has no subject '{}'. Its subjects: {}", plugin, name, join(known));
  }
  OpenedSubjects opened;
  for (const std::string& name : known) {
    const bool only_by_name =
        plugin.empty() && (name == "ref" || name == "ptx" || name.ends_with(kSanitizedSuffix));
    if (names.empty() ? only_by_name : std::ranges::count(names, name) == 0) continue;
    try {
      opened.subjects.push_back(plugin.empty()
                                    ? open_backend(ops, name)
                                    : std::make_unique<WorkerSubject>(plugin_worker(plugin, name), plugin));
    } catch (const Error& error) {
      if (names.empty()) {
        opened.not_run.push_back(text("{}: {}", name, error.what()));
      } else {
        fail("the backend {} cannot run here: {}{}", name, error.what(),
             plugin.empty() ? ". These need no GPU: ref, emu, emu64" : "");
      }
    }
  }
  if (opened.subjects.empty()) fail("no backend can run here. {}", join(opened.not_run, "; "));
  return opened;
}

OpenedSubjects open_gpu(Ops ops) {
  OpenedSubjects opened;
  for (const char* name : {"cuda", "hip"}) {
    try {
      opened.subjects.push_back(open_backend(ops, name));
      break;
    } catch (const Error& error) {
      opened.not_run.push_back(text("{}: {}", name, error.what()));
    }
  }
  return opened;
}

std::unique_ptr<Subject> open_gpu_or(Ops ops, const std::string& fallback) {
  OpenedSubjects gpu = open_gpu(ops);
  return gpu.subjects.empty() ? open_backend(ops, fallback) : std::move(gpu.subjects.front());
}

int series_for(const SubjectInfo& info) { return info.name == "emu64" ? 1 : 0; }

}  // namespace lastbit
