// The libFuzzer target: bytes become a case, and the same check as everywhere judges our kernels on the
// emulator. Only the kernels have coverage counters, so the search is for new paths through them.
#include <sanitizer/common_interface_defs.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "harness/case_file.h"
#include "harness/check.h"
#include "harness/draw.h"
#include "harness/files.h"
#include "harness/plugin.h"
#include "harness/report.h"
#include "harness/shrink.h"
#include "harness/text.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

constexpr double kShrinkSeconds = 30;

const Case* running_case = nullptr;

std::string save(const Case& test, const std::string& note) {
  const std::string json = to_json(SavedCase{test, reference_outputs(test), note, "libFuzzer"});
  std::filesystem::create_directories("lastbit-findings");
  std::string path = text("lastbit-findings/{}-fuzz-{:010x}.json", test.op().name, hash(0, json) >> 24);
  write_file(path, json);
  return path;
}

// libFuzzer keeps the bytes, but they mean another case once the generators change.
void save_running_case() {
  if (running_case == nullptr) return;
  const Case& test = *std::exchange(running_case, nullptr);
  std::fprintf(stderr, "lastbit: the case is saved as %s\n", save(test, "a sanitizer report").c_str());
}

[[noreturn]] void report(const Case& failing, const Problem& problem, const Space& space, Subject& subject,
                         const CheckOptions& options) {
  const std::string signature = problem.signature();
  const auto still_fails = [&](const Case& test) {
    return check(test, subject, options).find(signature) != nullptr;
  };
  const Case smallest = shrink(failing, space, still_fails, kShrinkSeconds).smallest;
  const Verdict verdict = check(smallest, subject, options);
  const Problem* shrunk = verdict.find(signature);
  const std::string path = save(smallest, problem.headline);
  const std::string& backend = subject.info().name;
  const Finding finding{space.op->name,
                        {backend},
                        shrunk != nullptr ? *shrunk : problem,
                        describe_case(smallest),
                        "a fuzzed case",
                        path,
                        text("lastbit replay {} --backend {}", path, backend)};
  std::fputs(to_text(finding).c_str(), stderr);
  running_case = nullptr;
  std::abort();
}

void fuzz_one(std::span<const std::uint8_t> bytes) {
  static PluginSubject narrow(*lb_subjects(0));
  static PluginSubject wide(*lb_subjects(1));
  if (bytes.size() < 2) return;
  const Space space(all_ops()[bytes[0] % all_ops().size()]);
  Subject& subject = bytes[1] % 2 == 0 ? narrow : wide;
  // Guards catch a write into a gap, and exact allocations let ASan catch a read past the end.
  const CheckOptions options{.exact_allocations = bytes[1] / 2 % 2 == 0};
  const Case test = draw(space, bytes.subspan(2));
  running_case = &test;
  const Verdict verdict = check(test, subject, options);
  if (!verdict.problems.empty()) report(test, verdict.problems.front(), space, subject, options);
  running_case = nullptr;
}

}  // namespace
}  // namespace lastbit

// The sanitizers call this at the end of a report.
extern "C" void __sanitizer_report_error_summary(const char* summary) {
  std::fprintf(stderr, "%s\n", summary);
  lastbit::save_running_case();
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  lastbit::fuzz_one({data, size});
  return 0;
}
