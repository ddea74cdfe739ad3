// fuzz and merge: the commands that keep a corpus.
#include <algorithm>
#include <cmath>
#include <csignal>
#include <random>

#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "fuzz/fuzzer.h"
#include "fuzz/merge.h"
#include "harness/base/text.h"
#include "harness/worker/sanitizers.h"
#include "harness/worker/worker.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

std::atomic<bool> interrupted = false;

// The first signal ends the run with a report. A second one kills it.
void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

// The plain emulator finds races, and the sanitized one guides the search, so each runs as both.
void add_sanitized_twins(OpenedSubjects& opened, ReportedCampaign& campaign) {
  std::vector<SubjectInfo> infos;
  infos.reserve(opened.subjects.size());
  for (const auto& subject : opened.subjects) infos.push_back(subject->info());
  for (const SubjectInfo& plain : infos) {
    const std::string twin = plain.name + std::string(kSanitizedSuffix);
    if ((plain.name != "emu" && plain.name != "emu64") ||
        std::ranges::count(infos, twin, &SubjectInfo::name) > 0)
      continue;
    std::filesystem::path library = plain.plugin;
    library.replace_extension().replace_extension(".sanitized.so");
    try {
      if (plain.plugin.empty()) {
        opened.subjects.push_back(open_sanitized(twin));
      } else if (plain.plugin.ends_with(".emu.so") && std::filesystem::exists(library)) {
        opened.subjects.push_back(
            std::make_unique<WorkerSubject>(plugin_worker(library, plain.name), library));
      }
    } catch (const Error& error) {
      campaign.not_run({text("{}: {}", twin, error.what())});
    }
  }
}

}  // namespace

Status fuzz_command(const Options& options) {
  if (!options.seconds && !options.cases) fail("fuzz needs --time SECONDS or --cases N");
  const Selection selection = select(options);
  const auto corpus = fuzz::Corpus::for_writing(options.corpus);
  Options in_corpus = options;
  in_corpus.campaign.findings_folder = corpus.findings_folder();
  ReportedCampaign campaign(in_corpus, selection.settings);
  campaign.report().lists_edges = true;
  campaign.not_run(selection.not_run);
  // A run that gets no further must still tell a merge that the shard's earlier results are out of date.
  fuzz::Logbook logbook(corpus, options.shard, options.shards);
  logbook.store({}, {"any case, as it was killed while starting, or is still starting"});
  OpenedSubjects opened;
  std::vector<fuzz::Target> targets;
  try {
    opened = campaign.open();
    add_sanitized_twins(opened, campaign);
    for (const Space& space : selection.spaces) {
      for (Subject* subject : campaign.subjects_for(*space.op, opened, selection.ops_were_named)) {
        targets.push_back({space_for(space, *subject), subject});
        campaign.note_layouts_not_drawn(space, *subject);
      }
    }
  } catch (const Error& error) {
    logbook.store({}, {text("any case, as {}", error.what())});
    throw;
  }
  stop_on_signals();
  fuzz::fuzz(targets, corpus, logbook, all_ops(),
             {.seconds = options.seconds.value_or(HUGE_VAL),
              .new_cases = options.cases.value_or(INT64_MAX),
              .seed = options.fuzz_seed ? *options.fuzz_seed : std::random_device()(),
              .shard = options.shard,
              .shards = options.shards,
              .interrupted = &interrupted},
             campaign);
  return campaign.finish();
}

Status merge_command(const Options& options) {
  Options named = options;
  if (named.words.empty()) named.words = {options.corpus};
  std::vector<fuzz::Corpus> sources;
  sources.reserve(named.words.size());
  for (const std::string& folder : named.words) sources.push_back(fuzz::Corpus::for_reading(folder));
  ReportedCampaign campaign(named, {});
  campaign.report().lists_edges = true;
  fuzz::merge(sources, fuzz::Corpus::for_writing(options.corpus), all_ops(), campaign);
  return campaign.finish();
}

}  // namespace lastbit::cli
