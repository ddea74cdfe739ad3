// check --input: the cases come from files, and with --got so do the outputs.
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/base/text.h"
#include "harness/draw/draw_layouts.h"

namespace lastbit::cli {

Status check_given(const Options& options) {
  if (options.cases || options.seconds)
    fail("--cases and --time are for drawn cases, and --input gives the cases");
  if (options.values != Values::any) fail("--values limits drawn data, and --input gives the data");
  if (options.layouts.any_is([](Layouts one) { return one == Layouts::sliced || one == Layouts::strided; }))
    fail("--input gives each case once, so it draws no strides. Leave out --layouts, or give column_major");
  if (!options.got.empty() && (options.layouts.any_is(needs_strides) || !options.campaign.in_place.empty()))
    fail("--got gives the outputs, so no kernel runs. Leave out --layouts and --in-place");
  const Space space = select_one(options, "check --input");
  std::vector<std::string> settings = options.words;
  std::erase(settings, space.op->name);
  ReportedCampaign campaign(options, settings);

  if (!options.got.empty()) {
    check_dump(given_dump(space, options), space, campaign);
    return campaign.finish();
  }
  const GivenFiles files = open_inputs(*space.op, options.inputs, true);
  if (!files.outputs.empty()) {
    campaign.not_run(
        {text("the outputs in the file ({}): only the kernel's are judged. For these, add --got {}",
              some_names(files.outputs), shell_quote(files.outputs.front().file->path()))});
  }
  const OpenedSubjects opened = campaign.open();
  for (Subject* subject : campaign.subjects_for(*space.op, opened, true)) {
    const Space own = space_for(space, *subject);
    GivenCases given = given_cases(own, files);
    campaign.not_run(given.unfit);
    CaseSource source = given_source(own, std::move(given.cases));
    source.make = [&own, load = source.make](int64_t index) {
      Case test = load(index);
      lay_out_simply(own, test);
      return test;
    };
    campaign.run(source, *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
