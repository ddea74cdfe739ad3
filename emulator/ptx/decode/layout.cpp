// Orders the basic blocks so that each comes after all that lead to it, and a loop before its exits. The path
// that is earliest in the program runs first, so lanes then join again where a GPU's would.
#include <algorithm>
#include <queue>
#include <utility>

#include "builder.h"

namespace lb::ptx {
namespace {

constexpr u64 kMostLoopVisits = 20'000'000;  // Past this, further loops do not count towards the depth.

struct Loops {
  std::vector<std::vector<u32>> forward;  // For each block, its successors but for the back edges.
  std::vector<std::vector<u32>> latches;  // For each block, those that jump back to it.
};

// Blocks that cannot be reached get no edges.
Loops find_loops(const std::vector<BasicBlock>& blocks) {
  enum State : u8 { unseen, on_stack, done };
  Loops loops{std::vector<std::vector<u32>>(blocks.size()), std::vector<std::vector<u32>>(blocks.size())};
  std::vector<State> states(blocks.size(), unseen);
  std::vector<std::pair<u32, u32>> stack = {{0, 0}};  // A block, and its next successor.
  while (!stack.empty()) {
    const auto [block, next] = stack.back();
    ++stack.back().second;
    states[block] = next < blocks[block].successors.size() ? on_stack : done;
    if (states[block] == done) {
      stack.pop_back();
      continue;
    }
    const u32 successor = blocks[block].successors[next];
    states[successor] == on_stack ? loops.latches[successor].push_back(block)
                                  : loops.forward[block].push_back(successor);
    if (states[successor] == unseen) stack.emplace_back(successor, 0);
  }
  return loops;
}

std::vector<s64> loop_depths(const std::vector<BasicBlock>& blocks, const Loops& loops) {
  std::vector<s64> depths(blocks.size());
  std::vector<s64> last_header(blocks.size(), -1);
  u64 visits = 0;
  for (u32 header = 0; header < blocks.size() && visits < kMostLoopVisits; ++header) {
    for (std::vector<u32> pending = loops.latches[header]; !pending.empty(); ++visits) {
      const u32 block = pending.back();
      pending.pop_back();
      if (std::exchange(last_header[block], header) == header) continue;
      ++depths[block];
      if (block != header)
        pending.insert(pending.end(), blocks[block].predecessors.begin(), blocks[block].predecessors.end());
    }
  }
  return depths;
}

// Of the blocks that may come next, takes the deepest in loops, and then the earliest in the text.
std::vector<u32> sorted_blocks(const std::vector<BasicBlock>& blocks) {
  const Loops loops = find_loops(blocks);
  const std::vector<s64> depths = loop_depths(blocks, loops);
  std::vector<u32> missing(blocks.size());
  for (const std::vector<u32>& successors : loops.forward) {
    for (const u32 successor : successors) ++missing[successor];
  }
  std::vector<u32> order;
  std::priority_queue<std::pair<s64, s64>> ready;
  for (ready.emplace(0, 0); !ready.empty();) {
    order.push_back(-ready.top().second);
    ready.pop();
    for (const u32 successor : loops.forward[order.back()]) {
      if (--missing[successor] == 0) ready.emplace(depths[successor], -s64{successor});
    }
  }
  return order;
}

bool is_jump(const Step& step) { return step.instruction.flow == Flow::branch && !step.is_guarded(); }

// Leaves out a jump to the very next block, turning a branch around if that helps.
void shorten_jumps(std::vector<Step>& steps, u32 next_block) {
  const auto goes_there = [&](const Step& step) {
    return step.instruction.flow == Flow::branch && step.instruction.mode == next_block;
  };
  if (steps.empty() || !is_jump(steps.back())) return;
  if (goes_there(steps.back())) return steps.pop_back();
  if (steps.size() < 2 || !goes_there(steps.end()[-2]) || !steps.end()[-2].is_guarded()) return;
  Instruction& branch = steps.end()[-2].instruction;
  branch.mode = steps.back().instruction.mode;
  branch.guard.is_negated = !branch.guard.is_negated;
  steps.pop_back();
}

}  // namespace

std::vector<BasicBlock> find_blocks(const Builder& builder) {
  std::vector<BasicBlock> blocks(1);
  std::vector<u32> block_of_label(builder.labels);
  bool has_ended = false;
  for (u32 at = 0; at < builder.steps.size(); ++at) {
    const Step& step = builder.steps[at];
    const Flow flow = step.instruction.flow;
    if (has_ended || (flow == Flow::label && at > 0)) blocks.push_back({at});
    if (flow == Flow::label) block_of_label[step.instruction.mode] = blocks.size() - 1;
    has_ended = flow == Flow::branch || flow == Flow::exit;
    blocks.back().last = at;
    blocks.back().falls_through = !has_ended || step.is_guarded();
  }
  for (u32 number = 0; number < blocks.size(); ++number) {
    BasicBlock& block = blocks[number];
    const Instruction& end = builder.steps[block.last].instruction;
    if (block.falls_through) block.successors.push_back(number + 1);
    if (end.flow == Flow::branch) block.successors.push_back(block_of_label[end.mode]);
    for (const u32 successor : block.successors) blocks[successor].predecessors.push_back(number);
  }
  return blocks;
}

// From here on a label is the number of a block, and only those that some branch names are kept.
void order_blocks(Builder& builder) {
  const std::vector<BasicBlock> blocks = find_blocks(builder);
  std::vector<Step> steps = std::exchange(builder.steps, {});
  std::vector<bool> is_named(blocks.size());
  for (const BasicBlock& block : blocks) {
    Instruction& end = steps[block.last].instruction;
    if (end.flow == Flow::branch) is_named[end.mode = block.successors.back()] = true;
  }
  const std::vector<u32> order = sorted_blocks(blocks);
  builder.labels = blocks.size();
  builder.origin = {};
  builder.steps.reserve(steps.size());
  for (std::size_t place = 0; place < order.size(); ++place) {
    const BasicBlock& block = blocks[order[place]];
    shorten_jumps(builder.steps, order[place]);
    if (is_named[order[place]] || (place > 0 && order[place - 1] + 1 != order[place]))
      builder.add_label(order[place]);
    for (u32 at = block.first; at <= block.last; ++at) {
      if (steps[at].instruction.flow != Flow::label) builder.steps.push_back(std::move(steps[at]));
    }
    if (block.falls_through && (place + 1 == order.size() || order[place + 1] != order[place] + 1)) {
      Instruction& jump = builder.add_step(nullptr, {}, Taint::own).instruction;
      jump.flow = Flow::branch;
      jump.mode = order[place] + 1;
    }
  }
}

}  // namespace lb::ptx
