#include "harness/campaign/bench.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/draw/draw_input.h"
#include "harness/judge/judge.h"

namespace lastbit {
namespace {

constexpr int kReplays = 15;

// Enough distinct sets of tensors to exceed any L2 cache several times.
int64_t set_count(int64_t bytes) { return std::clamp<int64_t>((400 << 20) / bytes, 2, 256); }

// The median time of one launch, from a graph that holds launch(0) to launch(count - 1).
double time_launches(const Device& device, int64_t count, const std::function<void(int64_t)>& launch) {
  launch(0);  // Loads the kernel, which a capture may not do.
  device.synchronize();
  const lb_device& table = device.table();
  Device::require(table.begin_capture(table.context, device.stream()));
  for (int64_t i = 0; i < count; ++i) launch(i);
  void* graph = nullptr;
  Device::require(table.end_capture(table.context, device.stream(), &graph));
  std::vector<double> times(kReplays);
  for (double& time : times) Device::require(table.time_graph(table.context, graph, device.stream(), &time));
  Device::require(table.release_graph(table.context, graph));
  std::ranges::sort(times);
  return times[kReplays / 2] / static_cast<double>(count);
}

}  // namespace

Measurement measure(const Params& params, PluginSubject& subject) {
  const Device& device = subject.device();
  const lb_device& table = device.table();
  if (table.time_graph == nullptr || table.copy_by_kernel == nullptr)
    fail("{} has no device to time. Benchmarks need a GPU: cuda or hip", subject.info().name);
  Rng rng(0);
  const Case test{params, typical_inputs(params.op().tensors(params), rng)};
  Measurement result{};
  for (const TensorSpec& spec : test.specs())
    result.bytes += spec.shape.lines() * row_bytes(*spec.format, spec.shape.cols);
  if (result.bytes < 32)
    fail("the tensors hold {} bytes, which is too few to time. Give larger extents", result.bytes);

  const Invocation invocation = plan_invocation(test, Poison::ones);
  std::vector<std::uint8_t> arena(invocation.arena_bytes);
  write_arena(test, invocation, Poison::ones, arena);
  std::vector<Device::Buffer> sets(set_count(result.bytes));
  for (Device::Buffer& set : sets) {
    set = device.allocate(invocation.arena_bytes);
    device.copy(set.get(), &set == sets.data() ? arena.data() : sets[0].get(), invocation.arena_bytes);
  }
  BoundCall call(subject.table(), invocation, device.stream());
  const Device::Buffer scratch = device.allocate(call.scratch_bytes());
  call.set_scratch(scratch.get());
  result.microseconds = time_launches(device, std::ssize(sets), [&](int64_t i) {
    call.set_arena(invocation, sets[i].get());
    const Outcome outcome = call.run();
    if (outcome.status != Outcome::Status::ok)
      fail("{} did not take the call: {}", subject.info().name, outcome.message);
  });

  // The last set was written by the timed graph alone.
  device.copy(arena.data(), sets.back().get(), invocation.arena_bytes);
  device.synchronize();
  const Tensors outputs = read_arena(test, invocation, Poison::ones, arena).outputs;
  result.failure = judge(test, expectations({test.params, test.inputs, &outputs}), {&outputs, Poison::ones});

  // Each set's first half is copied to its second: as many bytes moved, by the faster of two means.
  const int64_t half = result.bytes / 2 / 16 * 16;
  const auto target = [&](int64_t i) { return sets[i].get() + round_up(half, 256); };
  result.copy_microseconds = std::min(
      time_launches(device, std::ssize(sets),
                    [&](int64_t i) { device.copy(target(i), sets[i].get(), half); }),
      time_launches(device, std::ssize(sets), [&](int64_t i) {
        Device::require(table.copy_by_kernel(table.context, target(i), sets[i].get(), half, device.stream()));
      }));
  return result;
}

}  // namespace lastbit
