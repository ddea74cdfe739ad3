// Runs series of cases on subjects, and turns the failures into shrunk, saved findings.
#pragma once

#include "harness/campaign/case_source.h"
#include "harness/campaign/marks.h"
#include "harness/campaign/rotation.h"
#include "harness/files/case_file.h"
#include "harness/judge/check.h"
#include "harness/report/report.h"

namespace lastbit {

struct CampaignOptions {
  CheckOptions check;
  int jobs = 1;
  bool fail_fast = false;  // No case starts, in any run, once one has failed.
  bool shrink = true;
  std::string findings_folder = "lastbit-findings";
  std::string program = "lastbit";  // How a replay command starts.
  // Set when the subject is a Python function, which no command line can name.
  std::function<std::string(const std::string& path)> python_replay = {};
  std::vector<std::string> allowed_hazards = {};  // For the replay command.
  InPlace in_place = {};                          // For that too.
  std::function<void(const Run&)> on_run = [](const Run&) {};
  Rotation rotation = {};
};

// For CampaignOptions::python_replay: a call of lastbit.replay, in which `arguments` follow the path.
std::function<std::string(const std::string& path)> python_replay_with(const std::string& arguments);

// The failures of one run that share a signature.
struct Sighting {
  int64_t index;    // Of the case that stands for them: the first of those with the fewest special values.
  Failure failure;  // Of that case, with the pattern of all.
  std::optional<Case> unmarked = {};  // That case without a known failure's cause, if it had one.
  int64_t cases = 1;
  std::vector<int64_t> indexes = {index};  // Of the first few.
  std::string unshrunk_path = {};          // If this run made the file.
};

// A run whose cases are done.
struct Trial {
  const CaseSource& source;
  Subject& subject;
  Marks* marks;
  double usual_seconds;  // Of the slowest call that did not hang.
};

class Campaign {
 public:
  explicit Campaign(CampaignOptions options) : options_(std::move(options)) {}

  // Goes on after a failure, and reports each cause once.
  void run(CaseSource source, Subject& subject, Marks* marks = nullptr);

  // For runs and findings that are made elsewhere.
  void add_run(Run run) { options_.on_run(report_.runs.emplace_back(std::move(run))); }

  struct Saved {
    std::string path;     // Empty if it could not be written,
    std::string error;    // and then why.
    bool is_new = false;  // False if the file was there.
  };
  // Never replaces a file, which may hold a user's edits.
  Saved save(const Case& test, const Failure& failure, const std::string& origin,
             const SubjectInfo& info) const;
  // Sets the finding's path and replay command, or tells in it why the case was not saved.
  void save(const Case& test, const SubjectInfo& info, Finding& finding) const;
  // Where save() puts the case.
  std::string path_for(const Case& test, const Failure& failure) const;

  std::string replay_command(const std::string& path, const SubjectInfo& info) const;
  std::string replay_command(const std::string& path, const Subject& subject) const {
    return replay_command(path, subject.info());
  }

  const CampaignOptions& options() const { return options_; }
  Report& report() { return report_; }

 private:
  void add_findings(const Trial& trial, std::vector<Sighting> sightings);
  bool add_to_other_backend(const Trial& trial, const Sighting& sighting);

  CampaignOptions options_;
  Report report_;
  // Each way in which a finding from run() shows.
  struct Witness {
    Case smallest;
    std::string signature;
    std::size_t place;  // The finding's, in the report.
  };
  std::vector<Witness> shrunk_;
};

}  // namespace lastbit
