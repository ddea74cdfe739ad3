// Arguments that are a batch of matrices.
#pragma once

#include "kernels/common/arguments.h"

namespace lb {

// The rows of a whole batch, given valid extents. A product that would overflow becomes a count that
// ArgumentCheck refuses for any tensor that is not empty.
constexpr int64_t batch_rows(int64_t batch, int64_t rows) {
  return rows > 0 && batch > INT64_MAX / rows ? INT64_MAX : batch * rows;
}

}  // namespace lb
