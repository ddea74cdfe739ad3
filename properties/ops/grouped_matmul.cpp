#include "properties/matmul/matmul.h"

namespace lastbit {

Op grouped_matmul_op() {
  Op op = matmul::describe(true);
  op.name = "grouped_matmul";
  op.help = "As matmul, where each row of a meets its group's matrix of b. Judged only.";
  return op;
}

}  // namespace lastbit
