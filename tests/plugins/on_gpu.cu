// A user's CUDA plugin, which borrows our device: a cast from f32 to f32, and faulty twins of it.
#include <lastbit/plugin.h>

#include <iterator>
#include <string_view>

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

template <class Index>
__device__ void copy_each(const lb_tensor& x, const lb_tensor& y) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < x.rows * x.cols; i += threads) {
    const int64_t row = i / x.cols;
    const auto from = static_cast<Index>(row * (x.pitch / 4) + i % x.cols);
    static_cast<unsigned*>(y.data)[row * (y.pitch / 4) + i % x.cols] =
        static_cast<const unsigned*>(x.data)[from];
  }
}

template <class Index>
__global__ void copy_elements(lb_tensor x, lb_tensor y) {
  copy_each<Index>(x, y);
}

template <bool Waits>
__global__ void copy_early(lb_tensor x, lb_tensor y) {
#if __CUDA_ARCH__ >= 900
  if (Waits) cudaGridDependencySynchronize();
#endif
  copy_each<int64_t>(x, y);
}

// By programmatic dependent launch.
template <bool Waits>
lb_result start_early(const lb_subject* /*self*/, const lb_call* call) {
  cudaFuncAttributes built{};
  cudaFuncGetAttributes(&built, copy_early<Waits>);
  if (built.ptxVersion < 90) {
    call->explain(call, "early start needs sm_90");
    return LB_RESULT_UNSUPPORTED;
  }
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{64, 256, 0, static_cast<cudaStream_t>(call->stream), &early, 1};
  const cudaError_t error =
      cudaLaunchKernelEx(&config, copy_early<Waits>, *lb_find_tensor(call, "x"), *lb_find_tensor(call, "y"));
  return error == cudaSuccess ? LB_RESULT_OK : LB_RESULT_ERROR;
}

void make_wait(cudaStream_t waiter, cudaStream_t other) {
  static cudaEvent_t event = nullptr;
  if (event == nullptr) cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, other);
  cudaStreamWaitEvent(waiter, event, 0);
}

// What the host does around the kernel is in the subject's name.
lb_result run_as_named(const lb_subject* self, const lb_call* call) {
  const std::string_view name = self->name;
  auto* const given = static_cast<cudaStream_t>(call->stream);
  static cudaStream_t side = nullptr;
  if (side == nullptr) cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaStream_t stream = name == "ignores-the-stream"      ? nullptr
                        : name.ends_with("a-side-stream") ? side
                                                          : given;
  if (stream == side) make_wait(side, given);
  void* workspace = nullptr;
  if (name.starts_with("allocates")) cudaMalloc(&workspace, 256);
  const auto kernel = name == "indexes-in-32-bits" ? copy_elements<uint32_t> : copy_elements<int64_t>;
  kernel<<<1024, 256, 0, stream>>>(*lb_find_tensor(call, "x"), *lb_find_tensor(call, "y"));
  if (workspace != nullptr) cudaFree(workspace);
  if (name == "joins-a-side-stream") make_wait(given, side);
  if (name == "synchronizes") cudaStreamSynchronize(given);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return LB_RESULT_OK;
  call->explain(call, cudaGetErrorString(error));
  return LB_RESULT_ERROR;
}

lb_subject named(const char* name, uint32_t flags = 0) {
  return {LB_ABI_VERSION, name, "cast", run_as_named, "cuda", nullptr, nullptr, nullptr, flags};
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {
      {LB_ABI_VERSION, "correct", "cast", run<kNone>, "cuda"},
      {LB_ABI_VERSION, "assumes-alignment", "cast", run<kAssumesAlignment>, "cuda"},
      {LB_ABI_VERSION, "reads-past-the-end", "cast", run<kReadsPastTheEnd>, "cuda"},
      {LB_ABI_VERSION, "starts-early-and-waits", "cast", start_early<true>, "cuda"},
      // In the first ABI, since a borrowed device is not the plugin's to keep up to date.
      {1U << 16, "starts-early-and-never-waits", "cast", start_early<false>, "cuda"},
      named("joins-a-side-stream"),
      named("leaves-a-side-stream"),
      named("ignores-the-stream"),
      named("synchronizes"),
      named("allocates"),
      named("allocates-and-says-so", LB_SUBJECT_NO_GRAPHS),
      named("indexes-in-32-bits")};
  return index < std::size(subjects) ? &subjects[index] : nullptr;
}
