// Every conversion in one small kernel, so that a portable build of them is cheap to make and read.
#include "lastbit/device/codec.h"

namespace lb {

template <class Codec>
LB_DEVICE void scale_codes(const Codec& codec, float factor, void* chunks) {
  auto& chunk = static_cast<Packed<Codec::kBits>*>(chunks)[threadIdx.x];
  Floats values;
  codec.unpack(chunk, values);
  for (float& value : values) value *= factor;
  chunk = codec.pack(values);
}

__global__ void scale_every_format(ByteFloat bytes, float factor, void* const* chunks) {
  scale_codes(bytes, factor, chunks[0]);
  scale_codes(Fp4{}, factor, chunks[1]);
  scale_codes(F16{}, factor, chunks[2]);
  scale_codes(Bf16{}, factor, chunks[3]);
}

}  // namespace lb
