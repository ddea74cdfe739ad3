// How transpose_boxes.cu divides a call. A block copies a box of x to shared memory as it lies, and threads
// gather aligned vectors of y from there. The box is shaped to the matrices, so thin and small ones fill it
// too.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/transpose/transpose.h"

namespace lb::ops::transpose {

// A number below 2^31, to divide by.
struct Divisor {
  explicit Divisor(int64_t value = 1) : value(static_cast<uint32_t>(value)), divider(value) {}

  // Returns the quotient, and leaves the remainder in `number`.
  LB_DEVICE uint32_t take_from(uint32_t& number) const {
    const uint32_t quotient = divider.small_quotient(number);
    number -= quotient * value;
    return quotient;
  }

  uint32_t value;
  Divider divider;
};

// A line is a row of the box, in x or in y, or several rows that follow one another in memory. Threads start
// at the first `vectors` of the first `lines`, and each steps on to vectors that are placed alike.
struct Walk {
  Divisor vectors;
  uint32_t lines;

  LB_DEVICE uint32_t starts() const { return lines * vectors.value; }
};

// The step of a walk through y, which is either down the lines or along them.
struct Step {
  uint32_t lines;
  uint32_t elements;
  uint32_t staged_bytes;
  uint64_t y_bytes;
};

struct Boxes {
  explicit Boxes(const Call& call);

  Call call;
  LaunchShape shape;
  uint32_t matrices;  // More than one only if they are whole.
  uint32_t rows;
  uint32_t cols;
  // A row of y is split between boxes at its own vectors' boundaries, so a box also needs rows above its own.
  uint32_t overlap;
  Divisor down;
  Divisor across;

  // In shared memory, each row is as misaligned as in x. Spare bytes follow each vector's worth of rows.
  uint32_t pitch;
  uint32_t spare;
  uint32_t x_line_rows;
  Walk x_walk;

  bool y_is_one_line;
  Divisor by_rows;
  Divisor by_cols;  // Too large to reach, in a box of one matrix.
  Walk y_walk;
  Step y_step;

 private:
  void choose_box(int64_t room);
  void choose_y_walk();
};

}  // namespace lb::ops::transpose
