#include "harness/worker/stream_modes.h"

#include <algorithm>
#include <bit>

#include "harness/base/stopwatch.h"

namespace lastbit {
namespace {

bool is_ok(const Outcome& outcome) { return outcome.status == Outcome::Status::ok; }

}  // namespace

Launcher::Launcher(const Device& device, std::uint32_t abi_version)
    : device_(device), copy_late_((abi_version & 0xFFFFU) >= 1 ? device.table().copy_late : nullptr) {}

bool Launcher::can(Launch launch) const {
  const lb_device& table = device_.table();
  if (launch == Launch::plain) return true;
  if (table.synchronize_all == nullptr) return false;
  if (launch == Launch::late_inputs) return table.delay != nullptr || copy_late_ != nullptr;
  return table.begin_capture != nullptr && table.end_capture != nullptr && table.launch_graph != nullptr &&
         table.release_graph != nullptr;
}

Outcome Launcher::run(Launch launch, const std::vector<Transfer>& transfers, const Enqueue& enqueue) {
  Outcome outcome = launch == Launch::plain         ? plain(transfers, enqueue)
                    : launch == Launch::late_inputs ? with_late_inputs(transfers, enqueue)
                                                    : as_graph(transfers, enqueue);
  device_.synchronize_all();
  return outcome;
}

void Launcher::upload(const std::vector<Transfer>& transfers) const {
  for (const Transfer& transfer : transfers) device_.copy(transfer.device, transfer.host, transfer.bytes);
  device_.synchronize();
}

void Launcher::download(const std::vector<Transfer>& transfers) const {
  for (const Transfer& transfer : transfers) device_.copy(transfer.host, transfer.device, transfer.bytes);
}

void Launcher::clear(const std::vector<Transfer>& transfers) const {
  for (const Transfer& transfer : transfers) device_.zero(transfer.device, transfer.bytes);
  device_.synchronize();
}

Outcome Launcher::run_to_the_end(const Enqueue& enqueue) const {
  Outcome outcome = enqueue();
  device_.synchronize_all();
  return outcome;
}

// The whole device is idle before and after, so a kernel on the wrong stream passes this every time, and is
// not reported as a crowd of wrong values that come and go.
Outcome Launcher::plain(const std::vector<Transfer>& transfers, const Enqueue& enqueue) const {
  upload(transfers);
  Outcome outcome = run_to_the_end(enqueue);
  if (is_ok(outcome)) download(transfers);
  return outcome;
}

// A copy from the host could wait for the stream, so the late copies are from the device.
std::function<void(double)> Launcher::stage(const std::vector<Transfer>& transfers) {
  constexpr int64_t kVector = 16;
  const auto list_bytes = static_cast<int64_t>(transfers.size() * sizeof(lb_copy));
  int64_t total = list_bytes;
  for (const Transfer& transfer : transfers) total += kVector + transfer.bytes;
  std::uint8_t* const list = staging_.at_least(device_, total);
  std::uint8_t* next = list + list_bytes;
  std::vector<lb_copy> copies;
  for (const Transfer& transfer : transfers) {
    next += (std::bit_cast<std::uintptr_t>(transfer.device) - std::bit_cast<std::uintptr_t>(next)) % kVector;
    device_.copy(next, transfer.host, transfer.bytes);
    copies.push_back({transfer.device, next, static_cast<std::size_t>(transfer.bytes)});
    next += transfer.bytes;
  }
  device_.copy(list, copies.data(), list_bytes);
  device_.synchronize();

  return [this, list, copies](double microseconds) {
    const lb_device& table = device_.table();
    // Only a kernel lets the next one start early, and so shows one that does not wait for it.
    if (copy_late_ != nullptr) {
      return Device::require(copy_late_(table.context, reinterpret_cast<const lb_copy*>(list), copies.size(),
                                        microseconds, device_.stream()));
    }
    Device::require(table.delay(table.context, microseconds, device_.stream()));
    for (const lb_copy& copy : copies) device_.copy(copy.to, copy.from, static_cast<int64_t>(copy.bytes));
  };
}

// Work that does not wait reads zeros, and what it writes is then overwritten by the outputs' poison.
Outcome Launcher::with_late_inputs(const std::vector<Transfer>& transfers, const Enqueue& enqueue) {
  const std::function<void(double)> deliver_after = stage(transfers);
  clear(transfers);
  const Stopwatch rehearsal;
  Outcome outcome = run_to_the_end(enqueue);
  const double call_seconds = rehearsal.seconds();
  for (const double zero_gaps : {1, 10}) {
    if (!is_ok(outcome)) return outcome;
    clear(transfers);
    // A rehearsal that stalled or compiled must not make the delay itself look like a hang.
    constexpr double kLongestDelay = 0.2;
    const double delay = std::min(zero_gaps * (100e-6 + 3 * call_seconds), kLongestDelay);
    const Stopwatch watch;
    deliver_after(1e6 * delay);
    outcome = enqueue();
    // If the host was slow, the inputs may not have been late.
    if (watch.seconds() + call_seconds < delay) break;
    if (zero_gaps == 1) device_.synchronize_all();
  }
  if (is_ok(outcome)) download(transfers);
  return outcome;
}

Outcome Launcher::as_graph(const std::vector<Transfer>& transfers, const Enqueue& enqueue) const {
  const lb_device& table = device_.table();
  // As a framework does, it calls once before the capture, so that a subject may set itself up.
  clear(transfers);
  Outcome outcome = run_to_the_end(enqueue);
  if (!is_ok(outcome)) return outcome;

  Device::require(table.begin_capture(table.context, device_.stream()));
  outcome = enqueue();
  void* captured = nullptr;
  const char* failure = table.end_capture(table.context, device_.stream(), &captured);
  std::shared_ptr<void> graph;
  if (failure == nullptr)
    graph.reset(captured, [&](void* owned) { table.release_graph(table.context, owned); });
  if (outcome.status == Outcome::Status::unsupported) return outcome;
  if (failure != nullptr || !is_ok(outcome)) {
    outcome.explain("capture failed", is_ok(outcome) ? failure : outcome.message);
    outcome.capture_failed = true;
    outcome.status = std::max(outcome.status, Outcome::Status::error);
    // The subject's runtime may still hold the error, and would give it to the next case.
    if (!outcome.ruins_process()) run_to_the_end(enqueue);
    return outcome;
  }

  // The replay that is judged is the second, which shows state that only the host resets.
  const auto replay = [&] { Device::require(table.launch_graph(table.context, captured, device_.stream())); };
  replay();
  device_.synchronize_all();
  upload(transfers);
  replay();
  download(transfers);
  device_.synchronize();
  return outcome;
}

}  // namespace lastbit
