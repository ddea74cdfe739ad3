// Which edges a run's cases met, so that a green run shows what it covered.
#pragma once

#include "harness/model/case.h"

namespace lastbit {

// Cases by value. A value that could have been met and was not has 0.
using Tally = std::map<int, int64_t>;

struct EdgeCoverage {
  static constexpr int kTailModulus = 128;
  static constexpr int kAlignmentModulus = 16;
  // What the values of `value_classes` stand for.
  static const std::vector<std::string> kClassNames;

  using Tallies = std::map<std::string, Tally>;
  Tallies tails;          // By extent: its remainder.
  Tallies offsets;        // By tensor: the remainder of its address.
  Tallies pitches;        // By tensor of two rows or more: the remainder of its pitch.
  Tallies scale_bytes;    // By tensor of scales: the exponent bytes in it.
  Tallies value_classes;  // By input.

  struct Part {
    const char* name;
    Tallies EdgeCoverage::* tallies;
  };
  static const std::vector<Part> kParts;

  EdgeCoverage() = default;
  // Scale bytes and value classes, which take a pass over the data.
  explicit EdgeCoverage(const Case& test);
  void add_outputs(const Case& test, const Tensors& outputs);
  // Tails, offsets and pitches. `called` are the tensors as the kernel saw them.
  void add_geometry(const Case& test, const TensorSpecs& called);
  EdgeCoverage& operator+=(const EdgeCoverage& other);

  bool empty() const { return tails.empty() && offsets.empty(); }
  std::vector<Fact> describe() const;
};

}  // namespace lastbit
