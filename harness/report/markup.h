// HTML and XML in which a string can only ever be text: markup comes from the patterns alone.
#pragma once

#include <type_traits>

#include "harness/base/text.h"

namespace lastbit {

struct Markup {
  std::string source;

  Markup& operator+=(const Markup& more) {
    source += more.source;
    return *this;
  }
};

namespace detail {

template <class Value>
auto escaped(const Value& value) {
  if constexpr (std::is_same_v<Value, Markup>) {
    return value.source;
  } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
    std::string source;
    for (const char c : printable(value)) {
      const bool special = c == '<' || c == '>' || c == '&' || c == '"';
      source += special ? text("&#{};", static_cast<int>(c)) : std::string(1, c);
    }
    return source;
  } else {
    static_assert(std::is_arithmetic_v<Value> && !std::is_same_v<Value, char>);
    return value;
  }
}

}  // namespace detail

// As text(), with each string escaped for an element or an attribute in double quotes.
template <class... Args>
Markup markup(fmt::format_string<const decltype(detail::escaped(std::declval<const Args&>()))&...> pattern,
              const Args&... args) {
  return {text(pattern, detail::escaped(args)...)};
}

}  // namespace lastbit
