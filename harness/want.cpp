#include "harness/want.h"

#include <algorithm>

#include "harness/text.h"

namespace lastbit {
namespace {

bool has_spare_bits_set(const Format& format, Code code) {
  return (code & ~(format.magnitude_mask() | format.sign_bit())) != 0;
}

}  // namespace

Expected::Expected(const Format& format, const Shape& shape, bool nan_bits_matter)
    : codes_(format, shape), rules_(shape.elements()), nan_bits_matter_(nan_bits_matter) {}

void Expected::within(int64_t line, int64_t col, Code code, Code low, Code high) {
  std::call_once(ranges_allocated_, [&] { ranges_.resize(rules_.size()); });
  ranges_[index(line, col)] = {low, high};
  set(line, col, code, Rule::range);
}

void Expected::untouched() {
  untouched_ = true;
  std::ranges::fill(rules_, Rule::exact);
}

bool Expected::accepts(int64_t line, int64_t col, Code code) const {
  const Format& format = codes_.format();
  const Code wanted = codes_.at(line, col);
  const Rule rule = rules_[index(line, col)];
  if (code == wanted || rule == Rule::anything) return true;
  if (is_nan(format, code)) return !nan_bits_matter_ && is_nan(format, wanted);
  if (rule != Rule::range || has_spare_bits_set(format, code)) return false;
  const Range range = ranges_[index(line, col)];
  return ordinal(format, range.low) <= ordinal(format, code) &&
         ordinal(format, code) <= ordinal(format, range.high);
}

std::string Expected::describe(int64_t line, int64_t col) const {
  const Format& format = codes_.format();
  if (rules_[index(line, col)] != Rule::range) return describe_code(format, codes_.at(line, col));
  const Range range = ranges_[index(line, col)];
  return text("{} to {}", describe_code(format, range.low), describe_code(format, range.high));
}

void Expected::require_complete(std::string_view name) const {
  static_assert(sizeof(Rule) == 1 && Rule{} == Rule::unset);
  if (!rules_.empty() && std::memchr(rules_.data(), 0, rules_.size()) != nullptr) {
    throw std::logic_error(text("the op's description leaves part of {} without an expectation", name));
  }
}

int64_t Expected::count_open() const { return std::ranges::count(rules_, Rule::anything); }

}  // namespace lastbit
