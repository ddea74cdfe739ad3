// Prints tensor_boxes.txt, on an H100 or H200: nvcc -std=c++20 record_tensor_boxes.cu -lcuda && ./a.out
// With a file's name, it also writes there the memory behind each digest.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#include "tensor_boxes.h"

using namespace lb::ptx;

static void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", result);
  std::exit(1);
}

int main(int count, char** words) {
  CUcontext context;
  CUmodule module;
  CUfunction copy;
  CUdeviceptr tensor, shared;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, kBoxKernel));
  check(cuModuleGetFunction(&copy, module, "copy"));
  check(cuMemAlloc(&tensor, kTensorBytes));
  check(cuMemAlloc(&shared, kSharedBytes));
  std::FILE* dump = count > 1 ? std::fopen(words[1], "wb") : nullptr;
  for (const Box& box : all_boxes()) {
    check(cuMemcpyHtoD(tensor, scrambled_words(kTensorBytes, 1).data(), kTensorBytes));
    check(cuMemcpyHtoD(shared, scrambled_words(kSharedBytes, 2).data(), kSharedBytes));
    const std::uint32_t extents[] = {box.row_bytes / box.element_bytes, Box::kRows, Box::kPlanes};
    const std::uint32_t steps[] = {1, box.row_step, 1};
    CUtensorMap map;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    check(cuTensorMapEncodeTiled(&map, CUtensorMapDataType(box.data_type), 3, reinterpret_cast<void*>(tensor),
                                 Box::kExtents, Box::kStrides, extents, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                 CUtensorMapSwizzle(box.swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                 CUtensorMapFloatOOBfill(box.fills_with_nan)));
    int numbers[] = {box.action, int(box.shared_offset), int(box.bytes()), box.x(), box.y()};
    void* arguments[] = {&map, &shared, numbers};
    check(cuLaunchKernel(copy, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    std::vector<std::uint32_t> result((box.action == Box::load ? kSharedBytes : kTensorBytes) / 4);
    check(cuMemcpyDtoH(result.data(), box.action == Box::load ? shared : tensor, 4 * result.size()));
    std::printf("%08x\n", digest(result));
    if (dump != nullptr) std::fwrite(result.data(), 4, result.size(), dump);
  }
}
