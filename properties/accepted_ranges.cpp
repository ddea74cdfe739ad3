#include "properties/accepted_ranges.h"

#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"

namespace lastbit {
namespace {

class AcceptedRow {
 public:
  AcceptedRow(const ReferenceOutput& output, int64_t line, Expected& expected)
      : output_(output),
        expected_(expected),
        format_(expected.codes().format()),
        line_(line),
        cols_(expected.codes().shape().cols),
        lows_(cols_),
        highs_(cols_),
        owns_(cols_),
        may_be_nan_(cols_),
        codes_(3 * cols_) {
    for (int64_t col = 0; col < cols_; ++col) read(col);
    encode(format_, lows_, Overflow::special, std::span(codes_).subspan(0, cols_));
    encode(format_, highs_, Overflow::special, std::span(codes_).subspan(cols_, cols_));
    encode(format_, owns_, Overflow::special, std::span(codes_).subspan(2 * cols_, cols_));
  }

  void set(int64_t col, const Tensor* before) const {
    const int64_t at = line_ * cols_ + col;
    const Code low = codes_[col];
    const Code high = codes_[cols_ + col];
    const Code own = codes_[2 * cols_ + col];
    if (!output_.kept.empty() && output_.kept[at]) return expected_.keeps(line_, col, before->at(line_, col));
    if ((!output_.unjudged.empty() && output_.unjudged[at]) || is_beyond_format(col) ||
        is_too_wide(col, low, high))
      return expected_.anything(line_, col, own);
    if (std::isnan(lows_[col])) return expected_.exactly(line_, col, own);
    expected_.within(line_, col, own, low, high);
    if (may_be_nan_[col] != 0 && format_.has_nan()) expected_.or_exactly(line_, col, format_.nan_code());
  }

 private:
  void read(int64_t col) {
    const double value = output_.values[line_ * cols_ + col];
    const ref::Interval range = output_.ranges.empty() ? ref::Interval{value, value}
                                                       : ref::unpack(output_.ranges[line_ * cols_ + col]);
    lows_[col] = range.low;
    highs_[col] = range.high;
    may_be_nan_[col] = range.may_be_nan ? 1 : 0;
    // The plain value is accepted too, and may follow from another scale than the kernel's.
    const bool fits = std::isnan(value) ? range.may_be_nan : range.low <= value && value <= range.high;
    owns_[col] = fits ? value : value > range.high ? range.high : range.low;
    for (const double end : {range.low, range.high}) {
      if (std::isfinite(end)) largest_ = std::max(largest_, std::abs(end));
    }
  }

  // An int64 tensor holds only what an int32 does, and an integer has no NaN.
  bool is_beyond_format(int64_t col) const {
    return format_.is_integer() && (may_be_nan_[col] != 0 || highs_[col] > max_finite(format_) ||
                                    lows_[col] < -1 - max_finite(format_));
  }

  // Two neighbouring codes are as tight as a range can be, however coarse the format.
  bool is_too_wide(int64_t col, Code low, Code high) const {
    if (!(highs_[col] - lows_[col] > largest_ / 4)) return false;
    return is_nan(format_, low) || is_nan(format_, high) ||
           ordinal(format_, high) - ordinal(format_, low) > 1;
  }

  const ReferenceOutput& output_;
  Expected& expected_;
  const Format& format_;
  int64_t line_;
  int64_t cols_;
  std::vector<double> lows_;
  std::vector<double> highs_;
  std::vector<double> owns_;
  std::vector<std::uint8_t> may_be_nan_;
  std::vector<Code> codes_;
  // Its least value keeps a row of zeros judged, whose ranges allow for flushed subnormals.
  double largest_ = 0x1p-100;
};

}  // namespace

void accept_ranges(const ReferenceOutput& output, const Tensor* before, Expected& expected) {
  const Shape& shape = expected.codes().shape();
  parallel_for(shape.filled_lines(), shape.cols, [&](int64_t line) {
    const AcceptedRow row(output, line, expected);
    for (int64_t col = 0; col < shape.cols; ++col) row.set(col, before);
  });
}

}  // namespace lastbit
