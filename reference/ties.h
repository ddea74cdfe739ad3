// Where a value goes that lies halfway between two codes.
#pragma once

namespace lastbit::ref {

enum class Ties { even, away };

// A number that rounds to nearest as `value` does under these ties. `value` has at most 48 significant bits,
// so one step of a double moves it off a tie, and never across one.
constexpr double break_tie(double value, Ties ties) {
  return ties == Ties::away ? value * (1 + 0x1p-52) : value;
}

}  // namespace lastbit::ref
