// What an op's description says about the outputs of one call: for each element, the reference's code, and
// which other codes are accepted. Different lines may be set from different threads.
#pragma once

#include <mutex>

#include "harness/tensor.h"

namespace lastbit {

class Expected {
 public:
  Expected(const Format& format, const Shape& shape, bool nan_bits_matter);

  // Unless NaN bits matter, any NaN matches any other.
  void exactly(int64_t line, int64_t col, Code code) { set(line, col, code, Rule::exact); }

  // Any code from `low` to `high` by value, and either zero if the range holds 0.
  void within(int64_t line, int64_t col, Code code, Code low, Code high);

  // `code` is what our kernels write, but the op leaves the element open.
  void anything(int64_t line, int64_t col, Code code) { set(line, col, code, Rule::anything); }

  // The call must not write this output at all.
  void untouched();

  bool must_be_untouched() const { return untouched_; }
  const Tensor& codes() const { return codes_; }
  bool accepts(int64_t line, int64_t col, Code code) const;
  std::string describe(int64_t line, int64_t col) const;

  // Throws if the description forgot an element, which would otherwise pass unjudged.
  void require_complete(std::string_view name) const;

  // How many elements accept any code.
  int64_t count_open() const;

 private:
  enum class Rule : std::uint8_t { unset, exact, range, anything };
  struct Range {
    Code low;
    Code high;
  };

  int64_t index(int64_t line, int64_t col) const { return line * codes_.shape().cols + col; }
  void set(int64_t line, int64_t col, Code code, Rule rule) {
    codes_.set(line, col, code);
    rules_[index(line, col)] = rule;
  }

  Tensor codes_;
  std::vector<Rule> rules_;
  std::vector<Range> ranges_;  // Allocated by the first within().
  std::once_flag ranges_allocated_;
  bool nan_bits_matter_;
  bool untouched_ = false;
};

class Want {
 public:
  void add(const std::string& name, const Format& format, const Shape& shape, bool nan_bits_matter) {
    outputs_.try_emplace(name, format, shape, nan_bits_matter);
  }
  Expected& operator[](const std::string& name) { return outputs_.at(name); }
  const Expected& operator[](const std::string& name) const { return outputs_.at(name); }

 private:
  std::map<std::string, Expected> outputs_;
};

}  // namespace lastbit
