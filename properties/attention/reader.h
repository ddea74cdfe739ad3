// A call's tensors and settings, as the reference takes them.
#pragma once

#include "properties/attention/geometry.h"
#include "reference/attention/forward.h"

namespace lastbit::attention {

// A few queries of one key head.
struct QueryBlock {
  std::vector<Query> queries;
  std::vector<Sight> sights;
};

struct Reader : Geometry {
  explicit Reader(const Call& call);

  // Those from `first` to below `end`. The others are 0.
  ref::attention::KeysAndValues keys(const KeyHead& head, std::pair<int64_t, int64_t> span) const;
  // In the order of Geometry::query. It is cut short at the last.
  QueryBlock block(const KeyHead& head, int64_t first, int64_t count) const;
  // Their rows of q or do.
  ref::attention::Vectors vectors(const std::string& name, std::span<const Query> queries) const;

  ref::attention::Recipe recipe;
  double k_scale = 1;
  double v_scale = 1;
};

}  // namespace lastbit::attention
