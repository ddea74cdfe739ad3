// A codec turns a packed chunk into 8 floats and back. What costs registers or changes the width of an
// access is a type; the choice among formats of one width is a uniform branch.
#pragma once

#include "lastbit/device/chunk.h"
#include "lastbit/device/convert.h"

namespace lb {

using Floats = float[kChunk];

struct F32 {
  static constexpr int kBits = 32;
  static constexpr uint32_t kMaxBits = 0x7F7FFFFFU;

  LB_DEVICE void unpack(const Packed<32>& chunk, Floats& values) const {
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] = float_of(chunk.word[i]);
  }
  LB_DEVICE Packed<32> pack(const Floats& values) const {
    Packed<32> chunk;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) chunk.word[i] = bits_of(values[i]);
    return chunk;
  }
};

template <lb_format Id>
struct Float16 {
  static constexpr int kBits = 16;
  static constexpr uint32_t kMaxBits = Id == LB_BF16 ? 0x7F7F0000U : 0x477FE000U;

  LB_DEVICE void unpack(const Packed<16>& chunk, Floats& values) const {
#pragma unroll
    for (int i = 0; i < kChunk; i += 2) {
      const uint32_t pair = chunk.word[i / 2];
      values[i] = Id == LB_BF16 ? float_of(pair << 16) : from_f16(pair);
      values[i + 1] = Id == LB_BF16 ? float_of(pair & 0xFFFF0000U) : from_f16(pair >> 16);
    }
  }
  LB_DEVICE Packed<16> pack(const Floats& values) const {
    Packed<16> chunk;
#pragma unroll
    for (int i = 0; i < kChunk; i += 2) {
      chunk.word[i / 2] =
          Id == LB_BF16 ? to_bf16_pair(values[i], values[i + 1]) : to_f16_pair(values[i], values[i + 1]);
    }
    return chunk;
  }
};

struct Bf16 : Float16<LB_BF16> {};
struct F16 : Float16<LB_F16> {};

// FP8, and FP6 in the low bits of a byte.
struct ByteFloat {
  static constexpr int kBits = 8;
  Encoder encoder;

  LB_DEVICE void unpack(const Packed<8>& chunk, Floats& values) const {
    from_bytes(encoder.format, chunk.word, values);
  }
  LB_DEVICE Packed<8> pack(const Floats& values) const {
    Packed<8> chunk;
    encoder.to_bytes(values, chunk.word);
    return chunk;
  }
};

struct Fp4 {
  static constexpr int kBits = 4;

  LB_DEVICE void unpack(const Packed<4>& chunk, Floats& values) const {
    from_e2m1_eight(chunk.word[0], values);
  }
  LB_DEVICE Packed<4> pack(const Floats& values) const { return {{to_e2m1_eight(values)}}; }
};

struct E8m0 {
  static constexpr int kBits = 8;
  lb_e8m0_round round;
  bool saturate;

  LB_DEVICE void unpack(const Packed<8>& chunk, Floats& values) const {
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] = from_e8m0(chunk.word[i / 4] >> (i % 4 * 8) & 0xFF);
  }
  LB_DEVICE Packed<8> pack(const Floats& values) const {
    Packed<8> chunk{};
#pragma unroll
    for (int i = 0; i < kChunk; ++i) chunk.word[i / 4] |= to_e8m0(values[i], round, saturate) << (i % 4 * 8);
    return chunk;
  }
};

}  // namespace lb
