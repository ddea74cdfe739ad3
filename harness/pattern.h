// What the wrong elements of an output have in common, summed over any number of failing cases.
#pragma once

#include <array>
#include <memory>

#include "harness/op.h"

namespace lastbit {

struct WrongMap;
using SharedMap = std::shared_ptr<const WrongMap>;

class Pattern {
 public:
  Pattern() = default;
  explicit Pattern(const TensorSpec& spec);

  // Call add() for each wrong element of one case, then close().
  void add(const TensorSpec& spec, int64_t line, int64_t col, Code expected, Code actual, bool unwritten);
  void close(const TensorSpec& spec);

  Pattern& operator+=(const Pattern& other);

  // "only the last, short block; every wrong scale is one too high (12 of 80 scales, in 3 cases)"
  std::string describe() const;

  // Two of the cases. Shrinking leaves too little to see a pattern in.
  SharedMap first_map;
  SharedMap clearest_map;
  // What describe() gave when a finding was stored. It stands until a case is added.
  std::string stored_description;

 private:
  static constexpr std::size_t kPlaces = 8;
  static constexpr std::size_t kManners = 8;

  std::string noun_;
  int64_t cases_ = 0;
  int64_t total_ = 0;
  int64_t wrong_ = 0;
  std::array<int64_t, kPlaces> wrong_in_place_{};
  // log2 of the chance that errors at random positions would all have fallen in the place.
  std::array<double, kPlaces> luck_{};
  std::array<int64_t, kManners> wrong_in_manner_{};
};

}  // namespace lastbit
