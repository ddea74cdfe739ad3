// Steps on several chunks at once, so that they share one choice among formats or recipes.
#pragma once

#include "lastbit/device/codec.h"

namespace lb {

// Calls visit(value, i), where i counts through all the chunks.
template <int Chunks, class Visit>
LB_DEVICE void each_value(Floats (&values)[Chunks], const Visit& visit) {
#pragma unroll
  for (int i = 0; i < Chunks * kChunk; ++i) visit(values[i / kChunk][i % kChunk], i);
}

// Makes a rounding to even give what `ties` asks for.
template <int Chunks>
LB_DEVICE void break_ties(lb_ties ties, Floats (&values)[Chunks]) {
  if (ties == LB_TIES_EVEN) return;
#pragma unroll
  for (Floats& chunk : values) lift_ties(chunk);
}

template <class Codec, int Chunks>
LB_DEVICE void unpack_chunks(const Codec& codec, const Packed<Codec::kBits> (&chunks)[Chunks],
                             Floats (&values)[Chunks]) {
#pragma unroll
  for (int i = 0; i < Chunks; ++i) codec.unpack(chunks[i], values[i]);
}

template <int Chunks>
LB_DEVICE void unpack_chunks(const ByteFloat& codec, const Packed<8> (&chunks)[Chunks],
                             Floats (&values)[Chunks]) {
  uint32_t words[2 * Chunks];
#pragma unroll
  for (int i = 0; i < 2 * Chunks; ++i) words[i] = chunks[i / 2].word[i % 2];
  float flat[Chunks * kChunk];
  from_bytes(codec.encoder.format, words, flat);
  each_value(values, [&](float& value, int i) { value = flat[i]; });
}

template <class Codec, int Chunks>
LB_DEVICE void multiply_by(const Codec& codec, const Packed<Codec::kBits> (&factors)[Chunks],
                           Floats (&values)[Chunks]) {
  Floats unpacked[Chunks];
  unpack_chunks(codec, factors, unpacked);
  each_value(values, [&](float& value, int i) { value *= unpacked[i / kChunk][i % kChunk]; });
}

template <class Codec, int Chunks>
LB_DEVICE void pack_chunks(const Codec& codec, const Floats (&values)[Chunks],
                           Packed<Codec::kBits> (&chunks)[Chunks]) {
#pragma unroll
  for (int i = 0; i < Chunks; ++i) chunks[i] = codec.pack(values[i]);
}

template <int Chunks>
LB_DEVICE void pack_chunks(const ByteFloat& codec, const Floats (&values)[Chunks],
                           Packed<8> (&chunks)[Chunks]) {
  float flat[Chunks * kChunk];
#pragma unroll
  for (int i = 0; i < Chunks * kChunk; ++i) flat[i] = values[i / kChunk][i % kChunk];
  uint32_t words[2 * Chunks];
  codec.encoder.to_bytes(flat, words);
#pragma unroll
  for (int i = 0; i < Chunks; ++i) chunks[i] = {{words[2 * i], words[2 * i + 1]}};
}

}  // namespace lb
