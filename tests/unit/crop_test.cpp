#include "harness/model/crop.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace lastbit {
namespace {

TEST(Crop, KeepsAStartOrAnEndAndAddsZeros) {
  for (const Format* format : {&formats::e2m1, &formats::bf16}) {
    Tensor whole(*format, Shape::of(2, 3, 6));
    whole.generate([](int64_t line, int64_t col) { return static_cast<Code>(1 + (line * 6 + col) % 13); });
    for (int64_t sizes = 0; sizes < int64_t{4} * 5 * 9; ++sizes) {
      const Shape shape = Shape::of(sizes % 4, sizes / 4 % 5, sizes / 20);
      for (const bool keep_end : {false, true}) {
        const auto skip = [&](int64_t extra) { return keep_end ? std::max<int64_t>(extra, 0) : 0; };
        Tensor wanted(*format, shape);
        wanted.generate([&](int64_t line, int64_t col) -> Code {
          const int64_t b = line / shape.rows + skip(2 - shape.batch);
          const int64_t i = line % shape.rows + skip(3 - shape.rows);
          const int64_t j = col + skip(6 - shape.cols);
          return b < 2 && i < 3 && j < 6 ? whole.at(b * 3 + i, j) : 0;
        });
        ASSERT_TRUE(cropped(whole, shape, keep_end) == wanted) << format->name << " " << shape.describe();
      }
    }
  }
}

}  // namespace
}  // namespace lastbit
