// docs/reference/ops/cast.md. Every format widens to f32 exactly, so the pack is the only rounding.
#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"

namespace lb::ops::cast {

using Grid = ChunkGrid<2>;

struct Problem {
  Grid grid;
  InputRows x;
  OutputRows y;
  bool saturate;
};

template <class From, class To>
__global__ void __launch_bounds__(Grid::kThreads) convert(Problem problem, From from, To to) {
  await_earlier_kernels();
  ChunkPlace places[Grid::kPerThread];
  Packed<From::kBits> loaded[Grid::kPerThread];
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    places[step] = problem.grid.place(step);
    loaded[step] = load_chunk<From::kBits>(problem.x, places[step]);
  }
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    Floats values;
    from.unpack(loaded[step], values);
    if constexpr (To::kBits > 8) {  // The narrow codecs saturate by themselves.
      if (problem.saturate) {
#pragma unroll
        for (float& value : values) {
          if (fabsf(value) > float_of(To::kMaxBits))
            value = float_of((bits_of(value) & kSignBit) | To::kMaxBits);
        }
      }
    }
    store_chunk_in_pairs(problem.y, places[step], to.pack(values));
  }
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
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int from_bits = storage_bits(args->dtype);
  const int to_bits = storage_bits(args->to);
  const InputRows x = check.input("x", args->x, args->rows, args->cols, from_bits);
  const OutputRows y = check.output("y", args->y, args->rows, args->cols, to_bits);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (args->rows == 0 || args->cols == 0) return LB_OK;

  // Rows with no gaps are one long row, whose chunks stay aligned whatever the width.
  const bool gapless = args->cols % (lesser(from_bits, to_bits) == 4 ? 2 : 1) == 0 &&
                       x.pitch == row_bytes(args->cols, from_bits) &&
                       y.pitch == row_bytes(args->cols, to_bits);
  const int group = to_bits == 32 ? 2 * kChunk : kChunk;
  const Grid grid = gapless ? Grid(1, args->rows * args->cols, group) : Grid(args->rows, args->cols, group);
  const bool saturate =
      args->overflow == LB_OVERFLOW_DEFAULT ? !is_wide(args->to) : args->overflow == LB_OVERFLOW_SATURATE;
  const Problem problem{grid, x, y, saturate};

  return with_codec(args->dtype, args->round, saturate, [&]<class From>(From from) {
    const auto start = [&]<class To>(To to) {
      return launch<convert<From, To>>(grid.shape(), stream, problem, from, to);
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
