#include "harness/draw/draw.h"

#include <algorithm>
#include <array>

#include "harness/draw/draw_extents.h"
#include "harness/draw/draw_input.h"
#include "harness/draw/draw_layouts.h"

namespace lastbit {
namespace {

// Small, of any width, or about to carry out of 32 or 64 bits.
Value draw_seed(Choices& choices) {
  const int64_t style = choices.below(8);
  if (style >= 6) return (style == 6 ? Value{1} << 32 : 0) - 1 - choices.below(32);
  const std::uint64_t bits = choices.bits(choices.pick({1, 4, 8, 8}));
  return static_cast<Value>(style >= 4 ? bits << 32 : bits);
}

// One of the op's own values, or any other of its binade.
Value draw_real(const Param& param, Choices& choices) {
  const Value edge = choices.pick(param.edges);
  if (edge == 0 || !choices.one_in(4)) return edge;
  // A short fraction makes ties.
  const int64_t zeros = choices.one_in(2) ? 17 + choices.below(5) : 0;
  const auto bits = static_cast<std::uint32_t>((edge ^ choices.bits(3) >> 1) >> zeros << zeros);
  const float value = std::bit_cast<float>(bits);
  return value >= param.least && value <= param.most ? bits : edge;
}

// With many options, independent draws would seldom give the plain call, which is the one that users make
// most, or the call with every feature on, in which features meet that were written apart.
// A usual call is the default one as a model makes it: narrow, round and dense. It gets the most tuned
// kernels, so it is often off by one option or one layout, which their conditions must notice.
// A fast path has code of its own for each option, so a round call is usual in all but those.
enum class DrawStyle { independent, plain, usual, round, everything_on };

bool is_round(DrawStyle style) { return style == DrawStyle::usual || style == DrawStyle::round; }

constexpr int64_t kFewParams = 6;

Value draw_free_value(const Space& space, std::size_t index, Value fallback, DrawStyle draw_style,
                      Choices& choices) {
  const Op& op = *space.op;
  const Param& param = op.params[index];
  if (draw_style == DrawStyle::usual) {
    if (param.name != op.format_param)
      return choices.one_in(space.param_count())
                 ? draw_free_value(space, index, fallback, DrawStyle::independent, choices)
                 : fallback;
    const Value bf16 = param.try_parse("bf16").value_or(fallback);
    return param.try_parse(choices.pick({"bf16", "f16", "e4m3"})).value_or(bf16);
  }
  // However many options there are, a plain call has one or two on. The format is no feature.
  if (draw_style == DrawStyle::plain &&
      !choices.one_in(param.name == op.format_param ? 2 : space.param_count() / 2))
    return fallback;
  if (draw_style == DrawStyle::everything_on) {
    // What other people's kernels get by default is the more lenient, and would hide what this is looking
    // for.
    if (param.user_kernel_default) return fallback;
    if (param.choices.size() == 2) return choices.one_in(8) ? fallback : 1 - fallback;
  }
  // A default is one of a few choices anyway, and favouring it would starve the combinations of the others.
  // One that follows other parameters is the exception, since it makes them agree.
  const bool favoured =
      param.kind == Param::Kind::integer ||
      (param.choices.empty() ? draw_style == DrawStyle::independent : param.default_text != nullptr);
  if (favoured && draw_style != DrawStyle::plain && choices.below(4) == 0) return fallback;
  switch (param.kind) {
    case Param::Kind::choice: return choices.below(space.choice_count(index));
    case Param::Kind::seed: return draw_seed(choices);
    case Param::Kind::integer: {
      const bool is_near = choices.one_in(3);
      const Value edge = choices.pick(param.edges);
      if (!is_near) return edge;
      return std::clamp(edge + choices.below(81) - 40, static_cast<Value>(param.least),
                        static_cast<Value>(param.most));
    }
    default: return draw_real(param, choices);
  }
}

DrawStyle pick_draw_style(const Space& space, Choices& choices) {
  if (choices.one_in(7)) return DrawStyle::usual;
  if (space.param_count() <= kFewParams) return DrawStyle::independent;
  return choices.pick({DrawStyle::plain, DrawStyle::independent, DrawStyle::everything_on});
}

Params draw_params(const Space& space, DrawStyle draw_style, Choices& choices) {
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Params params(*space.op);
    for (std::size_t i = 0; i < space.constraints.size(); ++i) {
      const Param& param = space.op->params[i];
      const ValueSet& given = space.constraints[i];
      if (param.kind == Param::Kind::extent) continue;
      const Value fallback = space.default_at(params, i);
      params.set(i, !given.empty()     ? given[choices.below(given.size())]
                    : space.is_free(i) ? draw_free_value(space, i, fallback, draw_style, choices)
                                       : fallback);
    }
    // A user's op has conflicts only among its extents, which are drawn later.
    if (space.op->definition || space.op->conflict_in(space.fitted(params)).empty()) return params;
  }
  return space.simplest();
}

// Nothing, most of the time, or if the op or the space has no such call.
std::optional<Params> draw_vast_reduction(const Space& space, Choices& choices) {
  if (space.op->whole_reduction.empty() || !choices.one_in(50)) return std::nullopt;
  Params params = draw_params(space, DrawStyle::plain, choices);
  for (const std::string& setting : space.op->whole_reduction) {
    const auto [name, word] = split_setting(setting);
    params.set(name, space.op->param(name).parse(word));
  }
  if (!draw_vast_extents(space, params, choices) || !space.allows(params)) return std::nullopt;
  return params;
}

struct DrawnCall {
  Params params;
  DrawStyle style;
  bool is_vast = false;
};

DrawnCall draw_any_call(const Space& space, bool may_be_round, Choices& choices) {
  if (const std::optional<Params> vast = draw_vast_reduction(space, choices))
    return {*vast, DrawStyle::plain, true};
  DrawStyle style = pick_draw_style(space, choices);
  if (may_be_round && style != DrawStyle::usual) style = DrawStyle::round;
  Params params = draw_params(space, style == DrawStyle::round ? DrawStyle::independent : style, choices);
  (is_round(style) ? draw_round_extents : draw_extents)(space, params, choices);
  return {params, style};
}

std::array<std::uint8_t, kDrawBytes> draw_bytes(Rng& rng) {
  std::array<std::uint8_t, kDrawBytes> bytes{};
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(rng.next());
  return bytes;
}

// Drawing again keeps the edges that a draw aims at, so moving a call is the last resort.
DrawnCall draw_call(const Space& space, bool may_be_round, Choices& choices) {
  constexpr int kAttempts = 48;
  const auto settle = [&](DrawnCall& call) {
    const std::optional<Params> near = space.clamp(call.params);
    if (near) call.params = *near;
    return near.has_value();
  };
  DrawnCall call = draw_any_call(space, may_be_round, choices);
  if (settle(call)) return call;
  Rng rng(choices.bits(8));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto bytes = draw_bytes(rng);
    Choices again(bytes);
    call = draw_any_call(space, may_be_round, again);
    if (settle(call)) return call;
  }
  return {draw_near(space, call.params, rng), call.style};
}

