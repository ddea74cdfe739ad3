// A libFuzzer target for the PTX executor. Whatever the text, it is refused, or its kernels run to an
// outcome.
#include "emulator/ptx/executor.h"

namespace lb::ptx {
namespace {

// Every 8 bytes of the arguments point to one buffer.
void run_kernel(Module& module, const Kernel& kernel, std::uint64_t schedule) {
  constexpr std::uint64_t kAddress = std::uint64_t{1} << 40;
  std::vector<std::uint64_t> memory(512);
  const std::vector<std::uint64_t> arguments(kernel.parameter_bytes / 8 + 1, kAddress);
  const Region region{"memory", memory.data(), 8 * memory.size(), kAddress};
  module.launch(kernel, {.grid = {2},
                         .block = {schedule % 4 < 2 ? 128U : 40U},
                         .cluster = {2},
                         .dynamic_shared_bytes = 256,
                         .arguments = std::as_bytes(std::span(arguments)),
                         .regions = {&region, 1},
                         .schedule = schedule,
                         .most_steps = 4096});
  module.coverage(kernel);
}

}  // namespace
}  // namespace lb::ptx

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    lb::ptx::Module module({data, size});
    for (const lb::ptx::Kernel& kernel : module.kernels()) lb::ptx::run_kernel(module, kernel, size);
  } catch (const lb::ptx::Refusal&) {
    return 0;
  }
  return 0;
}
