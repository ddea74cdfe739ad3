#include "lexer.h"

#include <algorithm>
#include <array>

namespace lb::ptx {
namespace {

constexpr std::size_t kLongestQuote = 160;

// Most of a module is the bodies of kernels that never run, so passing over them must be quick.
constexpr auto kMattersInBraces = [] {
  std::array<bool, 256> matters = {};
  for (const char c : std::string_view("{}\"/\n")) matters[c] = true;
  return matters;
}();

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
bool continues_name(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

void refuse_line(int line, const std::string& why) {
  throw Refusal("line " + std::to_string(line) + " of the PTX: " + why);
}

std::string quoted(std::string_view text) {
  std::string shown;
  for (const char c : text.substr(0, kLongestQuote)) {
    if (is_space(c) && shown.ends_with(' ')) continue;
    shown += is_space(c) ? ' ' : c < ' ' || c > '~' ? '?' : c;
  }
  return "`" + shown + (text.size() > kLongestQuote ? "...`" : "`");
}

Lexer::Lexer(std::string_view text, int first_line) : text_(text), line_(first_line) { advance(); }

bool Lexer::skip_comment() {
  if (ahead(0) != '/' || (ahead(1) != '/' && ahead(1) != '*')) return false;
  if (ahead(1) == '/') {
    at_ = std::min(text_.find('\n', at_), text_.size());
    return true;
  }
  const std::size_t end = text_.find("*/", at_ + 2);
  if (end == text_.npos) refuse_line(line_, "a comment never ends");
  line_ += std::count(text_.begin() + at_, text_.begin() + end, '\n');
  at_ = end + 2;
  return true;
}

void Lexer::skip_string() {
  for (++at_; ahead(0) != '"'; at_ += ahead(0) == '\\' ? 2 : 1) {
    if (at_ >= text_.size() || ahead(0) == '\n') refuse_line(line_, "a string never ends");
  }
  ++at_;
}

void Lexer::skip_number() {
  const bool is_decimal = !(ahead(0) == '0' && is_letter(ahead(1)));
  while (continues_name(ahead(0)) || (is_decimal && ahead(0) == '.')) {
    at_ += is_decimal && (ahead(0) | 0x20) == 'e' && (ahead(1) == '-' || ahead(1) == '+') ? 2 : 1;
  }
}

void Lexer::advance() {
  do {
    for (; is_space(ahead(0)); ++at_) line_ += ahead(0) == '\n';
  } while (skip_comment());
  const std::size_t first = at_;
  const auto finish = [&](Token::Kind kind, std::size_t left = 0, std::size_t right = 0) {
    next_ = {kind, text_.substr(first + left, at_ - first - left - right), line_};
  };
  const char c = ahead(0);
  // nvcc pads the text in a fat binary with zeros.
  if (c == '\0' && text_.find_first_not_of('\0', at_) == text_.npos) return finish(Token::Kind::end);
  if (c == '"') {
    skip_string();
    return finish(Token::Kind::string, 1, 1);
  }
  if (is_digit(c)) {
    skip_number();
    return finish(Token::Kind::number);
  }
  ++at_;
  if (c == '.' && continues_name(ahead(0))) {
    while (continues_name(ahead(0)) || (ahead(0) == ':' && ahead(1) == ':')) at_ += ahead(0) == ':' ? 2 : 1;
    return finish(Token::Kind::dotted, 1);
  }
  if (!continues_name(c) && !(c == '%' && continues_name(ahead(0)))) return finish(Token::Kind::mark);
  while (continues_name(ahead(0))) ++at_;
  finish(Token::Kind::name);
}

Token Lexer::take() {
  const Token token = next_;
  advance();
  return token;
}

bool Lexer::take(char mark) {
  if (!at(mark)) return false;
  advance();
  return true;
}

bool Lexer::take_dotted(std::string_view word) {
  if (!at(Token::Kind::dotted) || next_.text != word) return false;
  advance();
  return true;
}

void Lexer::expect(char mark) {
  if (!take(mark)) refuse_next(quoted({&mark, 1}));
}

std::string_view Lexer::expect(Token::Kind kind, const char* what) {
  if (!at(kind)) refuse_next(what);
  return take().text;
}

std::string_view Lexer::take_braces() {
  if (!at('{')) refuse_next("`{`");
  const std::size_t first = at_ - 1;
  for (std::size_t depth = 1; depth > 0;) {
    while (at_ < text_.size() && !kMattersInBraces[static_cast<u8>(text_[at_])]) ++at_;
    if (at_ >= text_.size()) refuse("this `{` is never closed");
    const char c = text_[at_];
    if (c == '"') {
      skip_string();
    } else if (c != '/' || !skip_comment()) {
      line_ += c == '\n';
      depth += (c == '{') - (c == '}');
      ++at_;
    }
  }
  const std::string_view braces = text_.substr(first, at_ - first);
  advance();
  return braces;
}

void Lexer::refuse_next(const std::string& expected) const {
  const std::string dot = at(Token::Kind::dotted) ? "." : "";
  refuse("expected " + expected + ", and found " +
         (at(Token::Kind::end) ? "the end" : quoted(dot + std::string(next_.text))));
}

}  // namespace lb::ptx
