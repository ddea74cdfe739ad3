// Walks a function's statements, and inlines its calls.
#include "builder.h"

#include <algorithm>
#include <utility>

#include "decoder.h"

namespace lb::ptx {
namespace {

constexpr std::size_t kMostInlinedStatements = 1 << 21;
constexpr std::size_t kDeepestCall = 64;

Statement jump_to(Term target, std::optional<Term> guard) {
  return {.name = "bra", .terms = {std::move(target)}, .guard = std::move(guard)};
}

}  // namespace

Builder::Builder(const Syntax& syntax, const VariableAddresses& variables, Program& built)
    : program(built), variables_(variables) {
  program.syntax = &syntax;
  constant(0, 64);
}

void Builder::refuse(const std::string& why) const {
  refuse_line(origin.line, origin.text.empty() ? why : why + ", in " + quoted(origin.text));
}

Step& Builder::add_step(Handler handler, std::vector<Operand> operands, Taint taint) {
  return steps.emplace_back(Step{{.run = handler, .taint = taint}, std::move(operands), origin});
}

void Builder::add_label(u32 label) {
  Instruction& mark = add_step(nullptr, {}, Taint::own).instruction;
  mark.flow = Flow::label;
  mark.mode = label;
}

const Builder::Parsed& Builder::parsed(const Function& function) {
  const auto [entry, is_new] = parsed_.try_emplace(&function);
  Parsed& parsed = entry->second;
  if (!is_new) return parsed;
  parsed.body = parse_body(function, program.locations);
  for (const Statement& statement : parsed.body.statements) {
    if (statement.kind != Statement::Kind::instruction || statement.terms.empty()) continue;
    const Term& first = statement.terms[0];
    if (first.kind == Term::Kind::address) continue;
    ++parsed.writes[first.name];
    for (const Term& part : first.parts) ++parsed.writes[part.name];
  }
  return parsed;
}

void Builder::add_body(const Function& function, Scope parameters, std::optional<u32> return_label) {
  Frame& frame = frames_.emplace_back(Frame{&function, &parsed(function), return_label, {}});
  frame.scopes.push_back(std::move(parameters));
  if (steps.empty()) steps.reserve(frame.parsed->body.statements.size());
  for (const Statement& statement : frame.parsed->body.statements) {
    origin = {statement.location, statement.line, statement.text};
    if (++statements_ > kMostInlinedStatements) refuse("with its calls inlined, the kernel is too large");
    switch (statement.kind) {
      case Statement::Kind::instruction:
        add_statement(statement);
        steps.back().statement = &statement;
        break;
      case Statement::Kind::label:
        add_label(label_named({.kind = Term::Kind::name, .name = statement.name}));
        break;
      case Statement::Kind::declaration:
        declare(frame.parsed->body.declarations[statement.declaration]);
        break;
      case Statement::Kind::branch_targets:
        frame.scopes.back().symbols[statement.name] = {.kind = Symbol::Kind::branch_targets,
                                                       .targets = &statement};
        break;
      case Statement::Kind::open:
        frame.scopes.emplace_back();
        for (const Term& label : statement.terms) {
          const Symbol symbol{.kind = Symbol::Kind::label, .value = new_label()};
          if (!frame.scopes.back().symbols.emplace(label.name, symbol).second) {
            refuse("the label " + quoted(label.name) + " is defined twice");
          }
        }
        break;
      case Statement::Kind::close: frame.scopes.pop_back(); break;
    }
  }
  frames_.pop_back();
}

void Builder::add_statement(const Statement& statement) {
  if (statement.name == "call") return add_call(statement);
  if (statement.name == "brx") return add_table_branch(statement);
  Decoder(*this, statement).decode();
}

// call (results), function, (arguments). The callee's parameters are the caller's own variables.
void Builder::add_call(const Statement& call) {
  if (call.modifiers.size() > (std::ranges::count(call.modifiers, "uni") > 0 ? 1U : 0U))
    refuse("unknown modifier");
  std::span<const Term> terms = call.terms;
  const auto take_list = [&]() -> std::span<const Term> {
    if (terms.empty() || terms[0].kind != Term::Kind::list) return {};
    return std::exchange(terms, terms.subspan(1))[0].parts;
  };
  const std::span<const Term> results = take_list();
  const auto found = program.syntax->functions.find(terms.empty() ? "" : terms[0].name);
  if (found == program.syntax->functions.end()) refuse("the executor lacks indirect calls");
  const Function& callee = found->second;
  terms = terms.subspan(1);
  const std::span<const Term> arguments = take_list();
  if (!terms.empty() || callee.is_kernel || results.size() != callee.results.size() ||
      arguments.size() != callee.parameters.size()) {
    refuse("the call does not match its function");
  }
  if (callee.body.empty()) {  // The runtime's own, such as vprintf, are decoded like instructions.
    Statement built_in{.name = "call", .modifiers = {callee.name}, .guard = call.guard};
    for (const auto& list : {results, arguments}) {
      for (const Term& term : list) built_in.terms.push_back({.kind = Term::Kind::address, .parts = {term}});
    }
    return Decoder(*this, built_in).decode();
  }
  if (std::ranges::count(frames_, &callee, &Frame::function) > 0) refuse("the executor lacks recursion");
  if (frames_.size() == kDeepestCall) refuse("calls are nested too deeply");
  Scope parameters;
  const auto bind = [&](const std::vector<Declaration>& formal, std::span<const Term> actual) {
    for (std::size_t i = 0; i < formal.size(); ++i) {
      const Symbol* symbol = find(actual[i].name);
      if (symbol == nullptr || symbol->space != Space::local) refuse("the executor needs `.param` arguments");
      parameters.symbols[formal[i].name] = *symbol;
    }
  };
  bind(callee.results, results);
  bind(callee.parameters, arguments);
  const u32 after = new_label();
  if (std::optional<Term> guard = call.guard) {
    guard->is_negated = !guard->is_negated;
    add_statement(jump_to(Term::of(Operand{.offset = after}), guard));
  }
  add_body(callee, std::move(parameters), after);
  add_label(after);
}

// brx.idx index, targets becomes a test for each target.
void Builder::add_table_branch(const Statement& branch) {
  const Symbol* table = branch.terms.size() == 2 ? find(branch.terms[1].name) : nullptr;
  if (table == nullptr || table->kind != Symbol::Kind::branch_targets)
    refuse("there are no such branch targets");
  if (branch.guard) refuse("the executor lacks a predicate on this instruction");
  const auto add = [&](const Statement& statement) {
    if (++statements_ > kMostInlinedStatements) refuse("the kernel is too large");
    add_statement(statement);
  };
  s64 index = 0;
  for (const Term& target : table->targets->terms) {
    const Term is_chosen = Term::of(new_register(1));
    add({.name = "setp",
         .modifiers = {"eq", "u32"},
         .terms = {is_chosen, branch.terms[0], Term::of(index++)}});
    add(jump_to(target, is_chosen));
  }
  add({.name = "trap"});
  steps.back().origin.location = Location::kNone;
}

std::vector<u32> count_writes(const Builder& builder) {
  std::vector<u32> writes(builder.registers.size());
  for (const Step& step : builder.steps) {
    for (const Operand& operand : step.operands) {
      if (operand.is_destination) ++writes[operand.offset];
    }
  }
  return writes;
}

}  // namespace lb::ptx
