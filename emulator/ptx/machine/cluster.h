// Makes a cluster, and reuses it for one place in the grid after another.
#pragma once

#include "state.h"

namespace lb::ptx {

inline constexpr u64 kMultiprocessors = 132;  // An H100's.

std::unique_ptr<Cluster> make_cluster(Grid& grid);
void start_cluster(Grid& grid, Cluster& cluster, u64 number);

inline Dim3 index_in(const Dim3& shape, u64 number) {
  return {static_cast<u32>(number % shape.x), static_cast<u32>(number / shape.x % shape.y),
          static_cast<u32>(number / shape.x / shape.y)};
}

inline Dim3 clusters_of(const Grid& grid) {
  const Dim3& blocks = grid.launch.grid;
  return {blocks.x / grid.cluster_shape.x, blocks.y / grid.cluster_shape.y, blocks.z / grid.cluster_shape.z};
}

}  // namespace lb::ptx
