#include "cli/selection.h"
#include "harness/base/text.h"

namespace lastbit::cli {

Status run_command(const Options& options) {
  const Space space = select_one(options, "run");
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    if (space.constraints[i].size() > 1)
      fail("run takes one value for {}, and not a list or a range", space.op->params[i].name);
  }
  if (const std::string name = lower_case(options.output); name.ends_with(".npy") || name.ends_with(".npz"))
    fail("run writes safetensors, which numpy.load cannot read. Name the output .safetensors, and not {}",
         options.output);
  const GivenCase given = given_cases(space, open_inputs(*space.op, options.inputs, false)).cases.front();
  require_writable(options.output);

  const std::unique_ptr<Subject> subject = open_one(options, "run");
  if (!subject->info().implements(space.op->name))
    fail("{} does not implement {}", subject->info().label(), space.op->name);

  const Case test = given.load();
  write_safetensors(options.output, test.specs(), compute(test, *subject, options.campaign.check));
  std::string summary =
      text("{} {} on {}\n", test.op().name, test.params.describe(), subject->info().label());
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_written()) continue;
    Shape stored = spec.shape;
    stored.cols = row_bytes(*spec.format, stored.cols);
    summary +=
        text("wrote {}:{}, {} of {}{}\n", options.output, spec.name, spec.shape.describe(), spec.format->name,
             spec.format->storage_bits < 8 ? text(", packed as {} of U8", stored.describe()) : "");
  }
  print(printable(summary));
  return Status::passed;
}

}  // namespace lastbit::cli
