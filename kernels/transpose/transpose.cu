// docs/reference/ops/transpose.md.
#include "lastbit/kernels/transpose.h"

#include "kernels/common/batches.h"
#include "kernels/transpose/boxes.h"

namespace lb::ops::transpose {

// The length of the fewest equal parts of at most `most`, in whole steps unless it is all of `length`.
constexpr int64_t even_part(int64_t length, int64_t most, int64_t step) {
  if (length <= most) return length;
  return ceil_div(ceil_div(length, ceil_div(length, greater(most / step * step, step))), step) * step;
}

Boxes::Boxes(const Call& given) : call(given) {
  const bool few =
      call.batch * call.rows * call.cols * call.element_bytes < Tuning::kLeastBoxes * Tuning::kBoxBytes;
  const bool odd_bytes =
      call.element_bytes == 1 && (call.rows < Tuning::kTallRows || !call.x.start_on(kVectorBytes));
  shape.threads = few || odd_bytes ? Tuning::kBoxThreads / 2 : Tuning::kBoxThreads;
  choose_box(few || odd_bytes ? Tuning::kSmallBoxBytes : Tuning::kBoxBytes);
  choose_y_walk();
}

void Boxes::choose_box(int64_t room) {
  const int64_t bytes = call.element_bytes;
  const int64_t width = kVectorBytes / bytes;
  // Few rows leave room for more columns, and a few more columns are better than a second box.
  const int64_t usual_cols = lesser(Tuning::kBoxCols, Tuning::kBoxRowBytes / bytes);
  const int64_t spared_cols = (room / call.rows - 4 * kVectorBytes) / bytes;
  const int64_t most_cols = greater(spared_cols, call.cols < 2 * usual_cols ? call.cols : usual_cols);
  cols = narrow(even_part(call.cols, most_cols, 2 * width));

  // Rows are staged apart, so that no two share a vector, unless they are short and x has them closer.
  const int64_t slack = call.x.start_on(kVectorBytes) ? 0 : kVectorBytes - 1;
  const int64_t reach = cols * bytes + slack;
  int64_t apart = reach + ((call.x.pitch - reach) & (kVectorBytes - 1));
  // Lanes read several rows of a wide box at once, which must not all start in one bank.
  if (cols > 2 * usual_cols && apart % (2 * kVectorBytes) == 0) apart += kVectorBytes;
  const bool dense = cols == call.cols && call.x.pitch < lesser<int64_t>(apart, 8 * kVectorBytes);
  pitch = narrow(dense ? call.x.pitch : apart);
  // Adjacent vectors of y then come from an odd number of vectors apart, and so from different banks.
  spare = pitch / bytes % 2 == 0 ? kVectorBytes : dense ? 2 * kVectorBytes : 0;
  x_line_rows = narrow(dense ? width : 1);
  const int64_t x_vectors = ceil_div((x_line_rows - 1) * pitch + reach, kVectorBytes);
  x_walk = {Divisor(x_vectors), narrow(greater<int64_t>(shape.threads / x_vectors, 1))};

  const int64_t most_rows = room * width / (width * pitch + spare);
  const bool splits = call.rows > most_rows;
  const int64_t line_rows = 8 * width;  // Those of a cache line of y.
  overlap = narrow(call.y.start_on(kVectorBytes) ? 0 : width);
  const int64_t own_rows = most_rows - overlap;
  const int64_t part = own_rows < line_rows ? own_rows : own_rows / line_rows * line_rows;
  rows = narrow(splits ? even_part(call.rows, part, 2 * width) : call.rows);
  matrices = narrow(!splits && cols == call.cols ? even_part(call.batch, most_rows / rows, 1) : 1);
  const int64_t boxes_down = ceil_div(call.rows, rows);
  const int64_t boxes_across = ceil_div(call.cols, cols);
  down = Divisor(boxes_down);
  across = Divisor(boxes_across);
  y_is_one_line = !splits && call.y.pitch == rows * bytes && (overlap > 0 || rows < line_rows);

  const int64_t staged_rows = splits ? overlap + rows : matrices * rows;
  shape.shared_bytes = static_cast<int>(staged_rows * pitch + staged_rows / width * spare + 2 * kVectorBytes);
  shape.blocks = ceil_div(call.batch, matrices) * boxes_down * boxes_across;
}

// Vectors are placed alike if they are a multiple of `width` rows, columns or matrices apart.
void Boxes::choose_y_walk() {
  const uint32_t width = kVectorBytes / call.element_bytes;
  const uint32_t staged_width = width * pitch + spare;
  const auto at_once = [&](uint32_t starts) { return greater(shape.threads / starts, 1U); };
  by_rows = Divisor(rows);
  by_cols = Divisor(matrices > 1 ? cols : 1 << 30);
  if (!y_is_one_line && matrices == 1 && cols < 4 * width) {
    const uint32_t vectors = 8 * at_once(8 * cols);
    y_walk = {Divisor(vectors), cols};
    y_step = {0, vectors * width, vectors * staged_width};
  } else {
    const uint32_t row_vectors = narrow(ceil_div(rows, width));
    const uint32_t unit_rows = width * (matrices > 1 ? cols : 1);  // Of y.
    const uint32_t units = at_once(y_is_one_line ? unit_rows / width * rows : unit_rows * row_vectors);
    const uint32_t y_rows = units * unit_rows;
    const uint32_t staged = units * (matrices > 1 ? rows * staged_width : kVectorBytes);
    const uint32_t started_rows = lesser(y_rows, (matrices * cols / kVectorBytes + 2) * kVectorBytes);
    y_walk = y_is_one_line ? Walk{Divisor(started_rows / width * rows), 1}
                           : Walk{Divisor(row_vectors), started_rows};
    y_step = y_is_one_line ? Step{0, y_rows * rows, staged} : Step{y_rows, 0, staged};
  }
  y_step.y_bytes = uint64_t{y_step.lines} * call.y.pitch + y_step.elements * call.element_bytes;
}

lb_status run(const lb_transpose_args* given, lb_stream stream) {
  ArgumentCheck check("lb_transpose");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  const int64_t batch = args->batch;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const int bytes = args->element_bytes;
  check.extent("batch", batch);
  check.extent("rows", rows);
  check.extent("cols", cols);
  check.require(bytes == 1 || bytes == 2 || bytes == 4, "element_bytes", "1, 2 or 4");
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const InputTensor x = check.input("x", args->x, batch_rows(batch, rows), cols, 8 * bytes);
  const OutputRows y = check.output("y", args->y, batch_rows(batch, cols), rows, 8 * bytes);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (batch == 0 || rows == 0 || cols == 0) return LB_OK;

  const Call call{x, y, batch, rows, cols, bytes};
  return suits_tiles(call) ? launch_tiles(call, stream) : launch_boxes(call, stream);
}

}  // namespace lb::ops::transpose

lb_status lb_transpose(const lb_transpose_args* args, lb_stream stream) {
  return lb::ops::transpose::run(args, stream);
}
