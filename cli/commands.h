// The commands of `lastbit`. Each returns its exit status, or throws Error.
#pragma once

#include <optional>

#include "harness/campaign/campaign.h"

namespace lastbit::cli {

struct Options {
  std::vector<std::string> words;  // Ops and NAME=VALUES, or paths.
  std::vector<std::string> backends;
  std::string plugin;
  std::vector<std::string> inputs;
  std::vector<std::string> got;
  std::string output;
  std::optional<int64_t> cases;
  std::optional<double> seconds;
  std::uint64_t seed = 0;
  bool large = false;
  bool verbose = false;
  PerTensor<Values> values;
  PerTensor<Layouts> layouts;
  CampaignOptions campaign;
  std::string corpus = "lastbit-corpus";
  std::optional<std::uint64_t> fuzz_seed;
  int shard = 1;
  int shards = 1;
  std::string json;
  std::string junit;
  std::string html;
  std::optional<int64_t> drawn;
  std::string calls;
  std::vector<std::string> beside;
  std::string command_line;  // Quoted for a shell.
};

Status check_command(const Options& options);
Status check_given(const Options& options);
Status check_large(const Options& options);
Status sweep_command(const Options& options);
Status fuzz_command(const Options& options);
Status merge_command(const Options& options);
Status replay_command(const Options& options);
Status shrink_command(const Options& options);
Status identify_command(const Options& options);
Status run_command(const Options& options);
Status bench_command(const Options& options);
Status ops_command(const Options& options);

// Writes results to standard output at once.
void print(const std::string& results);
void print_error(std::string_view message);

}  // namespace lastbit::cli
