// What the commands that end in a report share.
#pragma once

#include "cli/commands.h"
#include "harness/campaign/backends.h"

namespace lastbit::cli {

// A campaign whose runs are printed as they end, and whose report goes where the options say.
class ReportedCampaign : public Campaign {
 public:
  ReportedCampaign(const Options& options, const std::vector<std::string>& settings);

  void not_run(const std::vector<std::string>& reasons);

  // The subjects that the options choose. Those that cannot run are noted in the report.
  OpenedSubjects open();

  void note_layouts_not_drawn(const Space& space, const Subject& subject);

  // The subjects that implement `op`. The others are noted in the report, and there must be one if `needed`.
  std::vector<Subject*> subjects_for(const Op& op, const OpenedSubjects& opened, bool needed);

  // Writes the report wherever it can. One place that fails costs none of the others.
  Status finish();

 private:
  Detail detail();
  void show(const Run& run);
  void deliver(const std::function<void()>& write);

  const Options& command_;
  std::vector<std::string> errors_;  // Of writing.
};

// `space` as it applies to this subject. Throws if no case is left.
Space space_for(Space space, const Subject& subject);

}  // namespace lastbit::cli
