// Runs clusters one after another. Only when all that have started wait on global memory, as at a lock or a
// grid's barrier, does another start beside them.
#include <algorithm>

#include "cluster.h"
#include "emulator/checks/schedule.h"

namespace lb::ptx {
namespace {

constexpr u64 kProgressSteps = 1 << 20;
constexpr int kIdleRounds = 64;  // Of polling, after which a cluster is taken to wait for another.
constexpr Time kLatestStart = Time{1} << 30;

// An H100's.
constexpr u64 kBlocksInMultiprocessor = 32;
constexpr u64 kThreadsInMultiprocessor = 2048;
constexpr u64 kSharedInMultiprocessor = 228 << 10;

enum class Progress : u8 { finished, polling, stuck };

u64 most_resident_clusters(const Grid& grid) {
  const u64 shared = grid.program.static_shared_bytes + grid.launch.dynamic_shared_bytes + 1024;
  const u64 blocks = std::min({kBlocksInMultiprocessor, kThreadsInMultiprocessor / grid.launch.block.count(),
                               kSharedInMultiprocessor / shared});
  return kMultiprocessors * blocks / grid.cluster_shape.count();
}

// A warp that loops, if there is one.
const WarpState& culprit(const Cluster& cluster) {
  return **std::ranges::max_element(cluster.warps, {}, [](const WarpState* warp) {
    return warp->alive == 0 ? 0 : warp->waits_for != kNotWaiting ? 1 : 2;
  });
}

[[noreturn]] void fail_in_loop(const WarpState& warp, Fault fault, const char* heading,
                               const std::string& what) {
  const Path& path = warp.paths.back();
  warp.fail(fault, warp.grid->program.code[path.next], std::countr_zero(path.lanes), heading, what);
}

[[noreturn]] void fail_stuck(const Cluster& cluster) {
  const WarpState& warp = culprit(cluster);
  if (warp.waits_for == kNotWaiting) {
    fail_in_loop(warp, Fault::deadlock, "deadlock",
                 "is in a loop that only another thread could end, and none ever will");
  }
  std::string what = "waits at the cluster's barrier, which others never reach";
  if (warp.waits_for != kClusterBarrier) {
    const Barrier& barrier = warp.block->barriers[warp.waits_for];
    const u64 expected = barrier.expected == 0 ? warp.grid->launch.block.count() : barrier.expected;
    what = "waits " +
           (warp.waits_for < kNamedBarriers ? "at barrier " + std::to_string(warp.waits_for)
                                            : "for its warpgroup") +
           ", where only " + std::to_string(barrier.arrived) + " of " + std::to_string(expected) +
           " threads ever arrive";
  }
  warp.fail(Fault::deadlock, warp.grid->program.code[warp.waits_at], std::countr_zero(warp.alive), "deadlock",
            what);
}

bool waits_on_global_memory(const Cluster& cluster) {
  return std::ranges::any_of(cluster.warps, [](const WarpState* warp) {
    return std::ranges::any_of(warp->paths, &Path::reads_global_memory);
  });
}

class Scheduler {
 public:
  explicit Scheduler(Grid& grid)
      : grid_(grid), count_(clusters_of(grid).count()), order_(grid.launch.schedule, count_) {}

  void run() {
    while (!resident_.empty() || start_next()) {
      const u64 changes = grid_.global_changes;
      const std::size_t residents = resident_.size();
      bool all_stuck = true;
      for (std::unique_ptr<Cluster>& cluster : resident_) {
        const Progress progress = run_judged(*cluster);
        all_stuck &= progress == Progress::stuck;
        if (progress == Progress::finished) spare_ = std::move(cluster);
      }
      std::erase(resident_, nullptr);
      if (resident_.size() < residents || changes != grid_.global_changes) continue;
      if (!start_lowest() && all_stuck) fail_stuck(*resident_.front());
    }
  }

 private:
  void start(u64 number) {
    if (spare_ == nullptr || spare_->now > kLatestStart) spare_ = make_cluster(grid_);
    start_cluster(grid_, *spare_, number);
    resident_.push_back(std::move(spare_));
  }

