// docs/reference/ops/cast.md. Every format widens to f32 exactly, so the pack is the only rounding.
#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/store_tile.h"
#include "lastbit/device/chunk_arrays.h"

namespace lb::ops::cast {

constexpr int kThreads = 256;

// A thread that widens takes two pieces, or too few bytes would be on their way.
template <class From, class To>
using Grid = ChunkGrid<(To::kBits > From::kBits ? 2 : 1), To::kBits == 32 ? kChunk : 2 * kChunk, kThreads>;

struct Problem {
  InputTensor x;
  OutputRows y;
  bool saturate;
  lb_ties ties;
  Lookahead lookahead;
};

template <class From, class To>
__global__ void __launch_bounds__(kThreads) convert(Problem problem, Grid<From, To> grid, From from, To to) {
  await_earlier_kernels();
  using G = Grid<From, To>;
  ChunkPlace places[G::kPerThread];
  Fetch<From::kBits, G::kWidth> x[G::kPerThread];
  Piece<To::kBits, G::kWidth> y[G::kPerThread];
  grid.deal(places);
#pragma unroll
  for (int step = 0; step < G::kPerThread; ++step) x[step] = {problem.x, places[step]};
  problem.lookahead.ask();
#pragma unroll
  for (int step = 0; step < G::kPerThread; ++step) {
    Floats values[G::kWidth / kChunk];
    unpack_chunks(from, x[step].unfilled().chunk, values);
    if constexpr (To::kBits < 32) break_ties(problem.ties, values);
    if constexpr (To::kBits > 8) {  // The narrow codecs saturate by themselves.
      if (problem.saturate) {
        each_value(values, [](float& value, int) {
          if (fabsf(value) > float_of(To::kMaxBits))
            value = float_of((bits_of(value) & kSignBit) | To::kMaxBits);
        });
      }
    }
    pack_chunks(to, values, y[step].chunk);
    if constexpr (To::kBits == 4) y[step].fill_from(places[step].count);  // An odd row ends in a zero.
  }
  store_tile<false, kThreads>(problem.y, places, y);
}

template <class Visitor>
lb_status with_codec(lb_format format, lb_e8m0_round round, bool saturate, const Visitor& visit) {
  if (is_wide(format)) return with_wide_codec(format, visit);
  return format == LB_E8M0 ? visit(E8m0{round, saturate}) : with_element_codec(format, saturate, visit);
}

lb_status run(const lb_cast_args* given, lb_stream stream) {
  ArgumentCheck check("lb_cast");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check.extent("rows", args->rows);
  check.extent("cols", args->cols);
  check.require(is_format(args->dtype), "dtype", "a format, LB_F32 to LB_E8M0");
  check.require(is_format(args->to), "to", "a format, LB_F32 to LB_E8M0");
  check.require(is_wide(args->dtype) || is_wide(args->to), "dtype or to", kWideNames);
  check.option("overflow", args->overflow, LB_OVERFLOW_SPECIAL);
  check.option("round", args->round, LB_E8M0_NEAREST);
  check.option("ties", args->ties, LB_TIES_AWAY);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int from_bits = storage_bits(args->dtype);
  const int to_bits = storage_bits(args->to);
  const InputTensor x = check.input("x", args->x, args->rows, args->cols, from_bits);
  const OutputRows y = check.output("y", args->y, args->rows, args->cols, to_bits);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (args->rows == 0 || args->cols == 0) return LB_OK;

  // Rows with no gaps are one long row, whose chunks stay aligned whatever the width.
  const bool gapless = args->cols % (lesser(from_bits, to_bits) == 4 ? 2 : 1) == 0 &&
                       x.pitch == row_bytes(args->cols, from_bits) &&
                       y.pitch == row_bytes(args->cols, to_bits);
  const int64_t rows = gapless ? 1 : args->rows;
  const int64_t cols = gapless ? args->rows * args->cols : args->cols;
  const bool saturate =
      args->overflow == LB_OVERFLOW_DEFAULT ? !is_wide(args->to) : args->overflow == LB_OVERFLOW_SATURATE;
  Problem problem{x, y, saturate, args->to == LB_E8M0 ? LB_TIES_EVEN : args->ties};

  return with_codec(args->dtype, args->round, saturate, [&]<class From>(From from) {
    const auto start = [&]<class To>(To to) {
      const Grid<From, To> grid(rows, cols);
      // Other casts are bound by memory, and lose up to 4 points of copy by looking ahead.
      if (to_bits > from_bits || to_bits == 4)
        problem.lookahead = Lookahead(x, args->rows, row_bytes(args->cols, from_bits), grid.shape().blocks,
                                      Tuning::kWideningLookaheadBytes);
      return launch<convert<From, To>>(grid.shape(), stream, problem, grid, from, to);
    };
    if constexpr (From::kBits > 8) {
      return with_codec(args->to, args->round, saturate, start);
    } else {
      return with_wide_codec(args->to, start);
    }
  });
}

}  // namespace lb::ops::cast

lb_status lb_cast(const lb_cast_args* args, lb_stream stream) { return lb::ops::cast::run(args, stream); }
