// A dense tensor of codes in host memory. A batch is a run of rows, so elements are addressed by `line`
// (batch * rows + row) and column.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/base/zeroed_array.h"
#include "reference/format.h"

namespace lastbit {

using std::int64_t;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// The bytes of a row of `cols` elements. A row starts on a byte.
constexpr int64_t row_bytes(const Format& format, int64_t cols) {
  return ceil_div(cols * format.storage_bits, 8);
}

// What addresses and pitches are aligned to.
constexpr int64_t unit_bytes(const Format& format) { return row_bytes(format, 1); }

inline constexpr int kMaxRank = 6;

struct Shape {
  int rank = 2;  // How many of the extents, counted from the last, a file or a report shows.
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t cols = 1;
  // Above rank 3: the leading extents, whose product is `batch`. Otherwise zeros.
  std::array<int64_t, kMaxRank - 2> outer = {};

  static Shape of(int64_t cols) { return {1, 1, 1, cols}; }
  static Shape of(int64_t rows, int64_t cols) { return {2, 1, rows, cols}; }
  static Shape of(int64_t batch, int64_t rows, int64_t cols) { return {3, batch, rows, cols}; }
  static Shape from_dims(const std::vector<int64_t>& dims);  // Throws unless there are 1 to kMaxRank.

  int64_t lines() const { return batch * rows; }
  int64_t elements() const { return lines() * cols; }
  // Loops run to this, so that 2^40 empty rows take no time.
  int64_t filled_lines() const { return cols == 0 ? 0 : lines(); }

  int64_t extent(int dimension) const;  // The outermost is 0.
  std::vector<int64_t> dims() const;
  // Between a line and column, and an index in the tensor's own dimensions.
  std::vector<int64_t> index_of(int64_t line, int64_t col) const;
  int64_t line_of(const std::vector<int64_t>& index) const;

  std::string describe() const;                                 // "37x100"
  std::string describe_index(int64_t line, int64_t col) const;  // "[3, 99]"
  bool operator==(const Shape&) const = default;
};

// Throws unless a tensor of this shape can be indexed and comfortably fits in this machine's memory.
void require_fits(const Format& format, const Shape& shape);

// Neighbouring elements from [line, col] on: along that row, or down that column.
struct Strip {
  int64_t line;
  int64_t col;
  bool down = false;

  int64_t line_at(int64_t position) const { return down ? line + position : line; }
  int64_t col_at(int64_t position) const { return down ? col : col + position; }
};

class Tensor {
 public:
  Tensor(const Format& format, const Shape& shape);  // All bits zero.

  const Format& format() const { return *format_; }
  const Shape& shape() const { return shape_; }

  std::span<std::uint8_t> bytes() { return bytes_; }
  std::span<const std::uint8_t> bytes() const { return bytes_; }
  std::span<std::uint8_t> row(int64_t line) { return bytes().subspan(line * pitch_, pitch_); }
  std::span<const std::uint8_t> row(int64_t line) const { return bytes().subspan(line * pitch_, pitch_); }

  Code at(int64_t line, int64_t col) const {
    const std::uint8_t* start = bytes_.begin() + line * pitch_;
    switch (format_->storage_bits) {
      case 4: return start[col / 2] >> (col % 2 * 4) & 0xFU;
      case 8: return start[col];
      case 16: return read<std::uint16_t>(start + 2 * col);
      case 32: return read<std::uint32_t>(start + 4 * col);
      default: return read<std::uint32_t>(start + 8 * col);
    }
  }

  void set(int64_t line, int64_t col, Code code) {
    std::uint8_t* start = bytes_.begin() + line * pitch_;
    switch (format_->storage_bits) {
      case 4: start[col / 2] = (start[col / 2] & (0xF0U >> (col % 2 * 4))) | code << (col % 2 * 4); break;
      case 8: start[col] = static_cast<std::uint8_t>(code); break;
      case 16: std::memcpy(start + 2 * col, &code, 2); break;
      case 32: std::memcpy(start + 4 * col, &code, 4); break;
      default:
        const int64_t extended = static_cast<std::int32_t>(code);
        std::memcpy(start + 8 * col, &extended, 8);
    }
  }

  double value(int64_t line, int64_t col) const { return decode(*format_, at(line, col)); }

  // An int64 or a bool as it is in memory, if that is no code of its format.
  std::optional<int64_t> stray_value(int64_t line, int64_t col) const;

  // As at(), set() and value() on each element of a strip as long as the span, and several times faster.
  void get(Strip strip, std::span<Code> codes) const;
  void set(Strip strip, std::span<const Code> codes);
  void get_values(Strip strip, std::span<double> values) const;

  // Calls visit(line, col) for each element, in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t line = 0; line < shape_.filled_lines(); ++line) {
      for (int64_t col = 0; col < shape_.cols; ++col) visit(line, col);
    }
  }

  // Sets each element to make(line, col), in row-major order.
  template <class Make>
  void generate(const Make& make) {
    for_each([&](int64_t line, int64_t col) { set(line, col, make(line, col)); });
  }

  // Whether each row ends in half a byte that holds no element.
  bool has_spare_nibble() const { return format_->storage_bits == 4 && shape_.cols % 2 == 1; }

  bool operator==(const Tensor& other) const = default;

 private:
  static_assert(std::endian::native == std::endian::little);

  template <class Word>
  static Word read(const std::uint8_t* at) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    return word;
  }

  const Format* format_;
  Shape shape_;
  int64_t pitch_;
  ZeroedArray<std::uint8_t> bytes_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace lastbit
