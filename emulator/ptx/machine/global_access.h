// The fast way to global memory: all of a warp's accesses are aligned and in one region, and nothing about
// them is unwritten or may race. Otherwise each lane is checked by itself.
#pragma once

#include "global_writers.h"
#include "spots.h"

namespace lb::ptx {

template <int kBytes>
class GlobalAccess {
 public:
  bool begin_load(WarpState& warp, const Instruction& instruction, const Operand& base, Lanes active) {
    if (!find(warp, instruction, base, active)) return false;
    ++warp.global_reads;
    if (region_->writers == nullptr || warp.cluster->has_synchronized_globally) return true;
    u8 own[kBytes];
    std::memset(own, warp.tag, kBytes);
    constexpr u8 kNobody[kBytes] = {};
    bool is_safe = true;
    for_each_lane(active, [&](int lane) {
      const u8* tags = region_->writers.get() + offset_of(lane);
      is_safe &= std::memcmp(tags, kNobody, kBytes) == 0 || std::memcmp(tags, own, kBytes) == 0;
    });
    return is_safe;
  }

  bool begin_store(WarpState& warp, const Instruction& instruction, const Operand& base, Lanes active) {
    if (!find(warp, instruction, base, active) || region_->is_read_only) return false;
    ++warp.grid->changes;
    ++warp.grid->global_changes;
    u8* const tags = writers_of(*region_);
    if (tags != nullptr && is_contiguous) {
      std::memset(tags + offset_of(0), warp.tag, kBytes * kLanes);
    } else if (tags != nullptr) {
      for_each_of_many(active,
                       [&, tag = warp.tag](int lane) { std::memset(tags + offset_of(lane), tag, kBytes); });
    }
    return true;
  }

  template <class T>
  T* of(int lane) const {
    return reinterpret_cast<T*>(data_ + offset_of(lane));
  }

  bool is_contiguous = false;  // And every lane is active.

 private:
  u64 offset_of(int lane) const { return bases_[lane] + to_offset_; }

  [[gnu::always_inline]] bool find(WarpState& warp, const Instruction& instruction, const Operand& base,
                                   Lanes active) {
    for (int i = 0; warp.tainted && i < instruction.operand_count; ++i) {
      if (!is_surely_written(warp, instruction[i])) return false;
    }
    if (base.bits != 64) return false;
    bases_ = warp.lanes<u64>(base);
    region_ =
        &region_of(*warp.grid, instruction, bases_[std::countr_zero(active)] + instruction.displacement);
    if (region_->bytes < kBytes) return false;
    data_ = region_->data;
    to_offset_ = instruction.displacement - region_->address;
    const u64 last_offset = region_->bytes - kBytes;
    u64 offsets = 0;  // Negative if any is too large.
    u64 addresses = 0;
    const auto include = [&](int lane) {
      offsets |= offset_of(lane) | (last_offset - offset_of(lane));
      addresses |= bases_[lane] + instruction.displacement;
    };
    if (active == kAllLanes) {
      u64 gaps = 0;
      for (int lane = 0; lane < kLanes; ++lane) gaps |= (bases_[lane] - u64{kBytes} * lane) ^ bases_[0];
      is_contiguous = gaps == 0;
    }
    is_contiguous ? for_each_lane(lane_bit(0) | lane_bit(kLanes - 1), include)
                  : for_each_of_many(active, include);
    return static_cast<s64>(offsets) >= 0 && addresses % kBytes == 0;
  }

  const GlobalRegion* region_ = nullptr;
  u8* data_ = nullptr;
  const u64* bases_ = nullptr;
  u64 to_offset_ = 0;
};

}  // namespace lb::ptx
