#include "cli/reported_campaign.h"

#include <algorithm>

#include "harness/files.h"
#include "harness/html.h"
#include "harness/run_kinds.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

CampaignOptions printing(CampaignOptions options) {
  options.on_run = [](const Run& run) { print(to_text(run)); };
  return options;
}

std::string implemented_ops(const Subject& subject) {
  std::vector<std::string> names;
  for (const auto& [name, variants] : subject.info().variants_by_op) names.push_back(name);
  return join(names);
}

}  // namespace

ReportedCampaign::ReportedCampaign(const Options& options, const std::vector<std::string>& settings)
    : Campaign(printing(options.campaign)), command_(options) {
  for (const std::string& path : {options.json, options.junit, options.html}) {
    if (!path.empty()) require_writable(path);
  }
  std::vector<std::string>& limits = report().preconditions = settings;
  if (options.values != Values::any) limits.push_back("--values " + options.values.spell());
  if (options.layouts != Layouts::any)
    limits.push_back("--layouts " + kLayoutsNames[static_cast<int>(options.layouts)]);
}

void ReportedCampaign::not_run(const std::vector<std::string>& reasons) {
  for (const std::string& reason : reasons) {
    if (std::ranges::count(report().not_run, reason) == 0) report().not_run.push_back(reason);
  }
}

OpenedSubjects ReportedCampaign::open() {
  OpenedSubjects opened = open_subjects(all_ops(), command_.backends, command_.plugin);
  not_run(opened.not_run);
  if (command_.plugin.empty() && command_.backends == std::vector<std::string>{"ref"}) {
    not_run({"any kernel: ref is the reference itself"});
  }
  return opened;
}

std::vector<Subject*> ReportedCampaign::subjects_for(const Op& op, const OpenedSubjects& opened,
                                                     bool needed) {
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
  not_run(unable);
  return able;
}

Status ReportedCampaign::finish() {
  print(closing_text(report()));
  if (!command_.json.empty()) write_file(command_.json, to_json(report()));
  if (!command_.junit.empty()) write_file(command_.junit, to_junit(report()));
  if (!command_.html.empty())
    write_file(command_.html, to_html(report(), "lastbit " LASTBIT_VERSION, command_.command_line));
  if (report().status() != Status::not_run) return report().status();
  if (std::ranges::any_of(report().runs, judged_no_element))
    fail("a run judged no output element, so nothing was shown");
  fail("no case ran, or most were refused, so nothing was shown");
}

Space space_for(Space space, const Subject& subject) {
  space.foreign = !subject.info().all_parameters;
  space.simplest();
  return space;
}

}  // namespace lastbit::cli
