// ptxas may fuse a multiplication and an addition that name no rounding. Each such addition gets a fused
// twin, so that a launch can tell whether that matters, and can take either result.
//
// ptxas 13.0 fuses within one basic block, through mov and neg, if both agree on .ftz and every use of the
// product is such an addition. Of two products it fuses the first. An approximate division ends in a product,
// and so does a reciprocal that keeps subnormals.
#include <algorithm>
#include <array>
#include <utility>

#include "builder.h"
#include "emulator/ptx/machine/state.h"

namespace lb::ptx {
namespace {

struct Fusion {
  u32 product = 0;  // The step.
  int side = 0;     // The operand of the addition that it is: 1 or 2, or 0 if there is no fusion.
  bool is_negated = false;
};

bool names(const Step& step, std::string_view modifier) {
  return std::ranges::count(step.statement->modifiers, modifier) > 0;
}

bool is_a(const Step& step, std::string_view mnemonic) {
  return step.statement != nullptr && step.statement->name == mnemonic && !step.statement->modifiers.empty();
}

std::string_view type_name(const Step& step) { return step.statement->modifiers.back(); }

bool is_unrounded(const Step& step) {
  return is_float(type_named(type_name(step)).value_or(Type::b8)) &&
         std::ranges::none_of(std::array{"rn", "rz", "rm", "rp"},
                              [&](auto mode) { return names(step, mode); });
}

bool is_quotient(const Step& step) { return is_a(step, "div") || is_a(step, "rcp"); }

bool is_product(const Step& step) {
  const bool multiplies = is_a(step, "rcp")
                              ? !names(step, "ftz") && step.operands.size() == 2
                              : (is_a(step, "mul") || is_a(step, "div")) && step.operands.size() == 3;
  return multiplies && is_unrounded(step) && !names(step, "sat") && !step.is_guarded();
}

bool can_absorb(const Step& sum, const Step& product) {
  return (is_a(sum, "add") || is_a(sum, "sub")) && is_unrounded(sum) && sum.operands.size() == 3 &&
         type_name(sum) == type_name(product) && names(sum, "ftz") == names(product, "ftz") &&
         !(names(sum, "sat") && is_quotient(product));
}

class FusionFinder {
 public:
  explicit FusionFinder(const Builder& builder)
      : steps_(builder.steps), writes_(count_writes(builder)), readers_(builder.registers.size()) {
    u32 block = 0;
    for (const Step& step : steps_) {
      blocks_.push_back(block);
      block += step.ends_block();
      for (const Operand& operand : step.operands) {
        if (!operand.is_constant && !operand.is_destination)
          readers_[operand.offset].push_back(blocks_.size() - 1);
      }
    }
  }

  // By the step of the addition.
  std::map<u32, Fusion> find() const {
    std::map<u32, Fusion> all;
    for (u32 product = 0; product < steps_.size(); ++product) {
      std::map<u32, Fusion> found;
      if (!is_product(steps_[product]) || !follow(product, product, false, 0, found)) continue;
      for (const auto& [sum, fusion] : found) {
        if (all[sum].side != 1) all[sum] = fusion;
      }
    }
    return all;
  }

 private:
  static constexpr int kLongestChain = 16;

  // False unless every reader of what `writer` writes can absorb the product.
  bool follow(u32 product, u32 writer, bool is_negated, int depth, std::map<u32, Fusion>& found) const {
    const u32 value = steps_[writer].operands[0].offset;
    if (writes_[value] != 1 || steps_[writer].is_guarded() || depth > kLongestChain) return false;
    return std::ranges::all_of(readers_[value], [&](u32 reader) {
      const Step& step = steps_[reader];
      if (reader <= writer || blocks_[reader] != blocks_[product]) return false;
      const bool negates =
          is_a(step, "neg") && type_name(step) != "bf16x2" && type_name(step) == type_name(steps_[product]);
      if (step.is_copy || negates) return follow(product, reader, is_negated != negates, depth + 1, found);
      if (!can_absorb(step, steps_[product])) return false;
      const int side = !step.operands[1].is_constant && step.operands[1].offset == value ? 1 : 2;
      return found.emplace(reader, Fusion{product, side, is_negated}).second;
    });
  }