  bool start_next() {
    while (steps_taken_ < count_) {
      const u64 number = order_[steps_taken_++];
      if (number < started_early_) continue;
      if (count_ <= kMostTracked) has_started_[number] = true;
      start(number);
      return true;
    }
    return false;
  }

  // A GPU starts blocks in rising order, and kernels count on it when they wait for earlier ones.
  bool start_lowest() {
    while (started_early_ < has_started_.size() && has_started_[started_early_]) ++started_early_;
    if (started_early_ == has_started_.size() || resident_.size() >= most_resident_clusters(grid_))
      return false;
    start(started_early_++);
    return true;
  }

  Progress run_rounds(Cluster& cluster) {
    for (int idle_rounds = 0; idle_rounds < kIdleRounds;) {
      const u64 changes = grid_.global_changes;
      const u64 polls = grid_.global_polls;
      bool has_run = false;
      for (WarpState* warp : cluster.warps) has_run |= run_warp(*warp);
      report_progress();
      if (cluster.alive_warps == 0) return Progress::finished;
      if (!has_run && !waits_on_global_memory(cluster)) fail_stuck(cluster);
      if (!has_run) return Progress::stuck;
      if (cluster.steps > grid_.launch.most_steps) {
        fail_in_loop(culprit(cluster), Fault::endless, "the kernel never ends",
                     "still loops after " + std::to_string(grid_.launch.most_steps) + " warp instructions");
      }
      idle_rounds += polls != grid_.global_polls && changes == grid_.global_changes;
    }
    return Progress::polling;
  }

  // An unwritten value explains any later fault, but is itself explained by a race.
  Progress run_judged(Cluster& cluster) {
    try {
      const Progress progress = run_rounds(cluster);
      if (!cluster.unwritten_read) return progress;
    } catch (const Finding& found) {
      if (found.fault == Fault::race || !cluster.unwritten_read) throw;
    }
    throw *cluster.unwritten_read;
  }

  void report_progress() {
    if (grid_.outcome.steps < next_report_ || !grid_.launch.on_progress) return;
    next_report_ = grid_.outcome.steps + kProgressSteps;
    grid_.launch.on_progress();
  }

  static constexpr u64 kMostTracked = u64{1} << 28;

  Grid& grid_;
  u64 count_;
  emu::Order order_;
  u64 steps_taken_ = 0;
  u64 started_early_ = 0;  // All below it have started.
  std::vector<bool> has_started_ = std::vector<bool>(count_ <= kMostTracked ? count_ : 0);
  std::vector<std::unique_ptr<Cluster>> resident_;
  std::unique_ptr<Cluster> spare_;
  u64 next_report_ = kProgressSteps;
};

std::vector<u8> states_of(std::span<const Placed> variables) {
  u32 end = 0;
  for (const Placed& variable : variables)
    end = variable.bytes == 0 ? end : variable.address + variable.bytes;
  std::vector<u8> states((end + 15) / 16 * 16, Bytes::kOutside);
  for (const Placed& variable : variables) {
    if (variable.bytes > 0) std::fill_n(&states[variable.address], variable.bytes, Bytes::kUnwritten);
  }
  return states;
}

void run_prologue(Grid& grid) {
  WarpState warp;
  warp.grid = &grid;
  warp.files[0] = warp.files[1] = reinterpret_cast<u8*>(grid.program.constants.data());
  for (const Instruction& instruction : grid.program.prologue) instruction.run(warp, instruction, kAllLanes);
}

}  // namespace

void run_grid(Grid& grid) {
  const Program& program = grid.program;
  std::vector<Placed> shared = program.shared;
  shared.push_back({"", program.dynamic_shared_address, static_cast<u32>(grid.launch.dynamic_shared_bytes)});
  grid.shared_states = states_of(shared);
  grid.local_states = states_of(program.locals);
  run_prologue(grid);
  Scheduler(grid).run();
}

}  // namespace lb::ptx
