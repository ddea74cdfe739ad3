#include "harness/model/tensor.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "harness/base/text.h"

namespace lastbit {
namespace {

std::string join_numbers(const std::vector<int64_t>& numbers, std::string_view separator) {
  std::vector<std::string> parts(numbers.size());
  std::ranges::transform(numbers, parts.begin(), [](int64_t number) { return std::to_string(number); });
  return join(parts, separator);
}

// Two loops, since the one along a row can be vectorized.
template <class Word, class Visit>
void each_offset(const Strip& strip, std::size_t pitch, std::size_t count, const Visit& visit) {
  if (strip.down) {
    for (std::size_t i = 0; i < count; ++i) visit(i, i * pitch);
  } else {
    for (std::size_t i = 0; i < count; ++i) visit(i, i * sizeof(Word));
  }
}

}  // namespace

Shape Shape::from_dims(const std::vector<int64_t>& dims) {
  const int rank = static_cast<int>(dims.size());
  if (rank < 1 || rank > kMaxRank) fail("a tensor has 1 to {} dimensions, and not {}", kMaxRank, rank);
  Shape shape{rank, 1, rank > 1 ? dims[rank - 2] : 1, dims.back()};
  for (int i = 0; i < rank - 2; ++i) {
    if (__builtin_mul_overflow(shape.batch, dims[i], &shape.batch))
      fail("a tensor of {} is too large", join_numbers(dims, "x"));
    if (rank > 3) shape.outer[i] = dims[i];
  }
  return shape;
}

int64_t Shape::extent(int dimension) const {
  if (dimension >= rank - 2) return dimension == rank - 1 ? cols : rows;
  return rank == 3 ? batch : outer[dimension];
}

std::vector<int64_t> Shape::dims() const {
  std::vector<int64_t> all(rank);
  for (int i = 0; i < rank; ++i) all[i] = extent(i);
  return all;
}

std::vector<int64_t> Shape::index_of(int64_t line, int64_t col) const {
  std::vector<int64_t> index(rank, col);
  for (int i = rank - 2; i >= 0; --i) {
    index[i] = i == 0 ? line : line % extent(i);
    if (i > 0) line /= extent(i);
  }
  return index;
}

int64_t Shape::line_of(const std::vector<int64_t>& index) const {
  int64_t line = 0;
  for (int i = 0; i + 1 < rank; ++i) line = line * extent(i) + index[i];
  return line;
}

std::string Shape::describe() const { return join_numbers(dims(), "x"); }

std::string Shape::describe_index(int64_t line, int64_t col) const {
  return "[" + join_numbers(index_of(line, col), ", ") + "]";
}

void require_fits(const Format& format, const Shape& shape) {
  static const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const double lines = static_cast<double>(shape.batch) * static_cast<double>(shape.rows);
  const double bytes = lines * static_cast<double>(shape.cols) * format.storage_bits / 8;
  // A check holds each tensor several times: as given, as laid out, as expected and as returned.
  if (lines > pow2(60) || bytes > memory / 4) {
    fail("a {} tensor of {} takes {:.1f} GB, and the limit here is {:.1f} GB, a quarter of the memory",
         shape.describe(), format.name, bytes / 1e9, memory / 4e9);
  }
}

Tensor::Tensor(const Format& format, const Shape& shape)
    : format_(&format), shape_(shape), pitch_(row_bytes(format, shape.cols)) {
  require_fits(format, shape);
  bytes_ = ZeroedArray<std::uint8_t>(shape.lines() * pitch_);
}

std::optional<int64_t> Tensor::stray_value(int64_t line, int64_t col) const {
  const Code code = at(line, col);
  if (code > format_->storage_mask()) return code;
  if (format_->storage_bits < 64) return std::nullopt;
  const auto whole = read<int64_t>(&row(line)[8 * col]);
  return whole == static_cast<std::int32_t>(code) ? std::nullopt : std::optional(whole);
}

void Tensor::get(Strip strip, std::span<Code> codes) const {
  const auto as = [&]<class Word>(Word /*of this width*/) {
    const std::uint8_t* const first = bytes_.begin() + strip.line * pitch_ + strip.col * sizeof(Word);
    each_offset<Word>(strip, pitch_, codes.size(),
                      [&](std::size_t i, std::size_t offset) { codes[i] = read<Word>(first + offset); });
  };
  switch (format_->storage_bits) {
    case 8: return as(std::uint8_t{});
    case 16: return as(std::uint16_t{});
    case 32: return as(std::uint32_t{});
    default:
      for (int64_t i = 0; i < std::ssize(codes); ++i) codes[i] = at(strip.line_at(i), strip.col_at(i));
  }
}

void Tensor::set(Strip strip, std::span<const Code> codes) {
  const auto as = [&]<class Word>(Word /*of this width*/) {
    std::uint8_t* const first = bytes_.begin() + strip.line * pitch_ + strip.col * sizeof(Word);
    each_offset<Word>(strip, pitch_, codes.size(), [&](std::size_t i, std::size_t offset) {
      const auto word = static_cast<Word>(codes[i]);
      std::memcpy(first + offset, &word, sizeof word);
    });
  };
  switch (format_->storage_bits) {
    case 8: return as(std::uint8_t{});
    case 16: return as(std::uint16_t{});
    case 32: return as(std::uint32_t{});
    default:
      for (int64_t i = 0; i < std::ssize(codes); ++i) set(strip.line_at(i), strip.col_at(i), codes[i]);
  }
}

void Tensor::get_values(Strip strip, std::span<double> values) const {
  std::array<Code, 32> room;
  for (int64_t done = 0; done < std::ssize(values); done += std::ssize(room)) {
    const std::span<Code> codes(room.data(), std::min(room.size(), values.size() - done));
    get({strip.line_at(done), strip.col_at(done), strip.down}, codes);
    decode(*format_, codes, values.subspan(done));
  }
}

}  // namespace lastbit
