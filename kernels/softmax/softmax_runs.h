// The common rows of a softmax: there is no mask, so the visible columns are one run, and y is aligned as x
// is.
#pragma once

#include "kernels/common/lookahead.h"
#include "kernels/rows/row_team.h"
#include "kernels/softmax/softmax_row.h"

namespace lb::ops::softmax {

// What a kernel knows of its rows.
enum class Runs {
  any,    // They may have dropout by `philox`, if each starts on a chunk.
  plain,  // Whole chunks, all visible, with no dropout. That spares a fifth of the registers.
  full,   // Plain, bf16 in and out, and every member of every team has all its chunks.
};

template <Runs Kind, class Team>
LB_DEVICE void in_team(const Problem& problem, const Team& team, const Lookahead& lookahead) {
  using namespace row_passes;
  constexpr bool kPlain = Kind != Runs::any;
  constexpr bool kFull = Kind == Runs::full;
  const bool exists = kFull || team.has_line(static_cast<uint32_t>(problem.grid.lines));
  const uint32_t line = exists ? team.line() : 0;
  // The exact bits are within the ranges of math=fast, and memory hides most of what they cost.
  const Row<int, LB_MATH_EXACT, int> row(problem, line);
  const int cols = static_cast<int>(problem.grid.cols);
  const int first = kPlain ? 0 : row.first_visible();
  const int last = !exists ? first : kPlain ? cols : row.visible_end();
  Share share(team, kPlain ? 0 : row.lead(), first, last);
  if (kPlain) share.has_single = false;
  if (kFull) share.reach = INT32_MAX;  // The compiler then drops each test of has().

  Held<Team::kChunks> held;
  float peak = 0;

  on_wide_codec(kFull ? LB_BF16 : problem.x.format,
                [&](auto codec) { peak = load_share(codec, problem.x.at(line, 0), share, held); });
  peak = team.template reduce<Peak>(peak);
  lookahead.ask();

  long long sum = 0;
  if (share.has_single) sum = row.exponentiate(held.single, peak);
#pragma unroll
  for (int chunk = 0; chunk < Team::kChunks; ++chunk) {
    if (!share.has(chunk)) break;
    sum += row.exponentiate(held.chunks[chunk], peak);
  }
  const auto total = static_cast<float>(team.template reduce<Sum>(sum));

  // Every term is a positive number, so the factor alone makes the results of an empty or a poisoned row.
  const bool ordinary = magnitude_bits(peak) < kInfBits;
  const float hidden = peak == minus_inf() ? problem.empty_value : 0;
  const float factor = ordinary ? exact_reciprocal(total) : peak < 0 ? hidden : float_of(kNanBits);
  const auto normalise = [&](const auto& then) {
#pragma unroll
    for (int chunk = 0; chunk < Team::kChunks; ++chunk) {
      if (!kPlain && !share.has(chunk)) break;
#pragma unroll
      for (float& value : held.chunks[chunk]) value *= factor;
      then(chunk);
    }
    held.single *= factor;
  };
  if (!kPlain && problem.drops && ordinary) {
    const uint64_t counter = row.philox_counter(share.col);
    normalise([&](int chunk) {
      row.drop(counter + static_cast<uint32_t>(chunk * share.stride) / kChunk, held.chunks[chunk]);
    });
    if (share.has_single) held.single *= row.dropout_factor(share.single_col);
  } else {
    normalise([](int /*chunk*/) {});
  }

  uint8_t* y = problem.y.at(line, 0);
  on_wide_codec(kFull ? LB_BF16 : problem.y.format, [&](auto codec) {
    store_share(codec, y, share, held);
    if (kPlain || !exists) return;
    if (first > 0) fill_share(codec, y, Share(team, row.lead(), 0, first), hidden);
    if (last < cols) fill_share(codec, y, Share(team, row.lead(), last, cols), hidden);
  });
  if (exists && team.member() == 0) row.finish_row(peak, total);
}

}  // namespace lb::ops::softmax
