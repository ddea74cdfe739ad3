#include "harness/campaign/bench_timer.h"

#include <algorithm>

namespace lastbit {
namespace {

// A graph of launch(0) to launch(count - 1).
class TimedGraph {
 public:
  TimedGraph(const Device& device, int64_t count, const std::function<void(int64_t)>& launch)
      : device_(device), table_(device.table()), count_(count) {
    launch(0);  // Loads the kernel, which a capture may not do.
    device.synchronize();
    Device::require(table_.begin_capture(table_.context, device.stream()));
    for (int64_t i = 0; i < count; ++i) launch(i);
    Device::require(table_.end_capture(table_.context, device.stream(), &graph_));
  }
  TimedGraph(const TimedGraph&) = delete;
  TimedGraph& operator=(const TimedGraph&) = delete;
  ~TimedGraph() { table_.release_graph(table_.context, graph_); }

  double replay() const {
    // The host enqueues the graph while the device waits, so its latency is not timed.
    constexpr double kHostMicroseconds = 30;
    if (table_.delay != nullptr)
      Device::require(table_.delay(table_.context, kHostMicroseconds, device_.stream()));
    double microseconds = 0;
    Device::require(table_.time_graph(table_.context, graph_, device_.stream(), &microseconds));
    return microseconds;
  }

  // Of one launch. The first replay also uploads the graph, so it only tells how many more are affordable.
  double median_microseconds() const {
    std::vector<double> times(replay() > 2000 ? 3 : 5);
    for (double& time : times) time = replay();
    std::ranges::sort(times);
    return times[times.size() / 2] / static_cast<double>(count_);
  }

 private:
  const Device& device_;
  const lb_device& table_;
  int64_t count_;
  void* graph_ = nullptr;
};

// Fills `bytes` with copies of the first `done`.
void repeat_on_device(const Device& device, std::uint8_t* memory, int64_t done, int64_t bytes) {
  for (; done < bytes; done *= 2) device.copy(memory + done, memory, std::min(done, bytes - done));
}

// Where the tensors of one call lie in a run of device memory.
class TensorSet {
 public:
  TensorSet(const Device& device, Sample& sample, std::vector<std::uint8_t>& staging)
      : device_(device), sample_(sample), staging_(staging) {
    const Invocation& invocation = sample.invocation;
    for (std::size_t i = 0; i < invocation.tensors.size(); ++i) {
      const Placement& place = invocation.tensors[i];
      if (place.in_place_of) continue;
      const int64_t lead = place.begin - place.guard_begin;
      LargeTensor tensor{.tensor = i,
                         .bytes = place.guard_end - place.begin,
                         .is_read = sample.test.inputs.contains(place.name),
                         .pieces = {{place.guard_begin, -lead, place.guard_end - place.guard_begin}}};
      const auto large = std::ranges::find(invocation.large_tensors, i, &LargeTensor::tensor);
      if (large != invocation.large_tensors.end()) tensor = *large;
      firsts_[i] = bytes_ + lead;
      bytes_ = round_up(firsts_[i] + tensor.bytes, 256);
      tensors_.push_back(std::move(tensor));
    }
  }

  int64_t bytes() const { return bytes_; }

  void bind(BoundCall& call, std::uint8_t* set) const {
    for (std::size_t i = 0; i < sample_.invocation.tensors.size(); ++i)
      call.set_data(i, set + firsts_.at(sample_.invocation.owner_of(i)));
  }

  // Data to time: the sample's, over and over, since zeros may be faster or slower than what a model gives.
  void fill(std::uint8_t* set) const {
    for (const LargeTensor& tensor : tensors_) {
      if (!is_stretched_input(tensor)) {
        if (tensor.is_read) transfer(tensor, set, true);
        continue;
      }
      const auto data = sample_.test.inputs.at(sample_.invocation.tensors[tensor.tensor].name).bytes();
      const auto period = static_cast<int64_t>(std::bit_floor(std::min<std::size_t>(data.size(), 1 << 20)));
      device_.copy(set + firsts_.at(tensor.tensor), data.data(), period);
      repeat_on_device(device_, set + firsts_.at(tensor.tensor), period, tensor.bytes);
    }
  }

  void write_sample(std::uint8_t* set) const {
    for (const LargeTensor& tensor : tensors_) {
      if (is_stretched_input(tensor)) device_.zero(set + firsts_.at(tensor.tensor), tensor.bytes);
      transfer(tensor, set, true);
    }
  }

