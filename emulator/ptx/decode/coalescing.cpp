// Where a value is computed only to be moved to another register, it is computed into that one.
#include <algorithm>

#include "builder.h"

namespace lb::ptx {

void coalesce_copies(Builder& builder) {
  struct Facts {
    u32 mentions = 0;
    s64 last_mention = -1;
  };
  std::vector<Facts> facts(builder.registers.size());
  for (Step& step : builder.steps)
    step.for_each_register([&](Operand& operand) { ++facts[operand.offset].mentions; });
  s64 block_start = 0;
  const auto coalesce = [&](std::vector<Step>& kept, const Step& copy) {
    if (!copy.is_copy || copy.is_guarded() || copy.operands[1].is_constant || copy.operands[1].bits < 32)
      return false;
    const Facts& temporary = facts[copy.operands[1].offset];
    Facts& target = facts[copy.operands[0].offset];
    if (temporary.mentions != 2 || temporary.last_mention < block_start ||
        target.last_mention > temporary.last_mention)
      return false;
    Step& writer = kept[temporary.last_mention];
    const bool has_one_result = std::ranges::count(writer.operands, true, &Operand::is_destination) == 1;
    if (!writer.is_pure || writer.is_guarded() || !has_one_result ||
        writer.operands[0].offset != copy.operands[1].offset)
      return false;
    writer.operands[0].offset = copy.operands[0].offset;
    target.last_mention = temporary.last_mention;
    return true;
  };
  std::vector<Step> kept;
  kept.reserve(builder.steps.size());
  for (Step& step : builder.steps) {
    if (coalesce(kept, step)) continue;
    step.for_each_register([&](Operand& operand) { facts[operand.offset].last_mention = std::ssize(kept); });
    if (step.ends_block()) block_start = std::ssize(kept);
    kept.push_back(std::move(step));
  }
  builder.steps = std::move(kept);
}

}  // namespace lb::ptx
