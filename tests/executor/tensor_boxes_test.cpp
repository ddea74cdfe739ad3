// Tensor copies against what an H200 made of them.
#include "tensor_boxes.h"

#include <fstream>

#include "trial.h"

namespace lb::ptx {
namespace {

Words copied_by_executor(Module& module, const Box& box) {
  Words tensor = scrambled_words(kTensorBytes, 1);
  Words shared = scrambled_words(kSharedBytes, 2);
  struct {
    std::byte map[128];
    void* shared;
    std::uint32_t action, offset, bytes;
    int x, y;
  } arguments{{},      shared.data(), static_cast<std::uint32_t>(box.action), box.shared_offset, box.bytes(),
              box.x(), box.y()};
  const TiledTensor tiled{.data_type = box.data_type,
                          .rank = 3,
                          .data = tensor.data(),
                          .extents = {Box::kExtents[0], Box::kExtents[1], Box::kExtents[2]},
                          .strides = {Box::kStrides[0], Box::kStrides[1]},
                          .box = {box.row_bytes / box.element_bytes, Box::kRows, Box::kPlanes},
                          .element_strides = {1, box.row_step, 1},
                          .swizzle = box.swizzle,
                          .fills_with_nan = box.fills_with_nan};
  EXPECT_EQ(encode_tensor_map(tiled, arguments.map), "");
  const Region regions[] = {{"tensor", tensor.data(), kTensorBytes}, {"shared", shared.data(), kSharedBytes}};
  EXPECT_EQ(module
                .launch(module.kernels()[0],
                        {.arguments = std::as_bytes(std::span(&arguments, 1)), .regions = regions})
                .message,
            "");
  return box.action == Box::load ? shared : tensor;
}

TEST(PtxAsynchronous, TensorCopiesGiveAGpusBytes) {
  Module module(kBoxKernel);
  std::ifstream recording(LB_TENSOR_BOXES);
  for (const Box& box : all_boxes()) {
    std::uint32_t expected = 0;
    ASSERT_TRUE(recording >> std::hex >> expected);
    EXPECT_EQ(digest(copied_by_executor(module, box)), expected)
        << "action " << box.action << ", type " << box.data_type << ", swizzle " << box.swizzle << ", row "
        << box.row_bytes;
  }
}

}  // namespace
}  // namespace lb::ptx
