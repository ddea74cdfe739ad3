// The ways in which a call is put on a device's stream (docs/reference/checks.md).
#pragma once

#include "harness/worker/device.h"
#include "harness/worker/subject.h"

namespace lastbit {

// Bytes that go to the device before a call, and come back after it. Of two that overlap, the later counts.
struct Transfer {
  std::uint8_t* device;
  std::uint8_t* host;
  int64_t bytes;
};

class Launcher {
 public:
  using Enqueue = std::function<Outcome()>;

  // `abi_version` is that of the device's table, which has no newer fields.
  Launcher(const Device& device, std::uint32_t abi_version);

  bool can(Launch launch) const;

  // Returns when the device is idle. The transfers have come back if the outcome is ok.
  Outcome run(Launch launch, const std::vector<Transfer>& transfers, const Enqueue& enqueue);

 private:
  Outcome plain(const std::vector<Transfer>& transfers, const Enqueue& enqueue) const;
  Outcome with_late_inputs(const std::vector<Transfer>& transfers, const Enqueue& enqueue);
  Outcome as_graph(const std::vector<Transfer>& transfers, const Enqueue& enqueue) const;

  // Gives a function that enqueues the transfers, to arrive after so many microseconds.
  std::function<void(double)> stage(const std::vector<Transfer>& transfers);

  void upload(const std::vector<Transfer>& transfers) const;
  void download(const std::vector<Transfer>& transfers) const;
  void clear(const std::vector<Transfer>& transfers) const;
  Outcome run_to_the_end(const Enqueue& enqueue) const;

  const Device& device_;
  decltype(lb_device::copy_late) copy_late_;
  KeptBuffer staging_;
};

}  // namespace lastbit
