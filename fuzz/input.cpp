#include "fuzz/input.h"

#include "harness/draw/draw.h"

namespace lastbit::fuzz {

Input trimmed(Input input, const Space& space, const Case& test) {
  for (std::size_t too_short = 0; too_short + 1 < input.size();) {
    const std::size_t middle = (too_short + input.size()) / 2;
    if (draw(space, std::span(input).first(middle)) == test) {
      input.resize(middle);
    } else {
      too_short = middle;
    }
  }
  return input;
}

Input padded(Input input, Rng& rng) {
  while (input.size() < kDrawBytes) input.push_back(static_cast<std::uint8_t>(rng.next()));
  return input;
}

}  // namespace lastbit::fuzz
