// Where the wrong elements of one output of one case lie, as a picture of bounded size.
#pragma once

#include "harness/judge/pattern.h"

namespace lastbit {

struct WrongMap {
  // A little over a power of two, so that a tile and its tail are still shown element by element.
  static constexpr int64_t kMostLines = 80;
  static constexpr int64_t kMostCols = 160;

  // A cell is kRight, or the letter of its worst element: a capital if all its elements are wrong.
  static constexpr char kRight = '.';
  // By Severity.
  static constexpr std::string_view kLetters = "ofnu";

  std::string tensor;
  const Format* format;
  Shape shape;
  Shape block;
  WrongElement first;  // Of the worst.
  int64_t wrong = 0;
  std::vector<std::string> cells = {};

  // The lines and columns that a cell stands for. They are powers of two, as most blocks are.
  Shape cell() const;
  Shape grid() const;
  bool has_valid_cells() const;

  // A strict order by contents, so that the clearest of a run does not depend on which case ended first.
  bool is_clearer_than(const WrongMap& other) const;
};

class WrongMapper {
 public:
  explicit WrongMapper(const TensorSpec& spec);

  void add(const WrongElement& element, Severity severity);
  SharedMap finish(const WrongElement& first);

 private:
  struct Bin {
    int64_t wrong = 0;
    int worst = 0;
  };

  WrongMap map_;
  Shape cell_;
  Shape grid_;
  std::vector<Bin> bins_;
};

}  // namespace lastbit
