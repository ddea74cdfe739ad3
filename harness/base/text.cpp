#include "harness/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace lastbit {
namespace {

// The length of the well-formed UTF-8 sequence that `rest` starts with, or 0.
std::size_t utf8_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > rest.size()) return 0;
  std::uint32_t point = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((rest[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (rest[i] & 0x3F);
  }
  const std::uint32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool forbidden = (point >= 0xD800 && point <= 0xDFFF) || point == 0xFFFE || point == 0xFFFF;
  return point >= least && point <= 0x10FFFF && !forbidden ? length : 0;
}

}  // namespace

std::string detail::format_text(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string whole;
  for (const std::string& part : parts) {
    if (&part != parts.data()) whole += separator;
    whole += part;
  }
  return whole;
}

std::vector<std::string> split(std::string_view whole, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : whole) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::vector<std::string> words_of(std::string_view whole) {
  std::string spaced(whole);
  std::ranges::replace_if(spaced, [](unsigned char c) { return std::isspace(c) != 0; }, ' ');
  std::vector<std::string> words = split(spaced, ' ');
  std::erase(words, "");
  return words;
}

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return text("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string hex_digits(const Format& format, Code code) {
  return text("{:0{}x}", code, (format.code_bits + 3) / 4);
}

std::string describe_value(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Inf" : "-Inf";
  const auto narrow = static_cast<float>(value);
  return narrow == value ? text("{}", narrow) : text("{}", value);
}

std::string describe_code(const Format& format, Code code) {
  const double value = decode(format, code);
  const bool as_power = format.kind == Format::Kind::power_of_two && !std::isnan(value);
  return text("0x{} ({})", hex_digits(format, code),
              as_power ? text("2^{}", floor_log2(value)) : describe_value(value));
}

std::string shell_quote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./=,:+@").find(static_cast<char>(c)) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  // A report would not show such bytes as they are, so the shell makes them. It would drop a last newline.
  if ((printable(word) != word || word.find('\n') != std::string_view::npos) && !word.ends_with('\n')) {
    std::string escapes;
    for (const unsigned char c : word)
      escapes += plain(c) && (c != '-' || !escapes.empty()) ? std::string(1, static_cast<char>(c))
                                                            : text("\\{:03o}", c);
    return "\"$(printf '" + escapes + "')\"";
  }
  return "'" + join(split(word, '\''), "'\\''") + "'";
}

std::string printable(std::string_view raw) {
  std::string clean;
  while (!raw.empty()) {
    const auto byte = static_cast<unsigned char>(raw[0]);
    const std::size_t length = byte == '\n' || (byte >= 0x20 && byte < 0x7F) ? 1 : utf8_length(raw);
    clean += length > 0 ? std::string(raw.substr(0, length)) : text("\\x{:02x}", byte);
    raw.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

}  // namespace lastbit
