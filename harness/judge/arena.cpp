#include "harness/judge/arena.h"

#include <algorithm>
#include <array>

#include "harness/base/text.h"
#include "harness/judge/large_tensor.h"

namespace lastbit {
namespace {

constexpr int64_t kBaseAlignment = 256;
constexpr int64_t kMaxGuardBytes = 16 << 10;

// Every bit of an element, as far as a Code has them.
Code stored_mask(const Format& format) { return ~Code{0} >> (32 - std::min(format.storage_bits, 32)); }

// A plugin reads a user's parameter as a number, if it is one. True is 1.
Argument argument_from_python(const std::string& name, const std::string& word) {
  const char* const number = word == "True" ? "1" : word.c_str();
  return {name, word, std::strtoll(number, nullptr, 10),
          std::bit_cast<std::uint32_t>(std::strtof(number, nullptr))};
}

// The bytes around a tensor repeat one word, in phase with the arena.
class Surroundings {
 public:
  Surroundings(const TensorSpec& spec, Poison poison) {
    const Format& format = *spec.format;
    const bool is_largest = spec.role == Role::input && poison == Poison::large;
    const Code element = is_largest ? format.max_code() : poison_code(format, poison);
    words_.fill(element * (~Code{0} / stored_mask(format)));
  }

  void paint(Arena arena, int64_t begin, int64_t end) const {
    for (; begin < end; begin += kBytesAtOnce)
      std::memcpy(&arena[begin], from(begin), std::min(kBytesAtOnce, end - begin));
  }

  std::optional<int64_t> first_change(Arena arena, int64_t begin, int64_t end) const {
    for (; begin < end; begin += kBytesAtOnce) {
      const Arena part = arena.subspan(begin, std::min(kBytesAtOnce, end - begin));
      if (std::memcmp(part.data(), from(begin), part.size()) == 0) continue;
      return begin + (std::mismatch(part.begin(), part.end(), from(begin)).first - part.begin());
    }
    return std::nullopt;
  }

 private:
  static constexpr int64_t kBytesAtOnce = 256;

  const std::uint8_t* from(int64_t position) const {
    return reinterpret_cast<const std::uint8_t*>(words_.data()) + position % 4;
  }

