#include "properties/attention/attention.h"

namespace lastbit {

Op attention_backward_op() {
  Op op = attention::describe(attention::Variant::backward);
  op.name = "attention_backward";
  op.help = "The gradients of attention's q, k and v. Judged only: no backend of ours has a kernel.";
  return op;
}

}  // namespace lastbit
