// Takes out of the code what need not run in every warp: copies, and values that a whole launch shares.
#include <algorithm>

#include "builder.h"

namespace lb::ptx {
namespace {

constexpr u32 kNoBlock = ~u32{0};
constexpr std::size_t kMostHoisted = 1 << 15;

struct Value {
  std::optional<Operand> replacement;
  u32 written_in = kNoBlock;
  bool has_been_read = false;
};

void replace_sources(Step& step, const std::vector<Value>& values) {
  step.for_each_register([&](Operand& operand) {
    const std::optional<Operand>& replacement = values[operand.offset].replacement;
    if (operand.is_destination || !replacement) return;
    operand.offset = replacement->offset;
    operand.is_constant = replacement->is_constant;
  });
}

}  // namespace

void hoist_constants(Builder& builder, std::vector<Step>& prologue) {
  const std::vector<u32> writes = count_writes(builder);
  std::vector<Value> values(writes.size());
  const auto is_replaceable = [&](const Operand& operand) {
    const Value& value = values[operand.offset];
    return writes[operand.offset] == 1 && !value.has_been_read;
  };
  u32 block = 0;
  const auto take_out = [&](Step& step) {
    if (!step.is_pure || step.is_guarded()) return false;
    if (step.is_copy && is_replaceable(step.operands[0]) && step.operands[0].bits > 1) {
      // The original must not be written again without the copy.
      const Operand& original = step.operands[1];
      if (original.is_constant ||
          (writes[original.offset] == 1 && values[original.offset].written_in == block)) {
        values[step.operands[0].offset].replacement = original;
        return true;
      }
    }
    if (prologue.size() == kMostHoisted || !std::ranges::all_of(step.operands, [&](const Operand& operand) {
          return operand.is_destination ? is_replaceable(operand) : operand.is_constant;
        })) {
      return false;
    }
    for (Operand& operand : step.operands) {
      if (!operand.is_destination) continue;
      const Operand constant = builder.new_constant(operand.bits);
      values[operand.offset].replacement = constant;
      operand.offset = constant.offset;
    }
    prologue.push_back(step);
    return true;
  };
  std::vector<Step> kept;
  kept.reserve(builder.steps.size());
  for (Step& step : builder.steps) {
    replace_sources(step, values);
    if (take_out(step)) continue;
    step.for_each_register([&](const Operand& operand) {
      if (operand.is_destination) values[operand.offset].written_in = block;
      if (!operand.is_destination) values[operand.offset].has_been_read = true;
    });
    block += step.ends_block();
    kept.push_back(std::move(step));
  }
  builder.steps = std::move(kept);
}

}  // namespace lb::ptx
