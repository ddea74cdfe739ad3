#include "properties/attention/attention.h"

namespace lastbit {

Op attention_op() {
  Op op = attention::describe(attention::Variant::forward);
  op.name = "attention";
  op.help =
      "o = softmax(scale q k^T) v, with masks and dropout. Judged only: no backend of ours has a kernel.";
  return op;
}

}  // namespace lastbit
