#include "kernels/common/launch.h"

#include <cstdlib>
#include <cstring>

#include "kernels/common/per_device.h"

namespace lb {
namespace {

const Variant* variants = nullptr;
thread_local LaunchObserver launch_observer = nullptr;

bool early_start_is_on() {
  const char* setting = std::getenv("LASTBIT_EARLY_START");
  return setting == nullptr || std::strcmp(setting, "0") != 0;
}

#if LB_LAUNCH_ATTRIBUTES
// Every kernel is built for the same architectures, so one answers for all. It is not enough to know the GPU:
// code built for an older one runs on it too, and neither waits nor forms clusters.
bool runs_sm90_code(const void* kernel) {
  static PerDeviceFlag answers;
  int device = 0;
  return cudaGetDevice(&device) == cudaSuccess && answers.get(device, [&] {
    cudaFuncAttributes built{};
    return cudaFuncGetAttributes(&built, kernel) == cudaSuccess && built.ptxVersion >= 90;
  });
}

bool may_start_early(const void* kernel) {
  static const bool capturable = [] {
    constexpr int kFirstToCapture = 12030;  // Such a launch, in a graph.
    int driver = 0;
    return cudaDriverGetVersion(&driver) == cudaSuccess && lesser(driver, CUDART_VERSION) >= kFirstToCapture;
  }();
  return early_start_is_on() && capturable && runs_sm90_code(kernel);
}
#endif

}  // namespace

Variant::Variant(const char* mangled) : mangled_name(mangled), next(variants) { variants = this; }

const Variant* Variant::first() { return variants; }

void observe_launches(LaunchObserver observer) { launch_observer = observer; }

bool fits_a_grid(const LaunchShape& shape) {
  if (shape.blocks > INT32_MAX) {
    set_last_error("the tensor needs more than 2^31 - 1 thread blocks");
    return false;
  }
#if defined(__HIP__)
  // Some releases of ROCm report success, and drop the blocks past this.
  if (shape.blocks * shape.threads > UINT32_MAX) {
    set_last_error("the tensor needs more than 2^32 - 1 threads, which is HIP's limit");
    return false;
  }
#endif
  return true;
}

// On an H200 that saves the packers half a microsecond, or up to a fifth of a call. A grid of many waves
// gains nothing that shows.
bool admits_next_kernel(const LaunchShape& shape) {
  constexpr int64_t kMostThreads = 1 << 18;  // About what it holds at once.
  return shape.blocks * shape.blocks_y * shape.blocks_z * shape.threads <= kMostThreads &&
         early_start_is_on();
}

#if LB_LAUNCH_ATTRIBUTES
unsigned detail::choose_attributes(const void* kernel, const LaunchShape& shape,
                                   cudaLaunchAttribute (&attributes)[2]) {
  unsigned count = 0;
  if (may_start_early(kernel)) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_blocks > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster_blocks), 1, 1};
  }
  return count;
}

// Asked at every call, since a green context's stream has only a part of the GPU.
int detail::largest_cluster(const void* kernel, const LaunchShape& shape, lb_stream stream) {
  if (!runs_sm90_code(kernel)) return 1;
  const cudaLaunchConfig_t config{.gridDim = dim3(shape.blocks),
                                  .blockDim = dim3(shape.threads),
                                  .stream = static_cast<cudaStream_t>(stream)};
  // More than 8 blocks need leave, which a reset of the device takes back.
  if (cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) != cudaSuccess)
    cudaGetLastError();
  int blocks = 1;
  if (cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config) != cudaSuccess) cudaGetLastError();
  return greater(blocks, 1);
}
#endif

lb_status detail::finish_launch(const Variant& variant, int64_t blocks) {
  if (launch_observer != nullptr) launch_observer(variant, blocks);
  const auto error = LB_GPU(GetLastError)();
  if (error == LB_GPU(Success)) return LB_OK;
  set_last_error("launch refused: %s", LB_GPU(GetErrorString)(error));
  return LB_LAUNCH_FAILED;
}

}  // namespace lb
