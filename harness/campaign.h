// Runs series of cases on subjects, and turns the failures into shrunk, saved findings.
#pragma once

#include "harness/case_file.h"
#include "harness/check.h"
#include "harness/report.h"
#include "harness/source.h"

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
  std::function<void(const Run&)> on_run = [](const Run&) {};
};

class Campaign {
 public:
  explicit Campaign(CampaignOptions options) : options_(std::move(options)) {}

  // Goes on after a failure, and reports each distinct problem once.
  void run(const CaseSource& source, Subject& subject);

  // For runs and findings that are made elsewhere.
  void add_run(Run run) { options_.on_run(report_.runs.emplace_back(std::move(run))); }
  std::string save(const Case& test, const Problem& problem, const std::string& origin,
                   const SubjectInfo& info) const;
  std::string save(const Case& test, const Problem& problem, const std::string& origin,
                   const Subject& subject) const {
    return save(test, problem, origin, subject.info());
  }
  std::string replay_command(const std::string& path, const SubjectInfo& info) const;
  std::string replay_command(const std::string& path, const Subject& subject) const {
    return replay_command(path, subject.info());
  }

  const CampaignOptions& options() const { return options_; }
  Report& report() { return report_; }

 private:
  struct Sighting;

  void add_finding(const CaseSource& source, Subject& subject, Sighting sighting, double usual_seconds);

  CampaignOptions options_;
  Report report_;
  // The smallest case of each finding from run(), and the finding's place in the report.
  std::vector<std::pair<Case, std::size_t>> shrunk_;
};

}  // namespace lastbit
