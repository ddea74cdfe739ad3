// The general kernel of transpose, for any layout. Nothing is shifted: see boxes.h.
#include "kernels/common/load_tile.h"
#include "kernels/common/lookahead.h"
#include "kernels/transpose/boxes.h"

namespace lb::ops::transpose {

template <int Bytes>
LB_DEVICE int staged_row(const Boxes& boxes, int row) {
  constexpr int kLog2Width = Bytes == 1 ? 4 : Bytes == 2 ? 3 : 2;
  return row * boxes.pitch + (row >> kLog2Width) * boxes.spare;
}

template <int Bytes>
LB_DEVICE void stage_box(const Boxes& boxes, std::uintptr_t x, uint32_t rows, uint32_t cols,
                         uint8_t* staged) {
  const Walk& walk = boxes.x_walk;
  const uint32_t step = walk.lines * boxes.x_line_rows;
  const uint64_t pitch = boxes.call.x.pitch;
#pragma unroll 1
  for (uint32_t slot = threadIdx.x; slot < walk.starts(); slot += blockDim.x) {
    uint32_t vector = slot;
    uint32_t row = walk.vectors.take_from(vector) * boxes.x_line_rows;
#pragma unroll 1
    for (std::uintptr_t start = x + row * pitch; row < rows; row += step, start += step * pitch) {
      const uint32_t bytes = (lesser(rows - row, boxes.x_line_rows) - 1) * boxes.pitch + cols * Bytes;
      const auto from_start = static_cast<int>(vector * kVectorBytes - start % kVectorBytes);
      if (from_start < static_cast<int>(bytes))
        stage_vector(staged + (staged_row<Bytes>(boxes, row) + from_start), boxes.call.x, start, from_start,
                     bytes);
    }
  }
  await_staged();
}

// Where the elements of a line of y lie in shared memory, from `start`, which may be before its first.
template <int Bytes, int Width>
LB_DEVICE void find_elements(const Boxes& boxes, uint32_t line, int start, int (&offsets)[Width]) {
  const uint32_t rows = boxes.by_rows.value;
  if (!boxes.y_is_one_line) {
    const int top = boxes.by_cols.take_from(line) * rows;
#pragma unroll
    for (int i = 0; i < Width; ++i) offsets[i] = staged_row<Bytes>(boxes, top + start + i) + line * Bytes;
    return;
  }
  // A step further on, where the start cannot be negative.
  uint32_t row = start + boxes.y_step.elements;
  uint32_t col = boxes.by_rows.take_from(row);
  uint32_t top = boxes.by_cols.take_from(col) * rows;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    offsets[i] = staged_row<Bytes>(boxes, top + row) + col * Bytes - boxes.y_step.staged_bytes;
    if (++row == rows) {
      row = 0;
      ++col;
    }
    if (col == boxes.by_cols.value) {
      col = 0;
      top += rows;
    }
  }
}

// A box's part of y. A line's vectors start from first(), and one that is cut short is left to the box below.
template <int Bytes>
struct Lines {
  static constexpr int kWidth = kVectorBytes / Bytes;
  const Boxes& boxes;
  const uint8_t* staged;
  std::uintptr_t y;
  uint32_t count;
  int length;
  int above;  // Elements that are staged, but mostly belong to the box above.

  LB_DEVICE std::uintptr_t address(uint32_t line) const { return y + uint64_t{line} * boxes.call.y.pitch; }
  LB_DEVICE int first(uint32_t line) const {
    return above - static_cast<int>(address(line) % kVectorBytes / Bytes);
  }

