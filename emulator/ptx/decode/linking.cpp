// Runs the passes, and lays the steps out as a program.
#include "builder.h"

namespace lb::ptx {

Program decode_kernel(const Syntax& syntax, const VariableAddresses& variables, const Kernel& kernel) {
  Program program;
  Builder builder(syntax, variables, program);
  builder.add_kernel(syntax.functions.at(kernel.name), kernel);
  std::vector<Step> prologue;
  order_blocks(builder);
  add_fused_twins(builder);
  hoist_constants(builder, prologue);
  coalesce_copies(builder);
  allocate_registers(builder);

  std::size_t operands = 0;
  for (const auto* steps : {&prologue, &builder.steps}) {
    for (const Step& step : *steps) operands += step.operands.size();
  }
  program.operands.reserve(operands);
  const auto lay_out = [&](const Step& step) {
    Instruction instruction = step.instruction;
    instruction.operands = program.operands.data() + program.operands.size();
    instruction.operand_count = step.operands.size();
    program.operands.insert(program.operands.end(), step.operands.begin(), step.operands.end());
    return instruction;
  };
  for (const Step& step : prologue) program.prologue.push_back(lay_out(step));
  program.code.reserve(builder.steps.size());
  program.origins.reserve(builder.steps.size());
  std::vector<u32> targets(builder.labels);
  for (const Step& step : builder.steps) {
    if (step.instruction.flow == Flow::label) {
      targets[step.instruction.mode] = program.code.size();
      continue;
    }
    program.code.push_back(lay_out(step));
    program.origins.push_back(step.origin);
  }
  for (Instruction& instruction : program.code) {
    if (instruction.flow == Flow::branch) instruction.mode = targets[instruction.mode];
  }
  return program;
}

}  // namespace lb::ptx
