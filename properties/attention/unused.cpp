// What a kernel finds in the keys and values that no query sees.
#include "properties/attention/attention.h"

namespace lastbit::attention {

void spoil_unused(const Params& params, Tensors& inputs) {
  const Geometry geometry({params, inputs});
  Tensor& k = inputs.at(geometry.k_name);
  Tensor& v = inputs.at(geometry.v_name);
  std::vector<bool> is_used(k.shape().filled_lines());
  for (int64_t index = 0; index < geometry.key_head_count() && !is_used.empty(); ++index) {
    const KeyHead head = geometry.key_head(index);
    const auto [first, end] = geometry.sequences[head.batch].used;
    for (int64_t key = first; key < end; ++key) is_used[geometry.line_of(head, key)] = true;
  }
  // A leak shows if the key scores high, so its sign varies.
  const Format& format = k.format();
  const bool is_nan = params.is("unused", "nan");
  const Code large =
      is_nan ? format.nan_code() : encode(format, ref::attention::kUnusedMagnitude, Overflow::saturate);
  const std::vector<Code> positive(geometry.head_dim, large);
  const std::vector<Code> negative(geometry.head_dim, large | format.sign_bit());
  for (int64_t line = 0; line < std::ssize(is_used); ++line) {
    if (is_used[line]) continue;
    k.set({line, 0}, hash(0, line) % 2 == 0 ? positive : negative);
    v.set({line, 0}, positive);
  }
}

}  // namespace lastbit::attention
