#include "harness/judge/arena.h"

#include <algorithm>
#include <array>

#include "harness/base/text.h"
#include "harness/judge/large_tensor.h"

namespace lastbit {
namespace {

constexpr int64_t kBaseAlignment = 256;
constexpr int64_t kMaxGuardBytes = 16 << 10;

// The bytes around a tensor repeat one word, in phase with the arena.
class Surroundings {
 public:
  Surroundings(const TensorSpec& spec, Poison poison) {
    const Format& format = *spec.format;
    const Code element =
        spec.role == Role::input && poison == Poison::large ? format.max_code() : poison_code(format, poison);
    words_.fill(element * (~Code{0} / format.storage_mask()));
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

int64_t row_begin(const Placement& place, int64_t line) { return place.begin + line * place.pitch; }

// A kernel must ignore the spare half of an FP4 row's last byte, so it holds poison too.
std::uint8_t last_input_byte(const Tensor& tensor, int64_t line, Poison poison) {
  const std::uint8_t byte = tensor.row(line).back();
  return tensor.has_spare_nibble() ? (byte & 0x0F) | poison_code(tensor.format(), poison) << 4 : byte;
}

std::optional<Damage> find_stray_write(const TensorSpec& spec, const Placement& place, Poison poison,
                                       Arena arena) {
  const Surroundings around(spec, poison);
  const auto damage = [&](int64_t position, const std::string& where) {
    return Damage{spec.name, false, text("0x{:02x} was written {}", arena[position], where)};
  };
  if (const auto at = around.first_change(arena, place.guard_begin, place.begin)) {
    return damage(*at, text("{} before the start of {}", counted(place.begin - *at, "byte"), spec.name));
  }
  const int64_t width = row_bytes(*spec.format, spec.shape.cols);
  for (int64_t line = 0; place.pitch > width && line + 1 < spec.shape.filled_lines(); ++line) {
    const int64_t row_end = row_begin(place, line) + width;
    if (const auto at = around.first_change(arena, row_end, row_begin(place, line + 1))) {
      return damage(*at, text("to byte {} of the gap after row {} of {}", *at - row_end, line, spec.name));
    }
  }
  if (const auto at = around.first_change(arena, place.end, place.guard_end)) {
    return damage(*at, text("to byte {} past the end of {}", *at - place.end, spec.name));
  }
  return std::nullopt;
}

std::optional<Damage> find_changed_input(const std::string& name, const Tensor& input, const Placement& place,
                                         Poison poison, Arena arena) {
  for (int64_t line = 0; line < input.shape().filled_lines(); ++line) {
    const auto row = input.row(line);
    const std::uint8_t* now = &arena[row_begin(place, line)];
    if (std::memcmp(row.data(), now, row.size() - 1) == 0 &&
        now[row.size() - 1] == last_input_byte(input, line, poison)) {
      continue;
    }
    const int64_t byte = std::mismatch(row.begin(), row.end() - 1, now).first - row.begin();
    const int64_t col = byte * 8 / input.format().storage_bits;
    return Damage{name, true, text("{}{} was overwritten", name, input.shape().describe_index(line, col))};
  }
  return std::nullopt;
}

}  // namespace

Code poison_code(const Format& format, Poison poison) {
  return (poison == Poison::ones ? 0xFFFFFFFFU : 0x55555555U) & format.storage_mask();
}

std::vector<Argument> arguments_of(const Params& params) {
  std::vector<Argument> arguments;
  for (const Param& param : params.op().params) {
    const Value value = params[param.name];
    const bool is_real = param.kind == Param::Kind::real;
    arguments.push_back({param.name, param.spell(value), is_real ? 0 : value,
                         is_real ? static_cast<std::uint32_t>(value) : 0});
  }
  return arguments;
}

Invocation plan_invocation(const Case& test, Poison poison) {
  Invocation invocation;
  invocation.op = test.op().name;
  invocation.schedule = std::uint64_t{test.thread_order} * 2 + (poison == Poison::ones ? 0 : 1);
  invocation.scratch_poison = static_cast<std::uint8_t>(poison_code(formats::u8, poison));
  invocation.arguments = arguments_of(test.zero_gaps.applied_to(test.params));
  for (const TensorSpec& spec : test.specs()) {
    const Format& format = *spec.format;
    const Shape& shape = spec.shape;
    const Layout layout = test.layout(spec.name);
    const int64_t pitch = arena_pitch(layout, format, shape.cols);
    require_fits(formats::u8, Shape::of(shape.batch, shape.cols == 0 ? 0 : shape.rows, pitch));
    // Room for a whole stray row, where that is cheap.
    const int64_t guard = round_up(std::clamp(pitch, kBaseAlignment, kMaxGuardBytes), kBaseAlignment);
    const int64_t begin = invocation.arena_bytes + guard + layout.offset_bytes(format);
    const int64_t end =
        shape.elements() == 0 ? begin : begin + (shape.lines() - 1) * pitch + row_bytes(format, shape.cols);
    const int64_t guard_end = round_up(end + guard, kBaseAlignment);
    invocation.tensors.push_back({spec.name, std::string(format.name), shape.batch, shape.rows, shape.cols,
                                  pitch, invocation.arena_bytes, begin, end, guard_end});
    invocation.arena_bytes = guard_end;
  }
  invocation.large_tensors = plan_large_tensors(test, invocation.tensors);
  return invocation;
}

Tensor read_tensor(const TensorSpec& spec, const Placement& place, Arena arena) {
  Tensor tensor(*spec.format, spec.shape);
  for (int64_t line = 0; line < spec.shape.filled_lines(); ++line) {
    const auto row = tensor.row(line);
    std::memcpy(row.data(), &arena[row_begin(place, line)], row.size());
  }
  return tensor;
}

void write_tensor(const Tensor& tensor, const Placement& place, Arena arena) {
  for (int64_t line = 0; line < tensor.shape().filled_lines(); ++line) {
    const auto row = tensor.row(line);
    std::memcpy(&arena[row_begin(place, line)], row.data(), row.size());
  }
}

void write_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena) {
  auto place = invocation.tensors.begin();
  for (const TensorSpec& spec : test.specs()) {
    const Surroundings around(spec, poison);
    const int64_t width = row_bytes(*spec.format, spec.shape.cols);
    const bool rows_cover_it = spec.is_read() && place->pitch == width;
    around.paint(arena, place->guard_begin, rows_cover_it ? place->begin : place->end);
    around.paint(arena, place->end, place->guard_end);
    if (spec.is_read()) {
      const Tensor& input = test.inputs.at(spec.name);
      write_tensor(input, *place, arena);
      for (int64_t line = 0; input.has_spare_nibble() && line < spec.shape.lines(); ++line) {
        arena[row_begin(*place, line) + width - 1] = last_input_byte(input, line, poison);
      }
    }
    ++place;
  }
}

ArenaContents read_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena) {
  ArenaContents contents;
  auto place = invocation.tensors.begin();
  for (const TensorSpec& spec : test.specs()) {
    std::optional<Damage> damage = find_stray_write(spec, *place, poison, arena);
    if (spec.is_written()) {
      contents.outputs.emplace(spec.name, read_tensor(spec, *place, arena));
    } else if (!damage) {
      damage = find_changed_input(spec.name, test.inputs.at(spec.name), *place, poison, arena);
    }
    if (damage) contents.damage.push_back(*damage);
    ++place;
  }
  return contents;
}

}  // namespace lastbit
