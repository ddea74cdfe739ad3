// Cuts PTX into tokens, and looks one ahead.
#pragma once

#include "syntax.h"

namespace lb::ptx {

struct Token {
  enum class Kind : u8 {
    end,
    name,
    dotted,  // A directive or a modifier. `text` lacks the dot.
    number,
    string,  // `text` lacks the quotes.
    mark,
  };

  Kind kind = Kind::end;
  std::string_view text;
  int line = 0;
};

class Lexer {
 public:
  Lexer(std::string_view text, int first_line);

  const Token& peek() const { return next_; }
  bool at(Token::Kind kind) const { return next_.kind == kind; }
  bool at(char mark) const { return at(Token::Kind::mark) && next_.text[0] == mark; }

  Token take();
  bool take(char mark);
  bool take_dotted(std::string_view word);
  void expect(char mark);
  std::string_view expect(Token::Kind kind, const char* what);

  // From the brace that comes next to its match, without making tokens.
  std::string_view take_braces();

  [[noreturn]] void refuse(const std::string& why) const { refuse_line(next_.line, why); }
  [[noreturn]] void refuse_next(const std::string& expected) const;

 private:
  bool skip_comment();
  void skip_string();
  void skip_number();
  void advance();
  char ahead(std::size_t distance) const {
    return at_ + distance < text_.size() ? text_[at_ + distance] : '\0';
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int line_;
  Token next_;
};

Term parse_term(Lexer& lexer);
u64 parse_count(Lexer& lexer, u64 most, const char* what);  // One number.

// After the directive that names the state space. `several` allows a, b, c.
void parse_declarations(Lexer& lexer, std::optional<Space> space, bool several,
                        std::vector<Declaration>& into);

// Takes .global, .shared, .const, .local or .param.
std::optional<Space> take_state_space(Lexer& lexer);

}  // namespace lb::ptx