  std::array<std::uint32_t, kBytesAtOnce / 4 + 1> words_;
};

// Calls visit(byte in the tensor, byte in the arena, count) for each run of bytes that is whole in both.
template <class Visit>
void each_run(const Placement& place, const Visit& visit) {
  if (place.end == place.begin) return;
  const View& view = place.view;
  const int64_t width = view.extents[view.rank - 1] * view.unit;
  const bool is_rows = view.is_rows();
  if (is_rows && place.pitch == width) return visit(0, place.begin, place.end - place.begin);
  for (int64_t line = 0; line < place.batch * place.rows; ++line) {
    const int64_t first = place.begin + (is_rows ? line * place.pitch : view.line_offset(line));
    if (view.step() == view.unit) {
      visit(line * width, first, width);
      continue;
    }
    for (int64_t i = 0; i * view.unit < width; ++i)
      visit(line * width + i * view.unit, first + i * view.step(), view.unit);
  }
}

// A kernel must ignore the spare half of an FP4 row's last byte, so it holds poison too.
Tensor with_spare_poison(Tensor tensor, Poison poison) {
  for (int64_t line = 0; line < tensor.shape().lines(); ++line)
    tensor.set(line, tensor.shape().cols, poison_code(tensor.format(), poison));
  return tensor;
}

// The first byte between the elements that has changed, in a tensor of any strides.
std::optional<int64_t> first_change_in_gaps(const Surroundings& around, const Placement& place, Arena arena) {
  // From an aligned byte on, so that the copy is in phase with the arena.
  const int64_t origin = place.guard_begin;
  std::vector<std::uint8_t> copy(arena.begin() + origin, arena.begin() + place.end);
  each_run(place,
           [&](int64_t, int64_t at, int64_t bytes) { around.paint(copy, at - origin, at - origin + bytes); });
  const std::optional<int64_t> at = around.first_change(copy, place.begin - origin, place.end - origin);
  return at ? std::optional(origin + *at) : std::nullopt;
}

std::optional<Damage> find_stray_write(const TensorSpec& spec, const Placement& place,
                                       const Surroundings& around, Arena arena) {
  const auto damage = [&](int64_t position, const std::string& where) {
    return Damage{spec.name, false, text("0x{:02x} was written {}", arena[position], where)};
  };
  if (const auto at = around.first_change(arena, place.guard_begin, place.begin)) {
    return damage(*at, text("{} before the start of {}", counted(place.begin - *at, "byte"), spec.name));
  }
  const int64_t width = row_bytes(*spec.format, spec.shape.cols);
  const bool is_rows = place.view.is_rows();
  if (const auto at = is_rows ? std::nullopt : first_change_in_gaps(around, place, arena)) {
    return damage(*at, text("between the elements of {}, {} after its start", spec.name,
                            counted(*at - place.begin, "byte")));
  }
  for (int64_t line = 0; is_rows && place.pitch > width && line + 1 < spec.shape.filled_lines(); ++line) {
    const int64_t row = place.begin + line * place.pitch;
    const int64_t row_end = row + width;
    if (const auto at = around.first_change(arena, row_end, row + place.pitch)) {
      return damage(*at, text("to byte {} of the gap after row {} of {}", *at - row_end, line, spec.name));
    }
  }
  if (const auto at = around.first_change(arena, place.end, place.guard_end)) {
    return damage(*at, text("to byte {} past the end of {}", *at - place.end, spec.name));
  }
  return std::nullopt;
}

std::optional<Damage> find_changed_input(const std::string& name, const Tensor& input, const Placement& place,
                                         Arena arena) {
  std::optional<int64_t> changed;
  each_run(place, [&](int64_t byte, int64_t at, int64_t bytes) {
    const auto run = input.bytes().subspan(byte, bytes);
    if (changed || std::memcmp(run.data(), &arena[at], bytes) == 0) return;
    changed = byte + (std::mismatch(run.begin(), run.end(), &arena[at]).first - run.begin());
  });
  if (!changed) return std::nullopt;
  const int64_t width = row_bytes(input.format(), input.shape().cols);
  const int64_t col = *changed % width * 8 / input.format().storage_bits;
  return Damage{name, true,
                text("{}{} was overwritten", name, input.shape().describe_index(*changed / width, col))};
}

Placement place_after(int64_t arena_bytes, const TensorSpec& spec, const Layout& layout) {
  const Format& format = *spec.format;
  const Shape& shape = spec.shape;
  const View view = layout.view(format, shape);
  require_fits(formats::u8, Shape::of(view.span()));
  const int64_t pitch = layout.pitch_of(format, shape);
  // Room for a whole stray row, where that is cheap.
  const int64_t row = view.is_rows() ? pitch : std::ranges::max(view.strides);
  const int64_t guard = round_up(std::clamp(row, kBaseAlignment, kMaxGuardBytes), kBaseAlignment);
  const int64_t begin = arena_bytes + guard + layout.offset_bytes(format);
  const int64_t end = begin + view.span();
  return {spec.name,
          std::string(format.name),
          shape.batch,
          shape.rows,
          shape.cols,
          pitch,
          view,
          arena_bytes,
          begin,
          end,
          round_up(end + guard, kBaseAlignment)};
}

void place_tensors(const Case& test, Invocation& invocation) {
  const TensorSpecs specs = test.specs();
  const InPlace in_place = test.in_place();
  std::vector<Placement>& places = invocation.tensors;
  places.resize(specs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (in_place.contains(specs[i].name)) continue;
    places[i] = place_after(invocation.arena_bytes, specs[i], test.layout(specs[i].name));
    invocation.arena_bytes = places[i].guard_end;
  }
  const auto position = [&](const std::string& name) {
    return std::ranges::find(specs, name, &TensorSpec::name) - specs.begin();
  };
  for (const auto& [output, input] : in_place) {
    Placement& place = places[position(output)] = places[position(input)];
    place.name = output;
    place.format = specs[position(output)].format->name;
    place.in_place_of = position(input);
  }
}

}  // namespace

Code poison_code(const Format& format, Poison poison) {
  return (poison == Poison::ones ? 0xFFFFFFFFU : 0x55555555U) & stored_mask(format);
}

std::optional<Tensor> held_before(const Case& test, const TensorSpec& output) {
  const std::string input = output.is_read() ? output.name : test.layout(output.name).in_place_of;
  if (input.empty()) return std::nullopt;
  Tensor held(*output.format, output.shape);
  std::ranges::copy(test.inputs.at(input).bytes(), held.bytes().begin());
  return held;
}

std::vector<Argument> arguments_of(const Params& params) {
  std::vector<Argument> arguments;
  for (const Param& param : params.op().params) {
    const Value value = params[param.name];
    if (params.op().definition && param.kind == Param::Kind::choice) {
      arguments.push_back(argument_from_python(param.name, param.spell(value)));
      continue;
    }
    const bool is_real = param.kind == Param::Kind::real;
    arguments.push_back({param.name, param.spell(value), is_real ? 0 : value,
                         is_real ? static_cast<std::uint32_t>(value) : 0});
  }
  return arguments;
}

Invocation plan_invocation(const Case& test, Poison poison) {
  Invocation invocation;
  invocation.op = test.op().name;
  if (test.op().definition) invocation.definition = *test.op().definition;
  invocation.schedule = std::uint64_t{test.thread_order} * 2 + (poison == Poison::ones ? 0 : 1);
  invocation.scratch_poison = static_cast<std::uint8_t>(poison_code(formats::u8, poison));
  invocation.arguments = arguments_of(test.zero_gaps.applied_to(test.params));
  if (!is_large(test)) {
    place_tensors(test, invocation);
    return invocation;
  }
  place_tensors(held_in_arena(test), invocation);
  invocation.large_tensors = plan_large_tensors(test, invocation.tensors);
  return invocation;
}

Tensor read_tensor(const TensorSpec& spec, const Placement& place, Arena arena) {
  Tensor tensor(*spec.format, spec.shape);
  each_run(place, [&](int64_t byte, int64_t at, int64_t bytes) {
    std::memcpy(&tensor.bytes()[byte], &arena[at], bytes);
  });
  return tensor;
}

void write_tensor(const Tensor& tensor, const Placement& place, Arena arena) {
  each_run(place, [&](int64_t byte, int64_t at, int64_t bytes) {
    std::memcpy(&arena[at], &tensor.bytes()[byte], bytes);
  });
}

void write_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena) {
  const TensorSpecs specs = test.specs();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    const Placement& place = invocation.tensors[i];
    if (place.in_place_of) continue;
    const Surroundings around(spec, poison);
    const bool rows_cover_it =
        spec.is_read() && place.view.is_rows() && place.pitch == row_bytes(*spec.format, spec.shape.cols);
    around.paint(arena, place.guard_begin, rows_cover_it ? place.begin : place.end);
    around.paint(arena, place.end, place.guard_end);
    if (!spec.is_read()) continue;
    const Tensor& input = test.inputs.at(spec.name);
    if (input.has_spare_nibble()) {
      write_tensor(with_spare_poison(input, poison), place, arena);
    } else {
      write_tensor(input, place, arena);
    }
  }
}

ArenaContents read_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena) {
  ArenaContents contents;
  const TensorSpecs specs = test.specs();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    const Placement& place = invocation.tensors[i];
    // Its output answers for this memory.
    if (std::ranges::count(invocation.tensors, std::optional(i), &Placement::in_place_of) > 0) continue;
    std::optional<Damage> damage =
        find_stray_write(spec, place, Surroundings(specs[invocation.owner_of(i)], poison), arena);
    if (spec.is_written()) {
      contents.outputs.emplace(spec.name, read_tensor(spec, place, arena));
    } else if (!damage) {
      const Tensor& input = test.inputs.at(spec.name);
      damage = input.has_spare_nibble()
                   ? find_changed_input(spec.name, with_spare_poison(input, poison), place, arena)
                   : find_changed_input(spec.name, input, place, arena);
    }
    if (damage) contents.damage.push_back(*damage);
  }
  return contents;
}

}  // namespace lastbit
