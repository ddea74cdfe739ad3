#include "path.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "asan.h"
#include "block.h"
#include "marks.h"
#include "shared_memory.h"

namespace lb::emu {
namespace {

using Steps = std::span<const std::uint64_t>;

// A step is a statement's number above its round, or a function's number with one of these.
constexpr std::uint64_t kInCall = std::uint64_t{1} << 63;
constexpr std::uint64_t kFinishedCall = std::uint64_t{1} << 62;
constexpr int kRoundBits = 32;

bool at_statement(Steps steps) { return !steps.empty() && steps.front() < kFinishedCall; }

// How far a lane has come in one statement.
struct Calls {
  explicit Calls(Steps steps) {
    const auto call = std::ranges::find_if(steps, [](std::uint64_t step) { return step >= kInCall; });
    finished = {steps.begin(), call};
    if (call == steps.end()) return;
    function = *call - kInCall;
    inside = {call + 1, steps.end()};
  }
  auto count(std::uint64_t of) const { return std::ranges::count(finished, kFinishedCall + of); }
  bool is_behind(const Calls& other) const { return count(function) < other.count(function); }

  Steps finished;
  std::uint64_t function = 0;  // 0 if it is in no call.
  Steps inside;
};

// For a statement in which ?:, && or || gave the lanes different calls: arguments are read first, and the
// result is used last.
int stage(const Calls& calls, Action action) {
  return calls.function != 0 ? 1 : action == Action::read ? 0 : 2;
}

// Without the instrumentation of accesses, any statement may be one that touches shared memory.
void keep_in_step_unseen([[maybe_unused]] Action action) {
  LB_IF_ASAN(if (running_path != nullptr && launch_has_shared_memory()) keep_in_step(action));
}

// Null outside a kernel, where a __host__ __device__ function may also run.
std::vector<std::uint64_t>* steps_cut_to(std::size_t count) {
  if (running_path == nullptr) return nullptr;
  running_path->reading = false;
  running_path->steps.resize(count);
  return &running_path->steps;
}

}  // namespace

Path* running_path = nullptr;

std::strong_ordering compare(const Path& a, const Path& b) {
  if (a.steps == b.steps) return a.action <=> b.action;
  for (Steps first = a.steps, second = b.steps;;) {
    for (; at_statement(first) && at_statement(second);
         first = first.subspan(1), second = second.subspan(1)) {
      if (first.front() != second.front()) return first.front() <=> second.front();
    }
    const Calls of_a(first);
    const Calls of_b(second);
    if (of_a.is_behind(of_b)) return std::strong_ordering::less;
    if (of_b.is_behind(of_a)) return std::strong_ordering::greater;
    if (of_a.function == 0 || of_a.function != of_b.function) {
      return std::tuple(stage(of_a, a.action), a.action, of_a.function) <=>
             std::tuple(stage(of_b, b.action), b.action, of_b.function);
    }
    first = of_a.inside;
    second = of_b.inside;
  }
}

Frame::Frame(unsigned function) noexcept {
  if (running_path == nullptr) return;
  running_path->steps.push_back(kInCall + function);
  base_ = running_path->steps.size();
}

Frame::~Frame() {
  if (auto* steps = steps_cut_to(base_)) steps->back() += kFinishedCall - kInCall;
}

void Frame::statement(unsigned loops, unsigned number) const noexcept {
  if (auto* steps = steps_cut_to(base_ + loops)) steps->push_back(std::uint64_t{number} << kRoundBits);
  keep_in_step_unseen(Action::read);
}

void Frame::loop(unsigned loops, unsigned number) const noexcept {
  statement(loops, number);
  statement(loops + 1, 0);
}

void Frame::before_store() noexcept { keep_in_step_unseen(Action::write); }

Frame::Round::Round(const Frame& frame, unsigned loops) noexcept : frame_(frame), loops_(loops) {}

Frame::Round::~Round() {
  if (auto* steps = steps_cut_to(frame_.base_ + loops_ + 1)) ++steps->back();
  frame_.statement(loops_ + 1, 0);
}

}  // namespace lb::emu
