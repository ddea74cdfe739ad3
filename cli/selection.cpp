#include "cli/selection.h"

#include <algorithm>

#include "cli/op_tensors.h"
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "harness/campaign/stated_layouts.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

bool takes(const Op& op, const std::string& setting, const std::vector<std::string>& all) {
  const std::string name = split_setting(setting).first;
  return name == "preset" ? !op.presets.empty() : op_for_settings(op, all).find(name).has_value();
}

[[noreturn]] void fail_unknown_parameter(const std::vector<const Op*>& ops, const std::string& setting) {
  const std::string name = split_setting(setting).first;
  for (const Op* op : ops) {
    for (const ListedTensor& tensor : possible_tensors(*op)) {
      if (tensor.spec.name != name || !tensor.spec.is_read()) continue;
      fail("{} is an input of {}, and not a parameter. check and run take it as --input {}", name, op->name,
           shell_quote(setting));
    }
  }
  if (ops.size() == 1) const Space throws_with_the_ops_parameters(*ops.front(), {setting});
  std::set<std::string> names;
  for (const Op* op : ops) {
    for (const Param& param : op->params) names.insert(param.name);
    if (op->extended) names.insert(op->extended_by);
    if (!op->presets.empty()) names.insert("preset");
  }
  fail("none of these ops has a parameter '{}'. Their parameters: {}", name,
       join({names.begin(), names.end()}));
}

void refuse_files(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (word.find('=') != std::string::npos || word.find_first_of("./") == std::string::npos) continue;
    const bool is_library = word.ends_with(".so") || word.find(".so.") != std::string::npos;
    const bool is_case = word.ends_with(".json") && !word.ends_with(".index.json");
    fail("'{}' is not an op. {} {}", word,
         is_library ? "Give a kernel as --plugin"
         : is_case  ? "Run a saved case with lastbit replay"
                    : "check and run take a tensor as --input",
         shell_quote(word));
  }
}

}  // namespace

Selection select(const Options& options) {
  refuse_files(options.words);
  Selection selection;
  std::vector<const Op*> ops;
  for (const std::string& word : options.words) {
    if (word.find('=') != std::string::npos) {
      refuse_separators(word);
      selection.settings.push_back(word);
    } else if (const Op* op = &find_op(all_ops(), word); std::ranges::count(ops, op) == 0) {
      ops.push_back(op);
    }
  }
  selection.ops_were_named = !ops.empty();
  if (ops.empty()) {
    for (const Op& op : all_ops()) {
      if (has_our_kernel(op) || !options.plugin.empty()) ops.push_back(&op);
    }
  }
  for (const std::string& setting : selection.settings) {
    if (std::ranges::none_of(ops, [&](const Op* op) { return takes(*op, setting, selection.settings); }))
      fail_unknown_parameter(ops, setting);
  }
  for (const Op* op : ops) {
    std::vector<std::string> settings = selection.settings;
    std::erase_if(settings,
                  [&](const std::string& setting) { return !takes(*op, setting, selection.settings); });
    try {
      // An op that none of the settings concerns is not what the user asked about.
      if (!selection.ops_were_named && settings.empty() && !selection.settings.empty()) continue;
      Space space(*op, settings);
      space.simplest();
      selection.spaces.push_back(std::move(space));
    } catch (const Error& error) {
      if (selection.ops_were_named) throw;
      selection.not_run.push_back(text("{}: {}", op->name, error.what()));
    }
  }
  if (selection.spaces.empty()) throw Error(join(selection.not_run, "\n"));
  state_preconditions(selection.spaces, options.values, options.layouts, options.campaign.in_place);
  return selection;
}

Space select_one(const Options& options, std::string_view command) {
  refuse_files(options.words);
  const auto is_op = [](const std::string& word) { return word.find('=') == std::string::npos; };
  if (std::ranges::count_if(options.words, is_op) != 1) {
    fail("{} takes exactly one op, from: {}", command, join(names_of(all_ops())));
  }
  return select(options).spaces.front();
}

Dump given_dump(const Space& space, const Options& options) {
  if (!options.backends.empty() || !options.plugin.empty())
    fail("--got gives the outputs, so no kernel runs. Leave out --backend and --plugin");
  return load_dump(space, options.inputs, options.got);
}

std::unique_ptr<Subject> open_one(const Options& options, std::string_view command) {
  if (options.backends.size() > 1) fail("{} takes one backend", command);
  if (options.backends.empty() && options.plugin.empty()) return open_gpu_or(all_ops(), "ref");
  return std::move(open_subjects(all_ops(), options.backends, options.plugin).subjects.front());
}

}  // namespace lastbit::cli
