// The statements of one function.
#include <algorithm>
#include <tuple>

#include "lexer.h"

namespace lb::ptx {
namespace {

constexpr std::size_t kDeepestScope = 64;
constexpr std::size_t kMostStatements = 1 << 21;

class BodyParser {
 public:
  BodyParser(const Function& function, std::vector<Location>& locations)
      : lexer_(function.body, function.body_line), locations_(locations) {
    body_.statements.reserve(
        std::min<std::size_t>(std::ranges::count(function.body, ';') * 5 / 4, kMostStatements));
  }

  Body parse() {
    do {
      if (body_.statements.size() > kMostStatements)
        lexer_.refuse("a function has over 2 million statements");
      if (lexer_.at('{')) {
        if (scopes_.size() == kDeepestScope) lexer_.refuse("scopes are nested too deeply");
        scopes_.push_back(body_.statements.size());
        add(Statement::Kind::open);
        lexer_.take();
      } else if (lexer_.take('}')) {
        scopes_.pop_back();
        add(Statement::Kind::close);
      } else if (lexer_.at(Token::Kind::dotted)) {
        parse_directive();
      } else if (!lexer_.take(';')) {
        parse_instruction_or_label();
      }
    } while (!scopes_.empty());
    return std::move(body_);
  }

 private:
  using Place = std::tuple<u32, u32, u32>;

  Statement& add(Statement::Kind kind) {
    return body_.statements.emplace_back(
        Statement{.kind = kind, .location = location_, .line = lexer_.peek().line});
  }

  Place parse_place() {
    const auto number = [&] {
      return static_cast<u32>(parse_count(lexer_, INT32_MAX, "a file, line or column"));
    };
    return {number(), number(), number()};
  }

  // `inlined_at` names only a place, so its own caller is that of the latest .loc there.
  u32 latest_at(const Place& place) {
    const auto [known, is_new] = latest_.try_emplace(place, locations_.size());
    if (is_new) locations_.push_back({std::get<0>(place), std::get<1>(place)});
    return known->second;
  }

  void parse_location() {
    const Place place = parse_place();
    u32 caller = Location::kNone;
    while (lexer_.take(',')) {
      const std::string_view key = lexer_.expect(Token::Kind::name, "`function_name` or `inlined_at`");
      if (key == "inlined_at") {
        caller = latest_at(parse_place());
        continue;
      }
      lexer_.expect(Token::Kind::name, "a label");
      if (lexer_.take('+')) parse_count(lexer_, UINT64_MAX, "an offset");
    }
    latest_[place] = locations_.size();
    locations_.push_back({std::get<0>(place), std::get<1>(place), caller});
    location_ = locations_.size() - 1;
  }

  void parse_directive() {
    if (lexer_.take_dotted("loc")) return parse_location();
    if (lexer_.take_dotted("pragma")) {
      do lexer_.expect(Token::Kind::string, "a string");
      while (lexer_.take(','));
      return lexer_.expect(';');
    }
    const std::optional<Space> space = take_state_space(lexer_);
    if (!space && !lexer_.take_dotted("reg")) lexer_.refuse_next("a directive that the executor knows");
    u32 first = body_.declarations.size();
    parse_declarations(lexer_, space, true, body_.declarations);
    for (; first < body_.declarations.size(); ++first) add(Statement::Kind::declaration).declaration = first;
    lexer_.expect(';');
  }

  void parse_terms(Statement& statement) {
    if (lexer_.at(';')) return;
    statement.terms.reserve(4);
    do statement.terms.push_back(parse_term(lexer_));
    while (lexer_.take(','));
    if (!lexer_.at(';')) lexer_.refuse_next("`,` or `;`");
  }

  void parse_label(Statement& statement) {
    if (lexer_.take_dotted("branchtargets")) {
      statement.kind = Statement::Kind::branch_targets;
      return parse_terms(statement);
    }
    if (lexer_.take_dotted("callprototype") || lexer_.take_dotted("calltargets")) {
      lexer_.refuse("the executor lacks indirect calls");
    }
    statement.kind = Statement::Kind::label;
    body_.statements[scopes_.back()].terms.push_back({.kind = Term::Kind::name, .name = statement.name});
  }

  void parse_instruction_or_label() {
    Statement& statement = add(Statement::Kind::instruction);
    if (lexer_.take('@')) {
      const bool is_negated = lexer_.take('!');
      statement.guard = Term{Term::Kind::name, is_negated, lexer_.expect(Token::Kind::name, "a predicate")};
    }
    statement.name = lexer_.expect(Token::Kind::name, "an instruction");
    if (!statement.guard && lexer_.take(':')) return parse_label(statement);
    while (lexer_.at(Token::Kind::dotted)) statement.modifiers.push_back(lexer_.take().text);
    parse_terms(statement);
    statement.text = {statement.name.begin(), lexer_.take().text.begin()};
  }

  Lexer lexer_;
  std::vector<Location>& locations_;
  std::map<Place, u32> latest_;
  u32 location_ = Location::kNone;
  std::vector<std::size_t> scopes_;  // The statements that opened them.
  Body body_;
};

}  // namespace

Body parse_body(const Function& function, std::vector<Location>& locations) {
  return BodyParser(function, locations).parse();
}

}  // namespace lb::ptx
