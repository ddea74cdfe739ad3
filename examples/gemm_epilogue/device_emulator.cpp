#include <stdexcept>

#include "examples/gemm_epilogue/device.h"
#include "kernels/simt/emu/emulator.h"

namespace {

int lanes = 0;
std::uint64_t schedule = 0;

}  // namespace

std::string open_device(const std::string& argument) {
  if (argument != "32" && argument != "64") throw std::runtime_error("give the warp width: 32 or 64");
  lanes = std::stoi(argument);
  return "the " + argument + "-lane emulator";
}

void run_on_device(const std::vector<std::span<std::byte>>& buffers,
                   const std::function<void(const std::vector<void*>&)>& launch) {
  std::vector<void*> addresses;
  addresses.reserve(buffers.size());
  for (const std::span<std::byte> buffer : buffers) addresses.push_back(buffer.data());
  lb::emu::reset(lanes, schedule++);  // Another order of threads each time.
  launch(addresses);
  if (lb::emu::fault() != nullptr) throw std::runtime_error(lb::emu::fault());
}
