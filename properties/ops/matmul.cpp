#include "properties/matmul/matmul.h"

#include "properties/batched.h"

namespace lastbit {

Op matmul_op() {
  Op op = matmul::describe(false);
  op.name = "matmul";
  op.help = "y = a b^T, with scales and a bias. Judged only: no backend of ours has a kernel.";
  return with_batches(std::move(op));
}

}  // namespace lastbit
