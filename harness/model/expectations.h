// What an op's description says about the outputs of one call: for each element, the reference's code, and
// which other codes are accepted. Different lines may be set from different threads.
#pragma once

#include <mutex>
#include <optional>

#include "harness/model/tensor.h"

namespace lastbit {

class Expected {
 public:
  Expected(const Format& format, const Shape& shape, bool nan_bits_matter);

  // Unless NaN bits matter, any NaN matches any other.
  void exactly(int64_t line, int64_t col, Code code) { set(line, col, code, Rule::exact); }
  void exactly(Strip strip, std::span<const Code> codes);

  // These very bits, even of a NaN: the call leaves the element alone.
  void keeps(int64_t line, int64_t col, Code code) { set(line, col, code, Rule::kept); }

  // Any code from `low` to `high` by value, and either zero if the range holds 0.
  void within(int64_t line, int64_t col, Code code, Code low, Code high);

  // As within(), where the sign bit carries a meaning: it must be that of `code`, even on a zero.
  void within_keeping_sign(int64_t line, int64_t col, Code code, Code low, Code high);

  // A second choice beside the one given above, as in "kept or dropped". An element has at most one.
  void or_exactly(int64_t line, int64_t col, Code code) {
    set_second(line, col, {Rule::exact, {code, code}});
  }
  void or_within(int64_t line, int64_t col, Code low, Code high) {
    set_second(line, col, {Rule::range, {low, high}});
  }
  // NaN or either Inf, where a step on the way may overflow.
  void or_not_finite(int64_t line, int64_t col) { set_second(line, col, {Rule::not_finite, {}}); }

  // `code` is what our kernels write, but the op leaves the element open.
  void anything(int64_t line, int64_t col, Code code) { set(line, col, code, Rule::anything); }

  // As within(), where only an invariant of the op bounds the element, so that it still counts as open.
  void open_within(int64_t line, int64_t col, Code code, Code low, Code high);

  // The call must not write this output at all.
  void untouched();

  // All that `part` says, for the lines from `first_line` on.
  void insert(int64_t first_line, const Expected& part);

  bool must_be_untouched() const { return untouched_; }
  const Tensor& codes() const { return codes_; }
  Tensor take_codes() && { return std::move(codes_); }
  bool accepts(int64_t line, int64_t col, Code code) const;
  bool is_open(int64_t line, int64_t col) const { return is_open(rules_[index(line, col)]); }
  std::string describe(int64_t line, int64_t col) const;

  // Throws if the description forgot an element, which would otherwise pass unjudged.
  void require_complete(std::string_view name) const;

  // How many elements accept any code, or any that the op could ever give.
  int64_t count_open() const;

  // How many elements accept one or two values (for each choice, if there are two). Nothing if no element has
  // a range.
  std::optional<int64_t> count_pinned() const;

 private:
  enum class Rule : std::uint8_t {
    unset,
    exact,
    kept,
    range,
    signed_range,
    not_finite,
    open_range,
    anything
  };
  struct Range {
    Code low;
    Code high;
  };
  struct Choice {
    Rule rule;
    Range range;  // Of one code, unless the rule is a range.
  };

  static bool is_open(Rule rule) { return rule == Rule::open_range || rule == Rule::anything; }
  Choice first_choice(int64_t line, int64_t col) const;
  Choice second_choice(int64_t line, int64_t col) const;
  void set_second(int64_t line, int64_t col, Choice choice);
  bool allows(Choice choice, Code code) const;
  std::string describe(Choice choice) const;

  int64_t index(int64_t line, int64_t col) const { return line * codes_.shape().cols + col; }
  void set(int64_t line, int64_t col, Code code, Rule rule) {
    codes_.set(line, col, code);
    rules_[index(line, col)] = rule;
  }

  Tensor codes_;
  ZeroedArray<Rule> rules_;
  ZeroedArray<Range> ranges_;  // Allocated by the first within().
  std::once_flag ranges_allocated_;
  ZeroedArray<Choice> seconds_;  // Allocated by the first second choice.
  std::once_flag seconds_allocated_;
  bool nan_bits_matter_;
  bool untouched_ = false;
};

class Expectations {
 public:
  void add(const std::string& name, const Format& format, const Shape& shape, bool nan_bits_matter) {
    outputs_.try_emplace(name, format, shape, nan_bits_matter);
  }
  Expected& operator[](const std::string& name) { return outputs_.at(name); }
  const Expected& operator[](const std::string& name) const { return outputs_.at(name); }

  // The outputs break a condition that no single element shows.
  void reject(std::string why) { objections_.push_back(std::move(why)); }
  const std::vector<std::string>& objections() const { return objections_; }

 private:
  std::vector<std::string> objections_;
  std::map<std::string, Expected> outputs_;
};

}  // namespace lastbit
