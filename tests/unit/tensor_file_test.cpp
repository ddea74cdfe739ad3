#include "harness/files/tensor_file.h"

#include <gtest/gtest.h>

#include "harness/base/text.h"

namespace lastbit {
namespace {

Tensor written_and_read(const Tensor& tensor) {
  const std::string path = testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  write_safetensors(path, {{"x", Role::input, &tensor.format(), tensor.shape()}}, {{"x", tensor}});
  const StoredTensor stored = open_tensor_file(path).front();
  return stored.read(tensor.format(), Shape::from_dims(stored.dims));
}

TEST(TensorFile, IndexesAndMasksComeBackAsTheyWere) {
  for (const Format* format : {&formats::int64, &formats::boolean}) {
    Tensor tensor(*format, Shape::of(2, 3));
    tensor.generate([&](int64_t line, int64_t col) { return (line - col) & format->storage_mask(); });
    EXPECT_EQ(written_and_read(tensor), tensor);
  }
}

TEST(TensorFile, AnIndexPastThirtyTwoBitsIsRefusedAndNotCut) {
  Tensor tensor(formats::int64, Shape::of(2));
  tensor.bytes()[12] = 1;
  try {
    written_and_read(tensor);
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what())
                    .ends_with("x[1] is 4294967296, and lastbit's int64 holds the values of an int32"))
        << error.what();
  }
}

}  // namespace
}  // namespace lastbit
