#include "properties/ops.h"

namespace lastbit {

Ops all_ops() {
  static const std::vector<Op> ops{
      cast_op(),
      mx_quantize_op(),
  };
  return ops;
}

}  // namespace lastbit
