// A transpose that takes any strides. STRIDED_FAULT in the environment plants a fault.
#include <lastbit/wrap.h>

#include <cstdlib>

__global__ void transpose_any(lb::StridedTensor<const float> x, lb::StridedTensor<float> y) {
  const int64_t rows = x.extents[1];
  const int64_t cols = x.extents[2];
  for (int64_t at = threadIdx.x; at < x.extents[0] * rows * cols; at += blockDim.x) {
    const int64_t matrix = at / cols / rows;
    y(matrix, at % cols, at / cols % rows) = x(matrix, at / cols % rows, at % cols);
  }
}

LASTBIT_STRIDED_KERNEL(transpose, call) {
  const char* named = std::getenv("STRIDED_FAULT");
  const std::string fault = named == nullptr ? "" : named;
  auto x = call.strided<const float>("x");
  auto y = call.strided<float>("y");
  if (fault == "batch") x.strides[0] = x.extents[1] * x.strides[1];
  if (fault == "adjacent") x.strides[2] = 1;
  if (fault == "adjacent-output") y.strides[2] = 1;
  if (fault == "output-in-rows") call.tensor<float>("y");
  if (!x.empty()) transpose_any<<<1, 32, 0, call.stream()>>>(x, y);
}