  LB_DEVICE void store_vectors() const {
    const Step& step = boxes.y_step;
#pragma unroll 1
    for (uint32_t slot = threadIdx.x; slot < boxes.y_walk.starts(); slot += blockDim.x) {
      uint32_t vector = slot;
      uint32_t line = boxes.y_walk.vectors.take_from(vector);
      // Lanes read different banks if their lines are a word apart in x.
      if (Bytes == 1 && step.lines > 0) line = (line & ~15U) | line % 4 * 4 | line / 4 % 4;
      int start = first(line) + vector * kWidth;
      int offsets[kWidth];
      find_elements<Bytes>(boxes, line, start, offsets);
      uint8_t* to = global_at(address(line)) + start * Bytes;
#pragma unroll 1
      for (const uint8_t* from = staged; line < count && start + kWidth <= length;
           from += step.staged_bytes) {
        if (start >= 0) {
          Packed<16> words{};
#pragma unroll
          for (int i = 0; i < kWidth; ++i)
            words.word[i * Bytes / 4] += detail::read_unit<Bytes>(from + offsets[i]) << i * Bytes % 4 * 8;
          detail::store_vectors(to, words);
        }
        line += step.lines;
        start += step.elements;
        to += step.y_bytes;
      }
    }
  }

  // The elements before each line's first whole vector, or those after its last: one to a lane.
  template <bool Heads>
  LB_DEVICE void store_ends() const {
#pragma unroll 1
    for (uint32_t line = threadIdx.x / kWidth; line < count; line += blockDim.x / kWidth) {
      const int start = Heads ? first(line) : length - ((length - first(line)) & (kWidth - 1));
      const int element = start + threadIdx.x % kWidth;
      if ((Heads ? start >= 0 : start < greater(first(line), 0)) || element < 0 || element >= length)
        continue;
      int offset[1];
      find_elements<Bytes>(boxes, line, element, offset);
      uint8_t* const to = global_at(address(line)) + element * Bytes;
      if (boxes.call.y.gapped_row_bytes != 0) prefetch_line(to);  // See store_tile.h.
      detail::write_unit<Bytes>(to, detail::read_unit<Bytes>(staged + offset[0]));
    }
  }
};

template <int Bytes>
__global__ void __launch_bounds__(Tuning::kBoxThreads, 3) in_boxes(Boxes boxes) {
  await_earlier_kernels();
  extern __shared__ uint4 vectors[];
  const Call& call = boxes.call;
  // Blocks go down x, and so along the rows of y: on an H200, that is 2 to 16 points faster than going
  // across.
  uint32_t down = blockIdx.x;
  uint32_t across = boxes.down.take_from(down);
  const auto matrix = static_cast<int64_t>(uint64_t{boxes.across.take_from(across)} * boxes.matrices);
  const auto left = static_cast<int64_t>(uint64_t{across} * boxes.cols);
  const uint32_t above = down == 0 ? 0 : boxes.overlap;
  const auto top = static_cast<int64_t>(uint64_t{down} * boxes.rows - above);
  const auto matrices = static_cast<uint32_t>(lesser<int64_t>(call.batch - matrix, boxes.matrices));
  const auto rows = static_cast<uint32_t>(lesser<int64_t>(call.rows - top, above + boxes.rows));
  const auto cols = static_cast<uint32_t>(lesser<int64_t>(call.cols - left, boxes.cols));

  const std::uintptr_t x = address_of<8 * Bytes>(call.x, {matrix * call.rows + top, left});
  uint8_t* const staged = reinterpret_cast<uint8_t*>(vectors) + x % kVectorBytes;
  stage_box<Bytes>(boxes, x, matrices * rows, cols, staged);

  const Lines<Bytes> lines{boxes,
                           staged,
                           address_of<8 * Bytes>(call.y, {matrix * call.cols + left, top}),
                           boxes.y_is_one_line ? 1 : matrices * cols,
                           static_cast<int>(boxes.y_is_one_line ? matrices * cols * rows : rows),
                           static_cast<int>(above)};
  if (down == 0 && boxes.overlap > 0) lines.template store_ends<true>();
  if (top + rows == call.rows && (boxes.overlap > 0 || rows % lines.kWidth != 0))
    lines.template store_ends<false>();
  lines.store_vectors();
}

lb_status launch_boxes(const Call& call, lb_stream stream) {
  const Boxes boxes(call);
  return with_element_bytes(call,
                            [&]<int Bytes>() { return launch<in_boxes<Bytes>>(boxes.shape, stream, boxes); });
}

}  // namespace lb::ops::transpose
