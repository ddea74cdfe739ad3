#include "properties/accepted_ranges.h"

#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"

namespace lastbit {
namespace {

// Some whole rows of an output. Many short ones go together, since codes are made fastest in bulk.
class AcceptedRows {
 public:
  AcceptedRows(const ReferenceOutput& output, int64_t first_line, int64_t lines, Expected& expected)
      : output_(output),
        expected_(expected),
        format_(expected.codes().format()),
        cols_(expected.codes().shape().cols),
        first_(first_line * cols_),
        count_(lines * cols_),
        values_(3 * count_),
        codes_(3 * count_) {
    for (int64_t i = 0; i < count_; ++i) {
      const ref::Interval range = range_at(i);
      const double value = output_.values[first_ + i];
      values_[3 * i] = range.low;
      values_[3 * i + 1] = range.high;
      // The plain value is accepted too, and may follow from another scale than the kernel's.
      values_[3 * i + 2] = range.holds(value) ? value : value > range.high ? range.high : range.low;
    }
    encode(format_, values_, Overflow::special, codes_);
  }

  void set_all(const Tensor* before) const {
    for (int64_t start = 0; start < count_; start += cols_) {
      const int64_t line = (first_ + start) / cols_;
      const double widest = largest_in_row(start) / 4;
      for (int64_t col = 0; col < cols_; ++col) {
        if (!output_.kept.empty() && output_.kept[first_ + start + col]) {
          expected_.keeps(line, col, before->at(line, col));
        } else {
          set(line, col, start + col, widest);
        }
      }
    }
  }

 private:
  ref::Interval range_at(int64_t i) const {
    const double value = output_.values[first_ + i];
    return output_.ranges.empty() ? ref::Interval{value, value} : ref::unpack(output_.ranges[first_ + i]);
  }

  double largest_in_row(int64_t start) const {
    double largest = 0x1p-100;  // So a row of zeros is judged, whose ranges allow for flushed subnormals.
    for (int64_t i = start; i < start + cols_; ++i) {
      for (const double end : {values_[3 * i], values_[3 * i + 1]})
        largest = std::isfinite(end) ? std::max(largest, std::abs(end)) : largest;
    }
    return largest;
  }

  void set(int64_t line, int64_t col, int64_t i, double widest) const {
    const ref::Interval range = range_at(i);
    const Code low = codes_[3 * i];
    const Code high = codes_[3 * i + 1];
    const Code own = codes_[3 * i + 2];
    const bool is_wide = range.high - range.low > widest && !are_neighbours(low, high);
    if (is_wide || (!output_.unjudged.empty() && output_.unjudged[first_ + i]) || is_beyond_format(range))
      return expected_.anything(line, col, own);
    if (range.must_be_nan()) return expected_.exactly(line, col, own);
    expected_.within(line, col, own, low, high);
    if (range.may_be_nan && format_.has_nan()) expected_.or_exactly(line, col, format_.nan_code());
  }

  // An int64 tensor holds only what an int32 does, and an integer has no NaN.
  bool is_beyond_format(const ref::Interval& range) const {
    if (!format_.is_integer()) return false;
    const double most = format_.max_code();
    return range.holds_nan() || range.high > most || range.low < -1 - most;
  }

  // That is as tight as a range can be, however coarse the format.
  bool are_neighbours(Code low, Code high) const {
    return !is_nan(format_, low) && !is_nan(format_, high) &&
           ordinal(format_, high) - ordinal(format_, low) <= 1;
  }

  const ReferenceOutput& output_;
  Expected& expected_;
  const Format& format_;
  int64_t cols_;
  int64_t first_;
  int64_t count_;
  std::vector<double> values_;  // For each element: its low end, its high end, and the reference's own.
  std::vector<Code> codes_;     // Likewise.
};

}  // namespace

void accept_ranges(const ReferenceOutput& output, const Tensor* before, Expected& expected) {
  constexpr int64_t kElementsAtOnce = 2048;
  const Shape& shape = expected.codes().shape();
  if (shape.elements() == 0) return;
  const int64_t lines = ceil_div(kElementsAtOnce, shape.cols);
  parallel_for(ceil_div(shape.lines(), lines), lines * shape.cols, [&](int64_t part) {
    AcceptedRows(output, part * lines, std::min(lines, shape.lines() - part * lines), expected)
        .set_all(before);
  });
}

}  // namespace lastbit
