// lastbit-guide: libFuzzer, with the kernel in another process. It keeps the inputs that it is taught, and
// mutates them on request. So a crash or a hang of the kernel does not end the search, and libFuzzer, which
// does not write atomically, writes no file.
#include <unistd.h>

#include <array>
#include <vector>

#include "fuzz/guide_wire.h"
#include "harness/base/child_process.h"
#include "harness/base/socket_io.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace {

using lastbit::ChildProcess;
using lastbit::fuzz::guide_wire::kCounters;
using lastbit::fuzz::guide_wire::Request;

// libFuzzer reads this section as coverage.
__attribute__((section("__libfuzzer_extra_counters"), used, aligned(64))) std::array<std::uint8_t, kCounters>
    counters;

// Of the input that libFuzzer runs next. It insists that its own first input has one.
std::vector<std::uint32_t> features{0};

void end_unless(bool connected) {
  if (!connected) _exit(0);
}

// Each byte is one decision of a draw, and moving bytes redraws all that follows. So it mostly changes one in
// place.
std::size_t mutate(std::uint8_t* data, std::size_t size, std::size_t max_size, unsigned seed) {
  constexpr unsigned kOneIn = 8;
  if (size == 0 || seed % kOneIn == 0) return LLVMFuzzerMutate(data, size, max_size);
  LLVMFuzzerMutate(data + seed / kOneIn % size, 1, 1);
  return size;
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  Request request{};
  end_unless(lastbit::receive_all(ChildProcess::kSocket, &request, sizeof request) &&
             request.input_bytes <= max_size);
  features.resize(request.features);
  if (request.input_bytes > 0) {
    end_unless(lastbit::receive_all(ChildProcess::kSocket, data, request.input_bytes) &&
               lastbit::receive_all(ChildProcess::kSocket, features.data(),
                                    features.size() * sizeof(std::uint32_t)));
    return request.input_bytes;
  }
  const auto length = static_cast<std::uint32_t>(mutate(data, size, max_size, seed));
  end_unless(lastbit::send_all(ChildProcess::kSocket, &length, sizeof length) &&
             lastbit::send_all(ChildProcess::kSocket, data, length));
  return length;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* /*data*/, std::size_t /*size*/) {
  for (const std::uint32_t feature : features) counters.at(feature) = 1;
  return 0;
}
