#include "harness/campaign/bench.h"

#include "cli/selection.h"
#include "harness/base/install.h"
#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

constexpr int kBenchVersion = 1;

std::unique_ptr<Subject> require_gpu() {
  OpenedSubjects gpu = open_gpu(all_ops());
  if (gpu.subjects.empty())
    fail("bench needs a backend that runs on a GPU, and none can run here. {}", join(gpu.not_run, "; "));
  return std::move(gpu.subjects.front());
}

// Timing needs the device in this process, so no worker stands in between.
const lb_subject& subject_to_time(const Options& options) {
  const auto opened =
      options.backends.empty() && options.plugin.empty() ? require_gpu() : open_one(options, "bench");
  const SubjectInfo& info = opened->info();
  if (info.device.empty())
    fail("bench needs a backend that runs on a GPU (cuda or hip), and has only {}", info.label());
  return choose_subject(load_subjects(info.plugin.empty() ? backend_library(info.name) : info.plugin),
                        info.name);
}

// The parameters that the user gave, which are what tells one row from the next.
std::string describe_given(const Space& space, const Params& params) {
  std::string words = space.op->name;
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    const Param& param = space.op->params[i];
    if (!space.constraints[i].empty()) words += text(" {}={}", param.name, param.spell(params.at(i)));
  }
  return words;
}

void require_shape(const Space& space) {
  const std::vector<std::string> extents = tiled_extents(space.simplest());
  for (const std::string& name : extents) {
    if (space.is_free(space.op->index_of(name)))
      fail("bench needs a shape, as in {}=7168", join(extents, "=4096 "));
  }
}

}  // namespace

Status bench_command(const Options& options) {
  const Space space = select_one(options, "bench");
  require_shape(space);
  if (!options.json.empty()) require_writable(options.json);
  PluginSubject subject(subject_to_time(options));
  if (!subject.info().implements(space.op->name))
    fail("{} does not implement {}", subject.info().name, space.op->name);

  Status status = Status::passed;
  Json report{{"format", "lastbit-bench"},
              {"version", kBenchVersion},
              {"subject", subject.info().name},
              {"device", subject.info().device},
              {"rows", Json::array()}};
  for (const Params& params : space.combinations()) {
    const Measurement row = measure(params, subject);
    print(text("{}: {:.1f} us, {:.0f} GB/s, {:.1f}% of copy ({:.0f} GB/s on {}); {}\n",
               describe_given(space, params), row.microseconds, row.gigabytes_a_second(row.microseconds),
               row.percent_of_copy(), row.gigabytes_a_second(row.copy_microseconds), subject.info().device,
               row.failure ? "WRONG: " + row.failure->headline : "matches the reference"));
    if (row.failure) {
      for (const Fact& fact : row.failure->facts) print(text("  {:<9} {}\n", fact.label, fact.text));
      status = Status::finding;
    }
    report["rows"].push_back({{"op", space.op->name},
                              {"params", params.describe()},
                              {"bytes", row.bytes},
                              {"microseconds", row.microseconds},
                              {"gigabytes_a_second", row.gigabytes_a_second(row.microseconds)},
                              {"copy_microseconds", row.copy_microseconds},
                              {"percent_of_copy", row.percent_of_copy()},
                              {"correct", !row.failure}});
    // A later row may be refused.
    if (!options.json.empty()) write_file(options.json, dump_json(report));
  }
  return status;
}

}  // namespace lastbit::cli
