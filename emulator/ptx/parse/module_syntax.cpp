// What stands outside the bodies of functions.
#include <charconv>

#include "lexer.h"

namespace lb::ptx {
namespace {

constexpr std::size_t kLargestText = std::size_t{256} << 20;

void parse_target(Lexer& lexer, Syntax& syntax) {
  do {
    const std::string_view word = lexer.expect(Token::Kind::name, "a target, such as sm_90");
    if (word.starts_with("sm_")) {
      std::from_chars(word.data() + 3, word.data() + word.size(), syntax.target);
      syntax.is_for_one_architecture = word.ends_with('a');
    } else if (word != "debug" && word != "texmode_unified" && word != "texmode_independent") {
      lexer.refuse("the executor does not know the target " + quoted(word));
    }
  } while (lexer.take(','));
}

void parse_file(Lexer& lexer, Syntax& syntax) {
  std::string& path = syntax.files[parse_count(lexer, UINT32_MAX, "a file's number")];
  path = lexer.expect(Token::Kind::string, "a path");
  if (lexer.at(Token::Kind::string)) path.append("/").append(lexer.take().text);
  while (lexer.take(',')) parse_count(lexer, UINT64_MAX, "a file's time or size");
}

void parse_parameters(Lexer& lexer, std::vector<Declaration>& into) {
  if (!lexer.take('(') || lexer.take(')')) return;
  do {
    if (!lexer.take_dotted("param")) lexer.refuse_next("`.param`");
    parse_declarations(lexer, Space::param, false, into);
  } while (lexer.take(','));
  lexer.expect(')');
}

Dim3 parse_shape(Lexer& lexer) {
  Dim3 shape;
  for (u32* extent : {&shape.x, &shape.y, &shape.z}) {
    *extent = parse_count(lexer, 1 << 16, "an extent");
    if (!lexer.take(',')) break;
  }
  return shape;
}

void parse_tuning(Lexer& lexer, Function& function) {
  while (lexer.at(Token::Kind::dotted)) {
    if (lexer.take_dotted("maxntid")) {
      function.most_threads = parse_shape(lexer).count();
    } else if (lexer.take_dotted("reqntid")) {
      function.required_block = parse_shape(lexer);
      function.most_threads = function.required_block.count();
    } else if (lexer.take_dotted("reqnctapercluster")) {
      function.required_cluster = parse_shape(lexer);
    } else if (lexer.take_dotted("minnctapersm") || lexer.take_dotted("maxnctapersm") ||
               lexer.take_dotted("maxnreg") || lexer.take_dotted("maxclusterrank")) {
      parse_count(lexer, UINT32_MAX, "a count");
    } else if (lexer.take_dotted("pragma")) {
      lexer.expect(Token::Kind::string, "a string");
      lexer.expect(';');
    } else if (!lexer.take_dotted("noreturn") && !lexer.take_dotted("explicitcluster")) {
      lexer.refuse_next("`{`, or a directive that the executor knows");
    }
  }
}

void parse_function(Lexer& lexer, bool is_kernel, Syntax& syntax) {
  Function function{.is_kernel = is_kernel};
  if (!is_kernel) parse_parameters(lexer, function.results);
  function.name = lexer.expect(Token::Kind::name, "a function's name");
  parse_parameters(lexer, function.parameters);
  parse_tuning(lexer, function);
  Function& known = syntax.functions[function.name];
  if (lexer.take(';')) {
    if (known.body.empty()) known = std::move(function);
    return;
  }
  if (!known.body.empty()) lexer.refuse(quoted(function.name) + " is defined twice");
  function.body_line = lexer.peek().line;
  function.body = lexer.take_braces();
  if (is_kernel) syntax.kernels.push_back(function.name);
  known = std::move(function);
}

void parse_linked(Lexer& lexer, Syntax& syntax) {
  const bool is_extern = lexer.take_dotted("extern");
  for (const char* linkage : {"visible", "weak", "common"}) lexer.take_dotted(linkage);
  if (lexer.take_dotted("entry")) return parse_function(lexer, true, syntax);
  if (lexer.take_dotted("func")) return parse_function(lexer, false, syntax);
  const std::optional<Space> space = take_state_space(lexer);
  if (!space) lexer.refuse_next("a directive that the executor knows");
  if (space == Space::local || space == Space::param) lexer.refuse("this variable must be inside a function");
  std::vector<Declaration> declared;
  parse_declarations(lexer, space, true, declared);
  lexer.expect(';');
  for (Declaration& variable : declared) {
    variable.is_extern = is_extern;
    if (!is_extern || !syntax.variables.contains(variable.name)) syntax.variables[variable.name] = variable;
  }
}

}  // namespace

Syntax parse_module(std::string_view text) {
  if (text.size() > kLargestText) throw Refusal("the PTX is larger than 256 MB");
  if (text.starts_with("\177ELF")) throw Refusal("this is a compiled binary, and not PTX");
  Lexer lexer(text, 1);
  if (!lexer.take_dotted("version")) lexer.refuse_next("`.version`, with which PTX begins");
  lexer.expect(Token::Kind::number, "a version");
  Syntax syntax;
  bool has_wide_addresses = false;
  while (!lexer.at(Token::Kind::end)) {
    if (lexer.take_dotted("target")) {
      parse_target(lexer, syntax);
    } else if (lexer.take_dotted("address_size")) {
      has_wide_addresses = parse_count(lexer, 64, "an address size") == 64;
    } else if (lexer.take_dotted("file")) {
      parse_file(lexer, syntax);
    } else if (lexer.take_dotted("section")) {
      lexer.expect(Token::Kind::dotted, "a section's name");
      lexer.take_braces();
    } else if (lexer.take_dotted("pragma")) {
      lexer.expect(Token::Kind::string, "a string");
      lexer.expect(';');
    } else {
      parse_linked(lexer, syntax);
    }
  }
  if (syntax.target <= 0) throw Refusal("the PTX names no `.target`");
  if (!has_wide_addresses) throw Refusal("the executor needs `.address_size 64`");
  return syntax;
}

}  // namespace lb::ptx
