#include "properties/attention/attention.h"

namespace lastbit {

Op paged_attention_op() {
  Op op = attention::describe(attention::Variant::paged);
  op.name = "paged_attention";
  op.help = "Attention of packed queries on caches of pages. Judged only: no backend of ours has a kernel.";
  return op;
}

}  // namespace lastbit
