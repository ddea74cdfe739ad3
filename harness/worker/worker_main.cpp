// lastbit-worker PLUGIN SUBJECT: the process in which kernels run, so that a crash, a GPU fault or a hang
// costs only this process.
#include <cstdio>

#include "harness/worker/code_coverage.h"
#include "harness/worker/plugin_subject.h"
#include "harness/worker/serve.h"

namespace lastbit {
namespace {

int run_worker(const std::string& plugin, const std::string& name) {
  become_worker();
  wire::Greeting greeting;
  std::optional<PluginSubject> subject;
  try {
    const std::vector<const lb_subject*> subjects = load_subjects(plugin);
    for (const lb_subject* listed : subjects) greeting.subject_names.emplace_back(listed->name);
    greeting.info = subject.emplace(choose_subject(subjects, name)).info();
    start_coverage(reinterpret_cast<const void*>(subject->table().run));
  } catch (const std::exception& error) {
    greeting.error = error.what();
  }
  serve(greeting, [&](const Invocation& invocation, Arena arena) {
    Outcome outcome = subject->run_in(invocation, arena);
    if (!outcome.trace.is_kept) outcome.coverage = take_coverage();
    return outcome;
  });
  return 0;
}

}  // namespace
}  // namespace lastbit

int main(int argc, char** argv) {
  if (argc == 3) return lastbit::run_worker(argv[1], argv[2]);
  std::fputs("lastbit-worker is started by lastbit, not by hand\n", stderr);
  return 2;
}
