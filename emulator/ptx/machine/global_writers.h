// Finds a race on global memory in its commonest form: a warp uses what another wrote, and nothing at all
// could have ordered them. Warps run one after another here, so an update that lacks its atomic would come
// out right.
//
// Each byte that the launch has written holds a tag of its writer. Tags repeat, which can only hide a race.
#pragma once

#include <cstdlib>

#include "state.h"

namespace lb::ptx {

inline constexpr u32 kWriterTags = 255;  // 0 is for no writer.

constexpr u8 writer_tag(u64 warp_in_grid) { return 1 + warp_in_grid % kWriterTags; }

// Null if there is no memory for them.
inline u8* writers_of(const GlobalRegion& region) {
  if (region.writers == nullptr)
    region.writers.reset(static_cast<u8*>(std::calloc(region.bytes, 1)), std::free);
  return region.writers.get();
}

inline bool may_race_with(const WarpState& reader, u8 tag) {
  const Cluster& cluster = *reader.cluster;
  if (tag == 0 || tag == reader.tag || cluster.has_synchronized_globally) return false;
  const bool is_in_cluster =
      (tag + kWriterTags - cluster.blocks[0].warps[0].tag) % kWriterTags < cluster.warps.size();
  return !is_in_cluster || !cluster.has_passed_barrier;
}

}  // namespace lb::ptx
