#include "cli/reported_campaign.h"

#include <algorithm>

#include "harness/base/files.h"
#include "harness/campaign/stated_layouts.h"
#include "harness/report/html.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

CampaignOptions calling(CampaignOptions options, std::function<void(const Run&)> on_run) {
  options.on_run = std::move(on_run);
  return options;
}

std::string implemented_ops(const Subject& subject) {
  std::vector<std::string> names;
  for (const auto& [name, variants] : subject.info().variants_by_op) names.push_back(name);
  return join(names);
}

}  // namespace

ReportedCampaign::ReportedCampaign(const Options& options, const std::vector<std::string>& settings)
    : Campaign(calling(options.campaign, [this](const Run& run) { show(run); })), command_(options) {
  for (const std::string& path : {options.json, options.junit, options.html}) {
    if (!path.empty()) require_writable(path);
  }
  std::vector<std::string>& limits = report().preconditions = settings;
  for (const auto& [option, words] : {std::pair("--values ", spell(options.values)),
                                      {"--layouts ", spell(options.layouts)},
                                      {"--in-place ", spell(options.campaign.in_place)}}) {
    if (!words.empty()) limits.push_back(option + words);
  }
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

void ReportedCampaign::note_layouts_not_drawn(const Space& space, const Subject& subject) {
  // Our own kernels take no others.
  if (subject.info().plugin.empty() || !report().layouts_not_drawn.empty()) return;
  report().layouts_not_drawn = describe_layouts_not_drawn(
      space, subject.info().abilities.strides ? "add --layouts strided"
                                              : "use LASTBIT_STRIDED_KERNEL and --layouts strided");
}

// A check of all our own kernels has a run for each op and backend, whose details say little.
Detail ReportedCampaign::detail() {
  if (command_.verbose) return Detail::verbose;
  return command_.plugin.empty() && command_.words.empty() && !report().lists_edges ? Detail::brief
                                                                                    : Detail::usual;
}

void ReportedCampaign::show(const Run& run) {
  deliver([&] { print(to_text(run, detail())); });
  const bool has_files = !(command_.json + command_.junit + command_.html).empty();
  if (!errors_.empty() && !has_files && run.failed == 0 && report().findings.empty())
    throw Error(errors_.front());
}

void ReportedCampaign::deliver(const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    if (std::ranges::count(errors_, error.what()) == 0) errors_.emplace_back(error.what());
  }
}

Status ReportedCampaign::finish() {
  const auto write = [&](const std::string& path, const auto& contents) {
    if (!path.empty()) deliver([&] { write_file(path, contents()); });
  };
  deliver([&] { print(closing_text(report(), detail())); });
  write(command_.json, [&] { return to_json(report()); });
  write(command_.junit, [&] { return to_junit(report()); });
  write(command_.html, [&] { return to_html(report(), "lastbit " LASTBIT_VERSION, command_.command_line); });
  const Status status = report().status();
  if (status == Status::not_run) errors_.push_back(report().shortfall() + ", so nothing was shown");
  for (const std::string& error : errors_) print_error(error);
  return errors_.empty() || status == Status::finding ? status : Status::not_run;
}

Space space_for(Space space, const Subject& subject) {
  space.user_kernel = !subject.info().all_parameters;
  space.takes_additions = subject.info().added_parameters;
  space.simplest();
  require_takes_layouts(space, subject.info());
  return space;
}

}  // namespace lastbit::cli
