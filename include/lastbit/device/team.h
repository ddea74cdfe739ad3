// Reductions over adjacent lanes or a block. Every thread that takes part gets the result.
//
// An Op has a Value of 4 to 16 bytes, none(), and a join(a, b) that commutes. Values are joined in a balanced
// tree over the threads in their order, so even a sum of floats is the same in every run, and on every GPU.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

inline constexpr int kMaxBlockThreads = 1024;

// The largest, or a NaN if there is one. A NaN that is given must be positive, as max_or_nan() leaves it.
struct MaxOrNan {
  using Value = float;
  LB_DEVICE static float none() { return minus_inf(); }
  LB_DEVICE static float join(float a, float b) { return max_or_nan(a, b); }
};

// Also for magnitude_bits(), which puts NaN on top.
struct UnsignedMax {
  using Value = uint32_t;
  LB_DEVICE static uint32_t none() { return 0; }
  LB_DEVICE static uint32_t join(uint32_t a, uint32_t b) { return greater(a, b); }
};

template <class Number>
struct Sum {
  using Value = Number;
  LB_DEVICE static Number none() { return {}; }
  LB_DEVICE static Number join(Number a, Number b) { return a + b; }
};

namespace detail {

template <class Value>
struct Words {
  uint32_t word[sizeof(Value) / 4];

  LB_DEVICE explicit Words(const Value& value) { __builtin_memcpy(word, &value, sizeof value); }
  LB_DEVICE Value value() const {
    Value value;
    __builtin_memcpy(&value, word, sizeof value);
    return value;
  }
};

template <class Op>
LB_DEVICE typename Op::Value reduce_by_shuffles(typename Op::Value value, int lanes) {
#pragma unroll
  for (int distance = 1; distance < kMinWarpSize; distance *= 2) {
    if (distance >= lanes) break;
    Words other(value);
#pragma unroll
    for (uint32_t& word : other.word) word = shuffle_xor(word, distance);
    value = Op::join(value, other.value());
  }
  return value;
}

template <class Op>
LB_DEVICE typename Op::Value reduce_32_lanes(Op /*op*/, typename Op::Value value) {
  return reduce_by_shuffles<Op>(value, kMinWarpSize);
}

#if LB_PTX_ARCH >= 800
// One instruction reduces a 32-bit integer.
LB_DEVICE uint32_t reduce_32_lanes(UnsignedMax /*op*/, uint32_t value) {
  return __reduce_max_sync(~0U, value);
}
LB_DEVICE uint32_t reduce_32_lanes(Sum<uint32_t> /*op*/, uint32_t value) {
  return __reduce_add_sync(~0U, value);
}

LB_DEVICE float reduce_32_lanes(MaxOrNan /*op*/, float value) {
  const auto flip_if_negative = [](int bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  return __int_as_float(flip_if_negative(__reduce_max_sync(~0U, flip_if_negative(__float_as_int(value)))));
}

// In three pieces, each with room for its carries.
LB_DEVICE int64_t reduce_32_lanes(Sum<int64_t> /*op*/, int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  const auto sum = [](uint64_t piece) {
    return uint64_t{__reduce_add_sync(~0U, static_cast<uint32_t>(piece))};
  };
  return static_cast<int64_t>(sum(bits & 0xFFFF) + (sum(bits >> 16 & 0xFFFF) << 16) +
                              (sum(bits >> 32) << 32));
}
#endif

}  // namespace detail

// Over each aligned run of `lanes` lanes, a power of two up to 32. The whole warp must call it.
template <class Op>
LB_DEVICE typename Op::Value reduce_lanes(typename Op::Value value, int lanes) {
  if (lanes == kMinWarpSize) return detail::reduce_32_lanes(Op{}, value);
  return detail::reduce_by_shuffles<Op>(value, lanes);
}

// Over the first `count` of up to 32 values. The whole warp must call it.
template <class Op>
LB_DEVICE typename Op::Value reduce_array(const typename Op::Value* values, uint32_t count) {
  const uint32_t lane = threadIdx.x % kMinWarpSize;
  return detail::reduce_32_lanes(Op{}, lane < count ? values[lane] : Op::none());
}

// Over a block of a multiple of 32 threads, with one barrier. `turn` counts the block's calls: they use two
// arrays in turn, so a fast warp cannot overwrite what a slow one has yet to read.
template <class Op>
LB_DEVICE typename Op::Value reduce_block(typename Op::Value value, uint32_t turn) {
  __shared__ typename Op::Value of_warp[2][kMaxBlockThreads / kMinWarpSize];
  value = detail::reduce_32_lanes(Op{}, value);
  if (threadIdx.x % kMinWarpSize == 0) of_warp[turn % 2][threadIdx.x / kMinWarpSize] = value;
  __syncthreads();
  return reduce_array<Op>(of_warp[turn % 2], blockDim.x / kMinWarpSize);
}

}  // namespace lb
