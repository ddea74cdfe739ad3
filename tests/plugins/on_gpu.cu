// A user's CUDA plugin, which borrows our device: a cast from f32 to f32, and two faulty twins of it.
#include <lastbit/plugin.h>

namespace {

enum Flaw { kNone, kAssumesAlignment, kReadsPastTheEnd };

__global__ void copy_rows(lb_tensor x, lb_tensor y, Flaw flaw) {
  const auto* from =
      reinterpret_cast<const unsigned*>(static_cast<const char*>(x.data) + blockIdx.x * x.pitch);
  auto* to = reinterpret_cast<unsigned*>(static_cast<char*>(y.data) + blockIdx.x * y.pitch);
  for (int64_t col = threadIdx.x; col < x.cols; col += blockDim.x) to[col] = from[col];
  if (flaw == kAssumesAlignment && threadIdx.x == 0 && x.cols >= 4) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
  }
  // The value is not used, so only a memory checker can tell.
  if (flaw == kReadsPastTheEnd) [[maybe_unused]]
    const unsigned beyond = static_cast<const volatile unsigned*>(from)[x.cols];
}

template <Flaw Which>
lb_result run(const lb_subject* /*self*/, const lb_call* call) {
  const lb_tensor x = *lb_find_tensor(call, "x");
  const auto rows = static_cast<unsigned>(x.cols > 0 ? x.rows : 0);
  if (rows > 0)
    copy_rows<<<rows, 64, 0, static_cast<cudaStream_t>(call->stream)>>>(x, *lb_find_tensor(call, "y"), Which);
  return LB_RESULT_OK;
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {
      {LB_ABI_VERSION, "correct", "cast", run<kNone>, "cuda"},
      {LB_ABI_VERSION, "assumes-alignment", "cast", run<kAssumesAlignment>, "cuda"},
      {LB_ABI_VERSION, "reads-past-the-end", "cast", run<kReadsPastTheEnd>, "cuda"}};
  return index < 3 ? &subjects[index] : nullptr;
}
