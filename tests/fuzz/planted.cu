// A cast from f32 to f32 on the sanitized emulator, with a fault that its subject is named for. The faults
// leave every value right, but for `rare`, which needs one shape.
#include <array>
#include <cstdint>
#include <cstring>

#include "emulator/source/call.h"

namespace {

enum class Fault { none, reads_past_the_end, overruns_shared, shifts_too_far, rare };

constexpr int kThreads = 32;

__global__ void copy_rows(lb_tensor x, lb_tensor y, Fault fault) {
  __shared__ std::uint32_t staged[kThreads];
  [[maybe_unused]] volatile std::uint32_t unused = 0;
  for (int64_t row = 0; row < x.rows; ++row) {
    const auto* from =
        reinterpret_cast<const std::uint32_t*>(static_cast<const char*>(x.data) + row * x.pitch);
    auto* to = reinterpret_cast<std::uint32_t*>(static_cast<char*>(y.data) + row * y.pitch);
    for (int64_t col = threadIdx.x; col < x.cols; col += kThreads) to[col] = from[col];
    if (threadIdx.x != 0) continue;
    if (fault == Fault::reads_past_the_end && x.cols % 4 == 3) unused = from[x.cols];
    if (fault == Fault::overruns_shared && x.cols <= kThreads)
      *(static_cast<volatile std::uint32_t*>(staged) + x.cols) = 0;
    if (fault == Fault::shifts_too_far) unused = 1U << x.cols;
    if (fault == Fault::rare && row == 0 && x.rows == 11 && x.cols == 13) to[0] ^= 1U << 30;
  }
}

lb_result launch(const lb_subject* self, const lb_call* call) {
  const lb_tensor& x = *lb_find_tensor(call, "x");
  if (x.rows > 0 && x.cols > 0)
    copy_rows<<<1, kThreads, 0, static_cast<cudaStream_t>(call->stream)>>>(
        x, *lb_find_tensor(call, "y"), *static_cast<Fault*>(self->context));
  return LB_RESULT_OK;
}

lb_result run(const lb_subject* self, const lb_call* call) {
  return lb::emu::run_call(32, launch, self, call);
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static constexpr std::array kNames{"none", "reads-past-the-end", "overruns-shared", "shifts-too-far",
                                     "rare"};
  static std::array<Fault, kNames.size()> faults;
  static std::array<lb_subject, kNames.size()> subjects;
  if (index >= kNames.size()) return nullptr;
  faults[index] = static_cast<Fault>(index);
  subjects[index] = {.abi_version = LB_ABI_VERSION,
                     .name = kNames[index],
                     .ops = "cast",
                     .run = run,
                     .context = &faults[index]};
  return &subjects[index];
}