  void read_sample(std::uint8_t* set) const {
    const TensorSpecs specs = sample_.test.specs();
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].is_written())
        transfer(*std::ranges::find(tensors_, sample_.invocation.owner_of(i), &LargeTensor::tensor), set,
                 false);
    }
    device_.synchronize();
  }

 private:
  static bool is_stretched_input(const LargeTensor& tensor) {
    return tensor.has_more_elements && tensor.is_read;
  }

  // Many small pieces travel faster as the whole tensor, with zeros between them.
  void transfer(const LargeTensor& tensor, std::uint8_t* set, bool to_device) const {
    std::uint8_t* const first = set + firsts_.at(tensor.tensor);
    const auto each_piece = [&](std::uint8_t* origin, const auto& copy) {
      for (const Pieces& pieces : tensor.pieces) {
        for (int64_t i = 0; i < pieces.count; ++i) {
          std::uint8_t* there = origin + pieces.in_tensor + i * pieces.tensor_step;
          std::uint8_t* here = sample_.arena.data() + pieces.in_arena + i * pieces.arena_step;
          copy(to_device ? there : here, to_device ? here : there, pieces.bytes);
        }
      }
    };
    if (transfer_cost(tensor) < tensor.bytes)
      return each_piece(first, std::bind_front(&Device::copy, &device_));
    const int64_t lead = -tensor.pieces.front().in_tensor;
    const int64_t bytes = lead + tensor.bytes;
    if (std::ssize(staging_) < bytes) staging_.resize(bytes);
    to_device ? void(std::fill_n(staging_.data(), bytes, 0))
              : device_.copy(staging_.data(), first - lead, bytes);
    device_.synchronize();
    each_piece(staging_.data() + lead,
               [](void* to, const void* from, int64_t count) { std::memcpy(to, from, count); });
    if (to_device) device_.copy(first - lead, staging_.data(), bytes);
    device_.synchronize();
  }

  const Device& device_;
  Sample& sample_;
  std::vector<std::uint8_t>& staging_;
  std::vector<LargeTensor> tensors_;  // A tensor that the arena holds whole is one piece.
  std::map<std::size_t, int64_t> firsts_;
  int64_t bytes_ = 0;
};

// Each set's first half is copied to its second: as many bytes moved, by the faster of two means.
double time_copy(const Device& device, std::uint8_t* sets, int64_t count, int64_t stride, int64_t bytes) {
  const lb_device& table = device.table();
  const int64_t half = bytes / 2 / 16 * 16;
  const auto source = [&](int64_t i) { return sets + i * stride; };
  const auto target = [&](int64_t i) { return source(i) + round_up(half, 256); };
  const TimedGraph by_runtime(device, count, [&](int64_t i) { device.copy(target(i), source(i), half); });
  const TimedGraph by_kernel(device, count, [&](int64_t i) {
    Device::require(table.copy_by_kernel(table.context, target(i), source(i), half, device.stream()));
  });
  return std::min(by_runtime.median_microseconds(), by_kernel.median_microseconds());
}

}  // namespace

Timer::Timer(const lb_subject& subject, const std::string& plugin)
    : subject_(subject), info_(subject_.info()) {
  info_.plugin = plugin;
  const lb_device& table = subject_.device().table();
  if (table.time_graph == nullptr || table.copy_by_kernel == nullptr)
    fail("bench needs a backend that runs on a GPU (cuda or hip), and has only {}", info_.label());
  if ((subject.flags & LB_SUBJECT_NO_GRAPHS) != 0)
    fail("bench times graphs, and {} has set LB_SUBJECT_NO_GRAPHS", info_.name);
}

Timing Timer::time(const BenchCall& call, Sample& sample) {
  const Device& device = subject_.device();
  const TensorSet set(device, sample, staging_);
  // Enough distinct sets to exceed any L2 cache several times, and to dwarf the start of a graph.
  const int64_t count = std::clamp<int64_t>((1 << 30) / call.bytes(), 2, 256);
  const int64_t stride = std::max(set.bytes(), round_up(call.bytes(), 512));
  std::uint8_t* const sets = memory_.at_least(device, count * stride);
  set.fill(sets);
  repeat_on_device(device, sets, stride, count * stride);

  BoundCall bound(subject_.table(), sample.invocation, device.stream());
  bound.set_scratch(scratch_.at_least(device, bound.scratch_bytes()));
  const auto launch = [&](int64_t i) {
    set.bind(bound, sets + i * stride);
    return bound.run();
  };
  Timing timing{launch(0)};
  device.synchronize();
  if (timing.outcome.status != Outcome::Status::ok) return timing;
  const auto launch_or_fail = [&](int64_t i) {
    if (const Outcome outcome = launch(i); outcome.status != Outcome::Status::ok)
      fail("it failed in a graph: {}", outcome.message);
  };
  // A very slow kernel gets few launches, or one call could take minutes.
  constexpr double kMostGraphMicroseconds = 10'000;
  const double affordable = kMostGraphMicroseconds / TimedGraph(device, 1, launch_or_fail).replay();
  const auto launches = static_cast<int64_t>(std::clamp(affordable, 2.0, static_cast<double>(count)));
  const TimedGraph graph(device, launches, launch_or_fail);
  timing.microseconds = graph.median_microseconds();

  std::uint8_t* const last = sets + (launches - 1) * stride;
  set.write_sample(last);
  graph.replay();
  set.read_sample(last);

  timing.bytes = call.bytes(timing.outcome.omitted);
  timing.copy_microseconds = time_copy(device, sets, count, stride, timing.bytes);
  return timing;
}

}  // namespace lastbit