void confine_inputs(const Space& space, const TensorSpecs& specs, Case& drawn) {
  for (const TensorSpec& spec : specs) {
    if (spec.is_read()) confine(spec, space.values.of(spec.name), drawn.inputs.at(spec.name));
  }
}

void fill_jointly(const Space& space, const TensorSpecs& specs, Case& drawn, Choices& choices) {
  if (space.op->joint_fills.empty() || !choices.one_in(2)) return;
  Rng rng(choices.bits(4));
  choices.pick(space.op->joint_fills)(drawn.params, drawn.inputs, rng);
  confine_inputs(space, specs, drawn);
}

// Whether the op drew the inputs itself.
bool draw_together(const Space& space, const TensorSpecs& specs, Case& drawn, Choices& choices) {
  if (!space.op->draw_inputs) return false;
  Rng rng(choices.bits(4));
  std::optional<Tensors> inputs = inputs_drawn_together(drawn.params, rng);
  if (!inputs) return false;
  drawn.inputs = std::move(*inputs);
  confine_inputs(space, specs, drawn);
  return true;
}

}  // namespace

Case draw(const Space& space, std::span<const std::uint8_t> bytes) {
  // Added options are drawn only on the word of the last byte, so a corpus from before them keeps its cases.
  if (space.takes_additions &&
      (space.user_kernel || bytes.size() < kDrawBytes || bytes[kDrawBytes - 1] % 2 == 0)) {
    Space as_released = space;
    as_released.takes_additions = false;
    return draw(as_released, bytes);
  }
  Choices choices(bytes);
  // These come from the last bytes, so that an input which ends sooner, as a corpus's do, keeps its case.
  Choices last(bytes.subspan(std::min(bytes.size(), kDrawBytes - 8)));
  const bool may_be_round = last.one_in(4) && !space.user_kernel && space.param_count() > kFewParams;
  const auto [params, draw_style, vast] = draw_call(space, may_be_round, choices);
  Case drawn{params};
  const TensorSpecs specs = drawn.specs();
  drawn.layouts = draw_layouts(space, specs, is_round(draw_style), choices);
  if (draw_style == DrawStyle::round && last.one_in(2)) misalign_one(space, drawn, last);
  if (!is_round(draw_style) && last.one_in(4)) pad_rows_to_tiles(space, drawn, last);
  drawn.thread_order = static_cast<std::uint32_t>(choices.one_in(2) ? choices.bits(1) : 0);
  if (!draw_together(space, specs, drawn, choices)) {
    for (const TensorSpec& spec : specs) {
      if (!spec.is_read()) continue;
      drawn.inputs.emplace(spec.name,
                           (vast ? draw_aimed_input : draw_input)(spec, space.values.of(spec.name), choices));
    }
    fill_jointly(space, specs, drawn, choices);
  }
  share_memory(space, drawn);
  return drawn;
}

Case draw(const Space& space, std::uint64_t seed, int64_t index) {
  Rng rng(hash(hash(seed, space.op->name), index));
  return draw(space, draw_bytes(rng));
}

}  // namespace lastbit