  const std::vector<Step>& steps_;
  std::vector<u32> writes_;
  std::vector<std::vector<u32>> readers_;
  std::vector<u32> blocks_;
};

// Operands: the sum as a destination, the sum, and its fused twin.
template <class T>
void choose_sum(Warp& warp, const Instruction& instruction, Lanes active) {
  Grid& grid = *state_of(warp).grid;
  if (grid.outcome.could_fuse && !grid.launch.fuse) return;
  const T* sums = warp.lanes<T>(instruction[1]);
  const T* twins = warp.lanes<T>(instruction[2]);
  if (std::equal(sums, sums + kLanes, twins)) return;
  for_each_lane(active, [&](int lane) {
    if (sums[lane] == twins[lane] || grid.outcome.could_fuse) return;
    grid.outcome.could_fuse = true;
    grid.outcome.fusion = user_line(grid.program, grid.program.number_of(instruction));
  });
  if (grid.launch.fuse) warp.write(instruction[0], twins, active);
}

Operand add_computed(Builder& builder, Statement statement, int bits) {
  const Operand result = builder.new_register(bits);
  statement.terms.insert(statement.terms.begin(), Term::of(result));
  builder.add_statement(statement);
  return result;
}

Operand xored(Builder& builder, const Operand& operand, s64 bits) {
  const std::string_view type = operand.bits == 64 ? "b64" : operand.bits == 32 ? "b32" : "b16";
  return add_computed(builder,
                      {.name = "xor", .modifiers = {type}, .terms = {Term::of(operand), Term::of(bits)}},
                      operand.bits);
}

Operand add_twin(Builder& builder, const Step& sum, const Step& product, const Fusion& fusion) {
  const int bits = sum.operands[0].bits;
  const u64 sign = u64{1} << (bits - 1);
  const auto negated_if = [&](bool negates, const Operand& operand) {
    if (!negates) return Term::of(operand);
    return Term::of(xored(builder, operand, type_name(sum).ends_with("x2") ? sign | sign >> bits / 2 : sign));
  };
  const bool subtracts = is_a(sum, "sub");
  Statement twin{.name = "fma", .modifiers = sum.statement->modifiers};
  twin.modifiers.insert(twin.modifiers.begin(), "rn");
  if (is_quotient(product)) {
    twin = {.name = "div", .modifiers = product.statement->modifiers};
    if (is_a(product, "rcp")) twin.modifiers = {"full", "f32"};
    twin.modifiers.emplace_back("with addend");
  }
  const Operand first =
      is_a(product, "rcp") ? builder.constant(std::bit_cast<u32>(1.0F), 32) : product.operands[1];
  twin.terms = {negated_if(fusion.is_negated != (subtracts && fusion.side == 2), first),
                Term::of(product.operands.back()),
                negated_if(subtracts && fusion.side == 1, sum.operands[3 - fusion.side])};
  return add_computed(builder, twin, bits);
}

}  // namespace

void add_fused_twins(Builder& builder) {
  if (std::ranges::none_of(builder.steps, is_product)) return;
  const std::map<u32, Fusion> fusions = FusionFinder(builder).find();
  const std::vector<u32> writes = count_writes(builder);
  std::vector<bool> is_fused(builder.steps.size());
  for (const auto& [sum, fusion] : fusions) is_fused[fusion.product] = true;
  std::vector<Step> steps = std::exchange(builder.steps, {});
  for (u32 at = 0; at < steps.size(); ++at) {
    Step& step = steps[at];
    builder.origin = step.origin;
    if (is_fused[at]) {  // A factor may be overwritten before the addition.
      for (Operand& factor : std::span(step.operands).subspan(1)) {
        if (!factor.is_constant && writes[factor.offset] > 1) factor = xored(builder, factor, 0);
      }
    }
    const auto fusion = fusions.find(at);
    if (fusion == fusions.end()) {
      builder.steps.push_back(step);
      continue;
    }
    const Operand twin = add_twin(builder, step, steps[fusion->second.product], fusion->second);
    builder.steps.push_back(step);
    Operand sum = step.operands[0];
    sum.is_destination = false;
    step.instruction.taint = Taint::bit_xor;
    step.instruction.run = sum.bits == 64 ? choose_sum<u64> : choose_sum<u32>;
    builder.add_step(nullptr, {step.operands[0], sum, twin}, Taint::lanewise).instruction = step.instruction;
  }
}

}  // namespace lb::ptx
