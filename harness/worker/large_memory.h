// The memory of a call's expanded tensors.
#pragma once

#include "harness/worker/stream_modes.h"

namespace lastbit {

// The call cannot be laid out here. The message is the reason for refusing it.
struct NoRoom : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// On a device it is one real allocation. On the host it is address space, in which only the pages of the
// pieces exist, so that a 32-bit offset that goes astray is a crash.
class LargeMemory {
 public:
  // Returns the first element of each expansion, and appends its pieces to `transfers`. What an earlier call
  // returned is then gone. Throws NoRoom.
  std::vector<std::uint8_t*> lay_out(const Device& device, const Invocation& invocation, Arena arena,
                                     std::vector<Transfer>& transfers);

 private:
  std::vector<std::uint8_t*> on_device(const Device& device, const Invocation& invocation);
  std::vector<std::uint8_t*> on_host(const Invocation& invocation);

  KeptBuffer device_memory_;
  std::vector<std::shared_ptr<void>> mappings_;
};

}  // namespace lastbit
