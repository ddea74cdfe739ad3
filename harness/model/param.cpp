#include "harness/model/param.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>

#include "harness/base/text.h"
#include "harness/model/op.h"

namespace lastbit {
namespace {

Value bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
float float_of(Value bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }

template <class Integer>
std::optional<Integer> parse_integer(std::string_view word) {
  const bool hex = word.starts_with("0x") && !word.starts_with("0x-");
  word.remove_prefix(hex ? 2 : 0);
  Integer value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, hex ? 16 : 10);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

// What PyTorch, NumPy, ml_dtypes and safetensors call the formats.
std::string canonical(std::string_view word) {
  // clang-format off
  static const std::map<std::string, std::string> aliases{
      {"float32", "f32"}, {"fp32", "f32"}, {"bfloat16", "bf16"},
      {"float16", "f16"}, {"fp16", "f16"}, {"half", "f16"},
      {"float8_e4m3fn", "e4m3"}, {"f8_e4m3", "e4m3"}, {"float8_e5m2", "e5m2"}, {"f8_e5m2", "e5m2"},
      {"float8_e4m3fnuz", "e4m3fnuz"}, {"f8_e4m3fnuz", "e4m3fnuz"},
      {"float8_e5m2fnuz", "e5m2fnuz"}, {"f8_e5m2fnuz", "e5m2fnuz"},
      {"float8_e8m0fnu", "e8m0"}, {"f8_e8m0", "e8m0"},
      {"float6_e2m3fn", "e2m3"}, {"float6_e3m2fn", "e3m2"},
      {"float4_e2m1fn", "e2m1"}, {"float4_e2m1fn_x2", "e2m1"},
      {"uint8", "u8"}, {"uint16", "u16"}, {"uint32", "u32"},
      {"i8", "int8"}, {"i16", "int16"}, {"i32", "int32"}, {"i64", "int64"}};
  // clang-format on
  constexpr std::string_view kPrefix = "torch.";
  const std::string lower = lower_case(word);
  const auto alias = aliases.find(lower.starts_with(kPrefix) ? lower.substr(kPrefix.size()) : lower);
  return alias == aliases.end() ? lower : alias->second;
}

}  // namespace

std::optional<Value> Param::try_parse(std::string_view word) const {
  const std::string spelled = canonical(word);
  const auto in_range = [&](double value) { return value >= least && value <= most; };
  switch (kind) {
    case Kind::choice: {
      auto found = std::ranges::find(choices, word);
      if (found == choices.end()) found = std::ranges::find(choices, spelled);
      if (found != choices.end()) return found - choices.begin();
      break;
    }
    case Kind::extent:
    case Kind::integer: {
      const auto value = parse_integer<Value>(spelled);
      if (value && in_range(static_cast<double>(*value))) return value;
      break;
    }
    case Kind::real: {
      char* end = nullptr;
      const float value = std::strtof(spelled.c_str(), &end);
      // Adding 0 turns -0 into +0.
      if (!spelled.empty() && *end == '\0' && in_range(value)) return bits_of(value + 0.0F);
      break;
    }
    case Kind::seed:
      if (const auto value = parse_integer<std::uint64_t>(spelled)) return static_cast<Value>(*value);
  }
  return std::nullopt;
}

Value Param::parse(std::string_view word) const {
  if (const auto value = try_parse(word)) return *value;
  fail("{} cannot be '{}'. Legal values: {}", name, word, legal_values());
}

std::string Param::spell(Value value) const {
  switch (kind) {
    case Kind::choice: return choices.at(value);
    case Kind::real: return describe_value(float_of(value));
    case Kind::seed: return std::to_string(static_cast<std::uint64_t>(value));
    default: return std::to_string(value);
  }
}

std::string Param::legal_values() const {
  switch (kind) {
    case Kind::choice: return join(choices);
    case Kind::real: return text("a real number from {} to {}", describe_value(least), describe_value(most));
    case Kind::seed: return "an integer from 0 to 2^64 - 1";
    case Kind::extent: return "an integer from 0 to 2^48";
    default: return text("an integer from {:.0f} to {:.0f}", least, most);
  }
}

Param Param::defaulting_to(std::function<std::string(const Params&)> rule) && {
  default_text = std::move(rule);
  return std::move(*this);
}

Param Param::for_user_kernels(std::string_view word) && {
  user_kernel_default = parse(word);
  return std::move(*this);
}

Param Param::in_multiples_of(std::function<Value(const Params&)> rule) && {
  multiple_of = std::move(rule);
  return std::move(*this);
}

Param Param::added() && {
  is_added = true;
  return std::move(*this);
}

Param Param::adding(std::string word) && {
  choices.push_back(std::move(word));
  ++added_choices;
  return std::move(*this);
}

Param choice(std::string name, std::vector<std::string> choices, std::string help) {
  return {.name = std::move(name),
          .kind = Param::Kind::choice,
          .help = std::move(help),
          .choices = std::move(choices)};
}

Param on_off(std::string name, std::string help) {
  return choice(std::move(name), {"0", "1"}, std::move(help));
}

Param extent(std::string name, std::vector<Value> tiles, std::string help) {
  return {.name = std::move(name),
          .kind = Param::Kind::extent,
          .help = std::move(help),
          .edges = std::move(tiles),
          .most = pow2(48),
          .fallback = 1};
}

Param integer(std::string name, std::vector<Value> worth_drawing, Value least, Value most, std::string help) {
  const Value first = worth_drawing.front();
  return {.name = std::move(name),
          .kind = Param::Kind::integer,
          .help = std::move(help),
          .edges = std::move(worth_drawing),
          .least = static_cast<double>(least),
          .most = static_cast<double>(most),
          .fallback = first};
}

Param real(std::string name, const std::vector<float>& worth_drawing, float least, float most,
           std::string help) {
  Param param{.name = std::move(name),
              .kind = Param::Kind::real,
              .help = std::move(help),
              .least = least,
              .most = most,
              .fallback = bits_of(worth_drawing.front())};
  for (const float value : worth_drawing) param.edges.push_back(bits_of(value));
  return param;
}

Param seed(std::string name, std::string help) {
  return {.name = std::move(name), .kind = Param::Kind::seed, .help = std::move(help)};
}

Params::Params(const Op& op) : op_(&op), values_(op.params.size()) {
  for (std::size_t i = 0; i < values_.size(); ++i) values_[i] = default_at(i);
}

Params::Params(const Op& op, const Params& other) : op_(&op), values_(op.params.size()) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const auto same = other.op().find(op.params[i].name);
    values_[i] = same ? other.at(*same) : default_at(i);
  }
}

Value Params::default_at(std::size_t index) const {
  const Param& param = op_->params[index];
  return param.default_text ? param.parse(param.default_text(*this)) : param.fallback;
}

Value Params::operator[](std::string_view name) const { return values_[op_->index_of(name)]; }

void Params::set(std::string_view name, Value value) { values_[op_->index_of(name)] = value; }

std::string Params::spell(std::string_view name) const { return op_->param(name).spell((*this)[name]); }

bool Params::is(std::string_view name, std::string_view choice) const { return spell(name) == choice; }

float Params::real(std::string_view name) const { return float_of((*this)[name]); }

const Format& Params::format(std::string_view name) const {
  const Format* format = find_format(spell(name));
  if (format == nullptr) throw std::logic_error(text("{} is not a format", name));
  return *format;
}

std::string Params::describe() const {
  std::vector<std::string> words;
  words.reserve(values_.size());
  for (const Param& param : op_->params) words.push_back(param.name + "=" + spell(param.name));
  return join(words, " ");
}

}  // namespace lastbit
