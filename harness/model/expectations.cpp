#include "harness/model/expectations.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"

namespace lastbit {
namespace {

bool has_spare_bits_set(const Format& format, Code code) {
  return (code & ~(format.magnitude_mask() | format.sign_bit())) != 0;
}

}  // namespace

Expected::Expected(const Format& format, const Shape& shape, bool nan_bits_matter)
    : codes_(format, shape), rules_(shape.elements()), nan_bits_matter_(nan_bits_matter) {}

void Expected::exactly(Strip strip, std::span<const Code> codes) {
  codes_.set(strip, codes);
  Rule* const first = rules_.begin() + index(strip.line, strip.col);
  if (strip.down) {
    for (int64_t i = 0; i < std::ssize(codes); ++i) first[index(i, 0)] = Rule::exact;
  } else {
    std::fill_n(first, codes.size(), Rule::exact);
  }
}

void Expected::within(int64_t line, int64_t col, Code code, Code low, Code high) {
  std::call_once(ranges_allocated_, [&] { ranges_ = ZeroedArray<Range>(rules_.size()); });
  ranges_[index(line, col)] = {low, high};
  set(line, col, code, Rule::range);
}

void Expected::within_keeping_sign(int64_t line, int64_t col, Code code, Code low, Code high) {
  within(line, col, code, low, high);
  rules_[index(line, col)] = Rule::signed_range;
}

void Expected::open_within(int64_t line, int64_t col, Code code, Code low, Code high) {
  within(line, col, code, low, high);
  rules_[index(line, col)] = Rule::open_range;
}

void Expected::set_second(int64_t line, int64_t col, Choice choice) {
  std::call_once(seconds_allocated_, [&] { seconds_ = ZeroedArray<Choice>(rules_.size()); });
  seconds_[index(line, col)] = choice;
}

void Expected::untouched() {
  untouched_ = true;
  std::ranges::fill(rules_, Rule::exact);
}

void Expected::insert(int64_t first_line, const Expected& part) {
  untouched_ = part.untouched_;
  if (part.rules_.empty()) return;
  const int64_t first = index(first_line, 0);
  std::ranges::copy(part.codes_.bytes(), codes_.row(first_line).data());
  std::ranges::copy(part.rules_, rules_.begin() + first);
  if (!part.ranges_.empty()) {
    std::call_once(ranges_allocated_, [&] { ranges_ = ZeroedArray<Range>(rules_.size()); });
    std::ranges::copy(part.ranges_, ranges_.begin() + first);
  }
  if (!part.seconds_.empty()) {
    std::call_once(seconds_allocated_, [&] { seconds_ = ZeroedArray<Choice>(rules_.size()); });
    std::ranges::copy(part.seconds_, seconds_.begin() + first);
  }
}

Expected::Choice Expected::first_choice(int64_t line, int64_t col) const {
  const Rule rule = rules_[index(line, col)];
  if (rule == Rule::range || rule == Rule::signed_range || rule == Rule::open_range)
    return {rule, ranges_[index(line, col)]};
  return {rule, {codes_.at(line, col), codes_.at(line, col)}};
}

Expected::Choice Expected::second_choice(int64_t line, int64_t col) const {
  return seconds_.empty() ? Choice{} : seconds_[index(line, col)];
}

bool Expected::allows(Choice choice, Code code) const {
  const Format& format = codes_.format();
  const auto [low, high] = choice.range;
  if (choice.rule == Rule::unset) return false;
  if (choice.rule == Rule::not_finite) return !std::isfinite(decode(format, code));
  if (choice.rule == Rule::exact) {
    return code == low || (!nan_bits_matter_ && is_nan(format, code) && is_nan(format, low));
  }
  return !is_nan(format, code) && !has_spare_bits_set(format, code) &&
         ordinal(format, low) <= ordinal(format, code) && ordinal(format, code) <= ordinal(format, high);
}

bool Expected::accepts(int64_t line, int64_t col, Code code) const {
  const Code wanted = codes_.at(line, col);
  const Rule rule = rules_[index(line, col)];
  if (rule == Rule::kept) return code == wanted;
  if (code == wanted || rule == Rule::anything || allows({Rule::exact, {wanted, wanted}}, code)) return true;
  const bool sign_fits = rule != Rule::signed_range || ((code ^ wanted) & codes_.format().sign_bit()) == 0;
  return (sign_fits && allows(first_choice(line, col), code)) || allows(second_choice(line, col), code);
}

std::string Expected::describe(Choice choice) const {
  if (choice.rule == Rule::not_finite) return "NaN or Inf";
  std::string low = describe_code(codes_.format(), choice.range.low);
  if (choice.rule == Rule::kept) return low + ", as it was before the call";
  if (choice.range.low == choice.range.high) return low;
  return text("{} to {}", low, describe_code(codes_.format(), choice.range.high));
}

std::string Expected::describe(int64_t line, int64_t col) const {
  const Choice second = second_choice(line, col);
  return describe(first_choice(line, col)) + (second.rule == Rule::unset ? "" : ", or " + describe(second));
}

void Expected::require_complete(std::string_view name) const {
  static_assert(sizeof(Rule) == 1 && Rule{} == Rule::unset);
  if (!rules_.empty() && std::memchr(rules_.begin(), 0, rules_.size()) != nullptr) {
    throw std::logic_error(text("the op's description leaves part of {} without an expectation", name));
  }
}

int64_t Expected::count_open() const {
  return std::ranges::count_if(rules_, [](Rule rule) { return is_open(rule); });
}

std::optional<int64_t> Expected::count_pinned() const {
  if (ranges_.empty()) return std::nullopt;
  const auto is_narrow = [&](Choice choice) {
    const auto [low, high] = choice.range;
    return !is_open(choice.rule) &&
           (low == high || ordinal(codes_.format(), high) - ordinal(codes_.format(), low) <= 1);
  };
  int64_t pinned = 0;
  codes_.for_each([&](int64_t line, int64_t col) {
    pinned += is_narrow(first_choice(line, col)) && is_narrow(second_choice(line, col)) ? 1 : 0;
  });
  return pinned;
}

}  // namespace lastbit
