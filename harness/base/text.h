// Formatting for messages and reports, and the error that bad input raises.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "reference/format.h"

namespace lastbit {

namespace detail {
std::string format_text(fmt::string_view pattern, fmt::format_args args);
}

// fmt::format, with its machinery compiled once instead of in every file.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return detail::format_text(pattern, fmt::make_format_args(args...));
}

// The run cannot go ahead: bad usage, a bad file, a backend that cannot run. A wrong kernel is never one.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(text(pattern, args...));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// The `name` of each item.
template <class Range>
std::vector<std::string> names_of(const Range& items) {
  std::vector<std::string> names;
  names.reserve(std::size(items));
  for (const auto& item : items) names.emplace_back(item.name);
  return names;
}

// Keeps empty parts.
std::vector<std::string> split(std::string_view whole, char separator);

// Splits at white space.
std::vector<std::string> words_of(std::string_view whole);

std::string lower_case(std::string_view word);

std::string with_commas(std::int64_t number);                    // "1,000"
std::string counted(std::int64_t count, std::string_view noun);  // "1 case", "1,000 cases"

std::string hex_digits(const Format& format, Code code);     // "3f80"
std::string describe_value(double value);                    // "1.0625001"
std::string describe_code(const Format& format, Code code);  // "0x3f80 (1)"

// One word for a POSIX shell, whatever it holds.
std::string shell_quote(std::string_view word);

// Valid UTF-8 with no control characters but newline, for a terminal or XML.
std::string printable(std::string_view raw);

}  // namespace lastbit
