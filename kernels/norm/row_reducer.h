// The reductions of a row, within a team or over the parts of a long one.
#pragma once

#include "kernels/norm/norm_share.h"

namespace lb::ops::norm_quantize {

inline constexpr int kMostReductions = 5;

struct Parts {
  uint32_t count = 1;                    // Of a row.
  int pass = 0;                          // The reductions that earlier launches made. -1 clears the totals.
  bool is_last = true;                   // Of the launches.
  unsigned long long* totals = nullptr;  // [rows, kMostReductions]
};

class RowReducer {
 public:
  LB_DEVICE RowReducer(Team& team, const Parts& parts, int64_t row) : team_(team), parts_(parts), row_(row) {}

  // If it gives false, the kernel must return, and the next launch goes on from here.
  template <class Op>
  LB_DEVICE bool reduce(typename Op::Value& value) {
    if (parts_.count > 1) {
      auto* total = reinterpret_cast<typename Op::Value*>(parts_.totals + row_ * kMostReductions + turns_);
      if (turns_++ < parts_.pass) {
        value = *total;
        return true;
      }
      value = reduce_block<Op>(value, 0);
      if (threadIdx.x == 0) join(total, value);
      return false;
    }
    value = team_.reduce<Op>(value);
    return true;
  }

  // The mean of what a row's ChunkSums add up. An exact one rounds each of them to an integer, in a unit that
  // the largest sets, so that no order can change it. Parts arrive in any order, so their mean is always
  // exact.
  template <class ChunkSums>
  LB_DEVICE bool find_mean(const Problem& problem, const ChunkSums& sums, float& mean) {
    if (problem.fast && parts_.count == 1) {
      float total = 0;
#pragma unroll
      for (const float sum : sums.of) total += sum;
      mean = team_.reduce<Sum<float>>(total) * problem.inverse_count;
      return true;
    }
    uint32_t largest = 0;
#pragma unroll
    for (const float sum : sums.of) largest = greater(largest, magnitude_bits(sum));
    if (!reduce<UnsignedMax>(largest)) return false;
    const bool finite = largest < kInfBits;
    const uint32_t unit = (greater(largest >> 23, 127U - 96) - 30) << 23;
    const float per_unit = float_of(2 * bits_of(1) - unit);
    int64_t units = 0;
#pragma unroll
    for (const float sum : sums.of) units += static_cast<int>(rintf(finite ? sum * per_unit : 0));
    if (!reduce<Sum<int64_t>>(units)) return false;
    mean = (finite ? static_cast<float>(units) * float_of(unit) : float_of(largest)) / problem.count;
    return true;
  }

 private:
  LB_DEVICE static void join(uint32_t* maximum, uint32_t value) { atomicMax(maximum, value); }
  LB_DEVICE static void join(int64_t* sum, int64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(value));
  }

  Team& team_;
  const Parts& parts_;
  int64_t row_;
  int turns_ = 0;
};

}  // namespace lb::ops::norm_quantize
