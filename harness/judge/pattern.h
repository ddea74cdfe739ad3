// What the wrong elements of an output have in common, summed over any number of failing cases.
#pragma once

#include <array>
#include <memory>

#include "harness/judge/census.h"
#include "harness/judge/specials.h"

namespace lastbit {

struct WrongMap;
using SharedMap = std::shared_ptr<const WrongMap>;

struct WrongElement {
  int64_t line;
  int64_t col;
  Code expected;  // The reference's, where others are accepted too.
  Code actual;
};

// How wrong an element is, from the mildest: one code off, further off, NaN on one side only, never written.
enum class Severity { near, far, nan, unwritten };

Severity severity_of(const Format& format, Code expected, Code actual);

class Pattern {
 public:
  Pattern() = default;
  explicit Pattern(const TensorSpec& spec);

  // Call add() for each wrong element of one case, then close().
  void add(const TensorSpec& spec, const WrongElement& element, Severity severity, bool is_tie);
  void close(const TensorSpec& spec);

  // The failing case, and the run that it is compared with.
  void add_outline(const Outline& outline, std::shared_ptr<const Census> census);

  Pattern& operator+=(const Pattern& other);

  // "only the last, short block; every wrong scale is one too high (12 of 80 scales, in 3 cases)"
  std::string describe() const;

  // Two of the cases. Shrinking leaves too little to see a pattern in.
  SharedMap first_map;
  SharedMap clearest_map;
  // What describe() gave when a finding was stored. It stands until a case is added.
  std::string stored_description;
  std::set<Specials> specials;  // Of each failing case.

 private:
  static constexpr std::size_t kPlaces = 8;
  static constexpr std::size_t kManners = 8;

  std::vector<std::string> describe_elements() const;

  std::string noun_;
  int64_t cases_ = 0;
  int64_t total_ = 0;
  int64_t wrong_ = 0;
  std::array<int64_t, kPlaces> wrong_in_place_{};
  // log2 of the chance that errors at random positions would all have fallen in the place.
  std::array<double, kPlaces> luck_{};
  std::array<int64_t, kManners> wrong_in_manner_{};
  int64_t ties_ = 0;
  int64_t misplaced_ = 0;
  std::uint64_t balance_ = 0;  // Of one case: 0 if its wrong codes are the expected ones in another order.
  std::vector<Outline> outlines_;
  std::shared_ptr<const Census> census_;
};

}  // namespace lastbit
