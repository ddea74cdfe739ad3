#include "properties/ops.h"

#include "cli/commands.h"
#include "cli/op_tensors.h"
#include "harness/base/text.h"

namespace lastbit::cli {
namespace {

std::string describe(const Op& op) {
  const Op& fullest = op.extended ? *op.extended : op;
  const Params defaults(fullest);
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const TensorSpec& spec : fullest.tensors(defaults))
    (spec.is_written() ? outputs : inputs).push_back(spec.name);
  std::string out = text("{}: {} -> {}\n  {}\n", op.name, join(inputs), join(outputs), op.help);
  for (const auto& [spec, format, setting] : possible_tensors(op)) {
    const char* role = !spec.is_written() ? "input" : spec.is_read() ? "in/out" : "output";
    out += text("    {:<7}{:<27}{}{}\n", role, spec.name, format, setting.empty() ? "" : ", with " + setting);
  }
  for (const Param& param : fullest.params) {
    const std::string values = param.kind == Param::Kind::choice   ? join(param.choices, "|")
                               : param.kind == Param::Kind::extent ? "N"
                                                                   : defaults.spell(param.name);
    const std::string setting = param.name + "=" + values;
    std::string help = param.help;
    if (param.is_added) help += " (added)";
    if (param.added_choices > 0)
      help += text(" ({} added)",
                   join({param.choices.end() - std::ptrdiff_t(param.added_choices), param.choices.end()}));
    constexpr std::size_t kColumn = 34;
    out += setting.size() < kColumn ? text("    {:<{}}{}\n", setting, kColumn, help)
                                    : text("    {}\n    {:<{}}{}\n", setting, "", kColumn, help);
  }
  for (const Preset& preset : op.presets) {
    out += text("    preset={}: {}\n      {}\n", preset.name, join(preset.settings, " "), preset.help);
  }
  return out;
}

}  // namespace

Status ops_command(const Options& options) {
  std::string out;
  for (const std::string& name : options.words.empty() ? names_of(all_ops()) : options.words) {
    out += describe(find_op(all_ops(), name)) + "\n";
  }
  print(out + "The first value listed is the default.\n");
  return Status::passed;
}

}  // namespace lastbit::cli
