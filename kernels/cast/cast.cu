// docs/reference/ops/cast.md. Every format widens to f32 exactly, so the pack is the only rounding.
#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/store_tile.h"
#include "lastbit/device/chunk_arrays.h"

namespace lb::ops::cast {

#ifndef CK
#define CK 2
#define CW (To::kBits <= 8 ? 2 * kChunk : kChunk)
#define CT 256
#define CWH false
#define CS CT
#endif
// Pieces of y are one vector, where the format allows it.
template <class To>
using Grid = ChunkGrid<CK, CW, CT>;

struct Problem {
  InputTensor x;
  OutputRows y;
  bool saturate;
  lb_ties ties;
};

template <class From, class To>
__global__ void __launch_bounds__(Grid<To>::kThreads)
    convert(Problem problem, Grid<To> grid, From from, To to) {
  await_earlier_kernels();
  using G = Grid<To>;
  ChunkPlace places[G::kPerThread];
  Fetch<From::kBits, G::kWidth, CWH> x[G::kPerThread];
  Piece<To::kBits, G::kWidth> y[G::kPerThread];
  grid.deal(places);
#pragma unroll
  for (int step = 0; step < G::kPerThread; ++step) x[step] = {problem.x, places[step]};
#pragma unroll
  for (int step = 0; step < G::kPerThread; ++step) {
    Floats values[G::kWidth / kChunk];
    // An odd row of FP4 ends in a zero.
    unpack_chunks(from, (To::kBits == 4 ? x[step].piece() : x[step].unfilled()).chunk, values);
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
  }
  store_tile<CWH, CS>(problem.y, places, y);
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
  const bool saturate =
      args->overflow == LB_OVERFLOW_DEFAULT ? !is_wide(args->to) : args->overflow == LB_OVERFLOW_SATURATE;
  const Problem problem{x, y, saturate, args->to == LB_E8M0 ? LB_TIES_EVEN : args->ties};

  return with_codec(args->dtype, args->round, saturate, [&]<class From>(From from) {
    const auto start = [&]<class To>(To to) {
      const auto grid = gapless ? Grid<To>(1, args->rows * args->cols) : Grid<To>(args->rows, args->cols);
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
