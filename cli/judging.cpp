// check, sweep, replay and shrink: the commands that end in a report.
#include <algorithm>

#include "cli/selection.h"
#include "harness/backends.h"
#include "harness/files.h"
#include "harness/text.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

constexpr int64_t kDefaultCases = 1000;

// A campaign whose runs are printed as they end, and whose report goes where the options say.
class ReportedCampaign : public Campaign {
 public:
  ReportedCampaign(const Options& options, const std::vector<std::string>& settings)
      : Campaign(printing(options.campaign)), options_(options) {
    for (const std::string& path : {options.json, options.junit}) {
      if (!path.empty()) require_writable(path);
    }
    std::vector<std::string>& limits = report().preconditions = settings;
    if (options.values != Values::any)
      limits.push_back("--values " + kValuesNames[static_cast<int>(options.values)]);
    if (options.layouts != Layouts::any)
      limits.push_back("--layouts " + kLayoutsNames[static_cast<int>(options.layouts)]);
  }

  void not_run(const std::vector<std::string>& reasons) {
    for (const std::string& reason : reasons) {
      if (std::ranges::count(report().not_run, reason) == 0) report().not_run.push_back(reason);
    }
  }

  Status finish() {
    print(closing_text(report()));
    if (!options_.json.empty()) write_file(options_.json, to_json(report()));
    if (!options_.junit.empty()) write_file(options_.junit, to_junit(report()));
    if (report().status() == Status::not_run) fail("no case ran, or most were refused, so nothing was shown");
    return report().status();
  }

 private:
  static CampaignOptions printing(CampaignOptions options) {
    options.on_run = [](const Run& run) { print(to_text(run)); };
    return options;
  }

  const Options& options_;
};

std::string implemented_ops(const Subject& subject) {
  std::vector<std::string> names;
  for (const auto& [name, variants] : subject.info().variants_by_op) names.push_back(name);
  return join(names);
}

// The subjects that implement `op`. The others are noted in the report, and there must be one if `needed`.
std::vector<Subject*> subjects_for(const Op& op, const OpenedSubjects& opened, bool needed,
                                   ReportedCampaign& campaign) {
  std::vector<Subject*> able;
  std::vector<std::string> unable;
  for (const auto& subject : opened.subjects) {
    if (subject->info().implements(op.name)) {
      able.push_back(subject.get());
    } else {
      unable.push_back(text("{} on {}, which implements: {}", op.name, subject->info().label(),
                            implemented_ops(*subject)));
    }
  }
  if (needed && able.empty()) fail("cannot run {}", unable.front());
  campaign.not_run(unable);
  return able;
}

OpenedSubjects open_for(const Options& options, ReportedCampaign& campaign) {
  OpenedSubjects opened = open_subjects(all_ops(), options.backends, options.plugin);
  campaign.not_run(opened.not_run);
  if (options.plugin.empty() && options.backends == std::vector<std::string>{"ref"}) {
    campaign.not_run({"any kernel: ref is the reference itself"});
  }
  return opened;
}

Space space_for(Space space, const Subject& subject) {
  space.foreign = !subject.info().all_parameters;
  space.simplest();
  return space;
}

Status check_given(const Options& options) {
  if (options.cases || options.seconds)
    fail("--cases and --time are for drawn cases, and --input gives the cases");
  if (options.values != Values::any) fail("--values limits drawn data, and --input gives the data");
  const Space space = select_one(options, "check --input");
  given_cases(space, options.inputs, true);  // A bad file is reported before any backend starts.
  ReportedCampaign campaign(options, select(options).settings);
  const OpenedSubjects opened = open_for(options, campaign);
  for (Subject* subject : subjects_for(*space.op, opened, true, campaign)) {
    const Space own = space_for(space, *subject);
    GivenCases given = given_cases(own, options.inputs, true);
    campaign.not_run(given.unfit);
    campaign.run(given_source(own, std::move(given.cases)), *subject);
  }
  return campaign.finish();
}

}  // namespace

Status check_command(const Options& options) {
  if (!options.inputs.empty()) return check_given(options);
  const Selection selection = select(options);
  ReportedCampaign campaign(options, selection.settings);
  campaign.not_run(selection.not_run);
  const OpenedSubjects opened = open_for(options, campaign);

  std::vector<std::pair<Space, Subject*>> plan;
  for (const Space& space : selection.spaces) {
    for (Subject* subject : subjects_for(*space.op, opened, selection.ops_were_named, campaign)) {
      plan.emplace_back(space_for(space, *subject), subject);
    }
  }
  const int64_t count = options.seconds ? INT64_MAX : options.cases.value_or(kDefaultCases);
  for (const auto& [space, subject] : plan) {
    const double share = options.seconds.value_or(0) / static_cast<double>(plan.size());
    campaign.run(drawn_source(space, options.seed, count, share), *subject);
  }
  return campaign.finish();
}

Status sweep_command(const Options& options) {
  Options with_op = options;
  std::erase(with_op.words, "cast");
  for (const std::string& word : with_op.words) {
    if (word.find('=') == std::string::npos) fail("sweep takes the op cast only, and not '{}'", word);
    if (word.starts_with("rows=") || word.starts_with("cols="))
      fail("sweep chooses its own extents. Leave out {}", word);
  }
  ReportedCampaign campaign(options, with_op.words);
  with_op.words.emplace_back("cast");
  const Space space = select_one(with_op, "sweep");
  OpenedSubjects opened;
  if (options.backends.empty() && options.plugin.empty()) {
    opened.subjects.push_back(open_gpu_or(all_ops(), "emu"));
    if (opened.subjects.back()->info().device.empty())
      campaign.not_run({"the hardware's conversions: no GPU backend can run here"});
  } else {
    opened = open_for(options, campaign);
  }
  for (Subject* subject : subjects_for(*space.op, opened, true, campaign)) {
    for (const Params& params : space.combinations()) campaign.run(sweep_source(params), *subject);
  }
  return campaign.finish();
}

Status replay_command(const Options& options) {
  std::map<std::string, std::vector<std::pair<std::string, SavedCase>>> cases_by_op;
  for (const std::string& path : list_cases(options.words)) {
    SavedCase saved = load_case(all_ops(), path);
    const std::string op = saved.test.op().name;
    cases_by_op[op].emplace_back(path, std::move(saved));
  }
  ReportedCampaign campaign(options, {});
  const OpenedSubjects opened = open_for(options, campaign);
  for (const auto& [op, cases] : cases_by_op) {
    for (Subject* subject : subjects_for(find_op(all_ops(), op), opened, cases_by_op.size() == 1, campaign)) {
      campaign.replay(cases, *subject);
    }
  }
  return campaign.finish();
}

Status shrink_command(const Options& options) {
  const std::string& path = options.words.front();
  Case test = load_case(all_ops(), path).test;
  Options with_op = options;
  with_op.words.front() = test.op().name;
  const Space space = select_one(with_op, "shrink");
  ReportedCampaign campaign(options, select(with_op).settings);
  const OpenedSubjects opened = open_for(options, campaign);
  for (Subject* subject : subjects_for(test.op(), opened, true, campaign)) {
    Space own = subject->info().all_parameters ? space : space.pinned_to(test.params);
    campaign.run({.op = &test.op(),
                  .description = "read from " + path,
                  .count = 1,
                  .make = [test](int64_t) { return test; },
                  .shrink_space = [own](const Case&) { return own; },
                  .origin = [&](int64_t) { return path; }},
                 *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
