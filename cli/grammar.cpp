// The command line's commands and options. What the commands do is in the files beside this one.
#include "cli/grammar.h"

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/output_files.h"
#include "cli/usage.h"
#include "fuzz/fuzzer.h"
#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "lastbit/hazards.h"

namespace lastbit::cli {
namespace {

// Options are read by the parser of op parameters, so that all bad values get the same kind of message.
CLI::Option* add_parsed(CLI::App& command, const Param& param, const std::string& type,
                        std::function<void(Value)> store) {
  return command
      .add_option_function<std::string>(
          param.name,
          [param, store = std::move(store)](const std::string& word) { store(param.parse(word)); },
          param.help)
      ->type_name(type);
}

CLI::Option* add_seconds(CLI::App& command, const std::string& name, const std::string& help,
                         const std::function<void(double)>& store) {
  const Param param = real(name, {1}, 0.001F, 1e7F, help);
  return add_parsed(command, param, "SECONDS", [=](Value value) { store(std::stod(param.spell(value))); });
}

// Workers inherit the environment, so this reaches a plugin whatever its ABI.
void allow_hazards(const std::vector<std::string>& hazards, Options& options) {
  options.campaign.allowed_hazards = hazards;
  setenv("LASTBIT_ALLOW", join(hazards, ",").c_str(), 1);
}

void add_subject(CLI::App& command, Options& options) {
  command.add_option("--backend", options.backends, "Who computes; with --plugin, which of its subjects")
      ->type_name(join(kBackendNames, "|"))
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--plugin", options.plugin, "A shared library with somebody else's kernel")
      ->type_name("LIB.so");
  command
      .add_option_function<std::vector<std::string>>(
          "--allow", [&](const std::vector<std::string>& hazards) { allow_hazards(hazards, options); },
          "A hazard that the kernel means, and that the emulator is not to report")
      ->type_name("HAZARD")
      ->check(
          CLI::IsMember(std::vector<std::string>(lb::emu::kHazardNames.begin(), lb::emu::kHazardNames.end())))
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_timeout(CLI::App& command, Options& options) {
  add_seconds(command, "--timeout", "A small case that takes longer has hung (10)",
              [&](double seconds) { options.campaign.check.timeout_seconds = seconds; });
}

void add_reports(CLI::App& command, Options& options) {
  command.add_flag("--verbose", options.verbose,
                   "Print all that each run covered, and every parameter of a finding");
  command.add_option("--json", options.json, "Write the report as JSON")->type_name("FILE");
  command.add_option("--junit", options.junit, "Write the report as JUnit XML")->type_name("FILE");
  command.add_option("--html", options.html, "Write the report as one page, with maps of the wrong elements")
      ->type_name("FILE");
}

void add_judging(CLI::App& command, Options& options) {
  add_subject(command, options);
  add_timeout(command, options);
  command.add_flag("--exact-allocations", options.campaign.check.exact_allocations,
                   "Allocate each tensor alone and without guards, for a memory checker");
  add_reports(command, options);
}

void add_jobs(CLI::App& command, Options& options) {
  add_parsed(command, integer("--jobs", {1}, 1, 1024, "Cases to check at once (one a core)"), "N",
             [&](Value jobs) { options.campaign.jobs = static_cast<int>(jobs); });
}

void add_search(CLI::App& command, Options& options) {
  add_judging(command, options);
  command
      .add_option("--findings", options.campaign.findings_folder,
                  "Where findings are saved (lastbit-findings)")
      ->type_name("DIR");
  add_jobs(command, options);
}

void add_values(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "--values", [&](const std::string& words) { options.values = parse_values(words); },
          "What the inputs may hold. finite: no NaN or Inf; masked: finite or -Inf; moderate: finite, with "
          "no subnormals or "
          "extremes; pow2: positive normal powers of two. In a list such as finite,positive, all hold. For "
          "one input: x=finite")
      ->type_name(join(kValuesNames, "|"));
}

void add_in_place(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "--in-place", [&](const std::string& words) { options.campaign.in_place = parse_in_place(words); },
          "The output has the input's memory")
      ->type_name("OUTPUT=INPUT");
}

void add_preconditions(CLI::App& command, Options& options) {
  add_values(command, options);
  command
      .add_option_function<std::string>(
          "--layouts", [&](const std::string& words) { options.layouts = parse_layouts(words); },
          "any: all offsets and pitches; aligned: multiples of 16 bytes; contiguous: such bases, and no "
          "gaps; "
          "sliced: any outer strides; strided: any strides; column_major: the last two dimensions swapped. "
          "For each tensor: x=strided,y=contiguous")
      ->type_name(join(kLayoutsNames, "|"));
  add_in_place(command, options);
}

CLI::Option* add_inputs(CLI::App& command, Options& options) {
  return command
      .add_option("--input", options.inputs,
                  "A safetensors, .npy or .npz file, a checkpoint's folder, FILE:TYPE:SHAPE, or NAME=NUMBER")
      ->type_name("[NAME=]FILE[:TENSOR]")
      ->allow_extra_args(false);
}

void add_recorded(CLI::App& command, Options& options) {
  CLI::Option* inputs = add_inputs(command, options);
  command.add_option("--got", options.got, "A recorded output, to judge in place of a kernel's")
      ->type_name("[NAME=]FILE[:TENSOR]")
      ->allow_extra_args(false)
      ->needs(inputs);
}

void add_fuzzing(CLI::App& command, Options& options) {
  add_seconds(command, "--time", "Fuzz for this long in all",
              [&](double seconds) { options.seconds = seconds; });
  add_parsed(command,
             integer("--cases", {1}, 0, Value{1} << 48,
                     "At most so many new cases for each op and backend; 0 only replays the corpus"),
             "N", [&](Value count) { options.cases = count; });
  add_parsed(command, seed("--seed", "Picks the cases (another one each run)"), "N",
             [&](Value value) { options.fuzz_seed = value; });
  command
      .add_option("--corpus", options.corpus,
                  "Where inputs and findings are kept, and resumed from (lastbit-corpus)")
      ->type_name("DIR");
  command
      .add_option_function<std::string>(
          "--shard",
          [&](const std::string& word) {
            std::tie(options.shard, options.shards) = fuzz::parse_shard("--shard", word);
          },
          "Be the I-th of N runs that share the work")
      ->type_name("I/N");
  add_jobs(command, options);
  add_preconditions(command, options);
  add_judging(command, options);
}

void add_timing(CLI::App& command, Options& options) {
  add_parsed(command, integer("--drawn", {1}, 1, 100'000, "Draw so many large calls, and list the slowest"),
             "N", [&](Value count) { options.drawn = count; });
  add_parsed(command, seed("--seed", "Picks the calls (0)"), "N", [&](Value value) { options.seed = value; });
  add_seconds(command, "--time", "Begin no call after this long",
              [&](double seconds) { options.seconds = seconds; });
  command.add_option("--calls", options.calls, "Take the operands from each line of a file")
      ->type_name("FILE");
  command.add_option("--beside", options.beside, "Time each call on this plugin too")
      ->type_name("LIB.so")
      ->allow_extra_args(false);
  add_preconditions(command, options);
  add_subject(command, options);
  command.add_flag("--verbose", options.verbose, "List every drawn call");
  command.add_option("--json", options.json, "Write the figures as JSON")->type_name("FILE");
}

// Which of a command's operands are saved cases that it reads.
enum class CaseOperands { none, first, all };

std::vector<std::string> cases_among(const std::vector<std::string>& operands, CaseOperands which) {
  if (which == CaseOperands::none) return {};
  return which == CaseOperands::all ? operands : std::vector{operands.front()};
}

}  // namespace

int run_program(int argc, char** argv) {
  Options options;
  options.campaign.program = argv[0];
  for (int i = 0; i < argc; ++i) options.command_line += (i > 0 ? " " : "") + shell_quote(argv[i]);
  options.campaign.jobs = core_count();
  Status status = Status::not_run;

  CLI::App app("Judges GPU kernels bit for bit against CPU reference models.", "lastbit");
  app.set_version_flag("--version", "lastbit " LASTBIT_VERSION);
  app.require_subcommand(1);
  std::vector<std::string> names;
  std::string examples;
  const auto add = [&](const std::string& name, const std::string& help, const std::string& operands,
                       const std::string& example, Status (*run)(const Options&),
                       CaseOperands saved = CaseOperands::none) -> CLI::App& {
    names.push_back(name);
    CLI::App& command = *app.add_subcommand(name, help);
    command.add_option("operands", options.words, operands)
        ->type_name("")
        ->required(!operands.starts_with('['));
    const std::string line = text("  lastbit {} {}\n", name, example);
    examples += line;
    command.footer("Example:\n" + line);
    command.callback([&, run, saved] {
      require_separate_outputs(options, cases_among(options.words, saved));
      status = run(options);
    });
    return command;
  };

  CLI::App& check =
      add("check", "Run property tests, or judge a kernel on given tensors", "[OP...] [NAME=VALUES...]",
          "mx_quantize to=e4m3,e5m2 cols=32..4096:32 --cases 5000", check_command);
  CLI::Option* cases =
      add_parsed(check, integer("--cases", {1}, 1, Value{1} << 48, "Cases for each op and backend (1000)"),
                 "N", [&](Value count) { options.cases = count; });
  add_seconds(check, "--time", "Draw cases for this long in all", [&](double seconds) {
    options.seconds = seconds;
  })->excludes(cases);
  add_parsed(check, seed("--seed", "Picks the cases (0)"), "N", [&](Value value) { options.seed = value; });
  check.add_flag("--large", options.large, "Run the large tier instead: offsets and sizes past 32 bits");
  check.add_flag("--fail-fast", options.campaign.fail_fast, "Stop at the first case that fails");
  check.add_flag_callback(
      "--no-shrink", [&] { options.campaign.shrink = false; }, "Save each finding as it was first seen");
  add_preconditions(check, options);
  add_recorded(check, options);
  add_search(check, options);

  CLI::App& run =
      add("run", "Compute an op's outputs for given tensors", "OP [NAME=VALUE...]",
          "mx_quantize to=e5m2 --input model.safetensors:wte.weight --output q.safetensors", run_command);
  add_inputs(run, options)->required();
  run.add_option("--output", options.output, "Where the outputs go")
      ->type_name("OUT.safetensors")
      ->required();
  add_subject(run, options);
  add_timeout(run, options);

  CLI::App& replay = add("replay", "Run saved cases, or folders of them", "PATH...", "corpus --backend emu",
                         replay_command, CaseOperands::all);
  add_in_place(replay, options);
  add_judging(replay, options);

  add_fuzzing(
      add("fuzz", "Search for failures, guided by coverage, and keep a corpus", "[OP...] [NAME=VALUES...]",
          "softmax --time 600 --corpus nightly --shard 1/4", fuzz_command),
      options);

  CLI::App& merge = add("merge", "Join the corpora of several fuzz runs, and report on them as one",
                        "[DIR...]", "shard-1 shard-2 --corpus nightly", merge_command);
  merge.add_option("--corpus", options.corpus, "The corpus to add them to (lastbit-corpus)")
      ->type_name("DIR");
  add_reports(merge, options);

  CLI::App& shrink = add("shrink", "Make a failing saved case as small as it can be", "CASE [NAME=VALUES...]",
                         "big.json --plugin libmine.so", shrink_command, CaseOperands::first);
  add_preconditions(shrink, options);
  add_search(shrink, options);

  add_search(add("sweep", "Check a cast on every input: all 2^32, from f32", "[NAME=VALUES...]",
                 "to=e4m3,e5m2", sweep_command),
             options);

  CLI::App& identify =
      add("identify", "Find the conventions that a kernel has built in", "OP [NAME=VALUES...]",
          "mx_quantize dtype=bf16 --plugin libmine.so", identify_command);
  add_parsed(identify, integer("--cases", {1}, 1, 100'000, "Probes to make (400)"), "N",
             [&](Value count) { options.cases = count; });
  add_parsed(identify, seed("--seed", "Picks the probes (0)"), "N",
             [&](Value value) { options.seed = value; });
  add_values(identify, options);
  add_recorded(identify, options);
  add_subject(identify, options);
  add_timeout(identify, options);
  identify.add_option("--json", options.json, "Write the result as JSON")->type_name("FILE");

  add_timing(add("bench", "Time a kernel beside a copy of as many bytes", "[OP...] [NAME=VALUES...]",
                 "mx_quantize dtype=bf16 rows=4096 cols=7168", bench_command),
             options);

  add("ops", "List the ops and their parameters", "[OP...]", "cast", ops_command);

  app.footer("Examples:\n" + examples +
             "\nlastbit COMMAND --help lists a command's options.\n"
             "Exit status: 0 all passed, 1 a finding, 2 could not run.");
  if (argc < 2) fail("a command is needed: {}. See lastbit --help", join(names));
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.front().starts_with('-') && std::ranges::count(names, words.front()) == 0)
    fail("unknown command '{}'. The commands: {}", words.front(), join(names));
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const auto chosen = app.get_subcommands();
    if (chosen.empty()) fail("{}. See lastbit --help", error.what());
    const CLI::App& command = *chosen.front();
    const CLI::Option& operands = *command.get_option("operands");
    const bool lacks_operands = error.get_exit_code() == static_cast<int>(CLI::ExitCodes::RequiredError) &&
                                operands.get_required() && operands.empty();
    const std::string message =
        lacks_operands ? text("{} needs {} after it", command.get_name(), operands.get_description())
                       : error.what();
    fail("{}{}. See lastbit {} --help", message, suggest_setting(command.remaining(), words),
         command.get_name());
  }
  return static_cast<int>(status);
}

}  // namespace lastbit::cli
