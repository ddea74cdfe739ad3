// The fast way to global memory: all of a warp's accesses are aligned and in one region, and nothing about
// them is unwritten or may race. Otherwise each lane is checked by itself.
#pragma once

#include "global_writers.h"
#include "spots.h"

namespace lb::ptx {

struct Extent {
  u64 differing_bits;  // Of the distances from the first active lane's address.
  bool is_inside;
  bool is_contiguous;
};

// Each active lane's base, plus `to_offset`, must lie from 0 to `last_offset`.
inline Extent extent_of(const u64* bases, Lanes active, u64 to_offset, u64 last_offset, u64 bytes) {
  const u64 first = bases[std::countr_zero(active)];
  u64 signs = 0;
  u64 distances = 0;
  const auto include = [&](u64 base) {
    signs |= (base + to_offset) | (last_offset - (base + to_offset));
    distances |= base - first;
  };
  bool is_contiguous = false;
  if (active == kAllLanes && bases[kLanes - 1] - first == bytes * (kLanes - 1)) {
    u64 gaps = 0;
    for (u64 lane = 0, expected = first; lane < kLanes; ++lane, expected += bytes)
      gaps |= bases[lane] ^ expected;
    is_contiguous = gaps == 0;
  }
  constexpr int kFewLanes = 8;
  if (is_contiguous || std::popcount(active) <= kFewLanes) {
    for_each_lane(is_contiguous ? lane_bit(0) | lane_bit(kLanes - 1) : active,
                  [&](int lane) { include(bases[lane]); });
  } else {
    alignas(32) u64 used[kLanes];
    std::fill_n(used, kLanes, first);
    Vectors<u64>::choose(used, active, bases, used);
    for (const u64 base : used) include(base);
  }
  return {distances, static_cast<s64>(signs) >= 0, is_contiguous};
}

template <int kBytes>
class GlobalAccess {
 public:
  [[gnu::always_inline]] bool begin_load(WarpState& warp, const Instruction& instruction, const Operand& base,
                                         Lanes active) {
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

  [[gnu::always_inline]] bool begin_store(WarpState& warp, const Instruction& instruction,
                                          const Operand& base, Lanes active) {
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
    const Extent extent = extent_of(bases_, active, to_offset_, region_->bytes - kBytes, kBytes);
    is_contiguous = extent.is_contiguous;
    return extent.is_inside &&
           (extent.differing_bits | (bases_[std::countr_zero(active)] + instruction.displacement)) % kBytes ==
               0;
  }

  const GlobalRegion* region_ = nullptr;
  u8* data_ = nullptr;
  const u64* bases_ = nullptr;
  u64 to_offset_ = 0;
};

}  // namespace lb::ptx
