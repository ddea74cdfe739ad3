// wgmma.mma_async. Each warp of the group computes its own 16 rows at once; its reads last until the wait.
#include "emulator/ptx/machine/memory.h"
#include "fragments.h"

namespace lb::ptx {
namespace {

constexpr int kChunk = 16;  // Bytes that lie together under any swizzle.

struct Descriptor {
  explicit Descriptor(u64 bits)
      : start(field(bits)),
        leading(field(bits >> 16)),
        stride(field(bits >> 32)),
        base(bits >> 49 & 7),
        width(bits >> 62 == 0 ? kChunk : 256 >> (bits >> 62)) {}

  // A chunk of a line: a row of A or a column of B.
  u32 chunk_of_line(u32 line, u32 chunk) const {
    return placed(line / 8 * stride + line % 8 * width + chunk * (width == kChunk ? leading : kChunk));
  }

  // Transposed, a chunk holds one term of eight lines.
  u32 chunk_of_term(u32 term, u32 chunk) const {
    if (width == kChunk) return placed(term / 8 * leading + term % 8 * kChunk + chunk * stride);
    return placed(term / 8 * stride + term % 8 * width + chunk * kChunk / width * leading +
                  chunk * kChunk % width);
  }

  static u32 field(u64 bits) { return (bits & 0x3FFF) * kChunk; }
  u32 placed(u32 offset) const { return swizzled(start + offset - 128 * base, width) + 128 * base; }

  u32 start, leading, stride;
  u32 base;   // The row of 128 bytes at which the swizzle's pattern begins.
  u32 width;  // Of the swizzle.
};

// Some lines of A or B, and where their cells go.
struct Lines {
  int first, count;
  u32* cells;
  int line_stride, stride;
};

// Returns the lines that hold unwritten bytes.
template <class Element>
std::bitset<256> read_lines(Warp& warp, const Instruction& instruction, Descriptor descriptor,
                            bool is_transposed, Lines lines) {
  constexpr int kElements = kChunk / sizeof(Element), kTerms = 2 * kElements;
  std::bitset<256> unwritten;
  const auto read = [&](u32 address, int line, int term) {
    const SharedBytes chunk = read_for_wgmma(warp, instruction, address, kChunk);
    Element elements[kElements], marks[kElements];
    std::memcpy(elements, chunk.data, kChunk);
    std::memcpy(marks, chunk.unwritten, kChunk);
    u32* cells = lines.cells + line * lines.line_stride + term * lines.stride;
    const int step = is_transposed ? lines.line_stride : lines.stride;
#pragma GCC unroll 16
    for (int i = 0; i < kElements; ++i) cells[i * step] = elements[i];
    if (constexpr u8 kClean[kChunk] = {}; std::memcmp(marks, kClean, kChunk) == 0) return;
    for (int i = 0; i < kElements; ++i)
      if (marks[i] != 0) unwritten.set(is_transposed ? line + i : line);
  };
  if (is_transposed) {
    for (int line = 0; line < lines.count; line += kElements)
      for (int term = 0; term < kTerms; ++term)
        read(descriptor.chunk_of_term(term, (lines.first + line) / kElements), line, term);
  } else {
    for (int line = 0; line < lines.count; ++line)
      for (int chunk = 0; chunk < 2; ++chunk)
        read(descriptor.chunk_of_line(lines.first + line, chunk), line, chunk * kElements);
  }
  return unwritten;
}

// The hardware takes these operands from one lane, and does not say which.
u64 uniform(const Warp& warp, const Instruction& instruction, const Operand& operand) {
  const auto value = [&](int lane) -> u64 {
    return operand.bits == 1 ? has_lane(warp.predicate(operand), lane) : warp.lanes<u64>(operand)[lane];
  };
  for (int lane = 1; lane < kLanes; ++lane) {
    if (value(lane) != value(0))
      warp.fail(Fault::illegal_operand, instruction, lane, "illegal operand",
                "gives wgmma another descriptor or scale than lane 0 does");
  }
  return value(0);
}

// Its operands are D, D again as a source, A, B's descriptor, and whether D is added.
void run_wgmma(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto p = instruction.mode_as<Product>();
  const int sums = fragment_of(p, Role::d).registers(), last = instruction.operand_count - 1;
  const auto read = [&](int index, bool is_transposed, Lines lines) {
    const int bits = bits_of(p.a);
    const auto reader = bits == 8 ? read_lines<u8> : bits == 16 ? read_lines<u16> : read_lines<u32>;
    return reader(warp, instruction, Descriptor(uniform(warp, instruction, instruction[index])),
                  is_transposed, lines);
  };
  Matrices matrices;
  Spoiled spoiled;
  if (uniform(warp, instruction, instruction[last]) != 0) {
    read_fragment(warp, &instruction[sums], p, Role::c, matrices, spoiled);
  } else {
    std::memset(matrices.sums, 0, sizeof(u32) * p.m * p.n());
  }
  if (p.has_a_in_registers) {
    read_fragment(warp, &instruction[2 * sums], p, Role::a, matrices, spoiled);
  } else {
    spoiled.rows =
        read(2 * sums, p.transposes_a, {warp.number % 4 * p.m, p.m, matrices.a, p.k, 1}).to_ulong();
  }
  spoiled.columns = read(last - 1, p.transposes_b, {0, p.n(), matrices.b, 1, p.n()});
  multiply_accumulate(p, matrices);
  write_sums(warp, instruction.operands, p, matrices, spoiled);
}

bool need_immediate(Decoder& d, int index, s64 no, s64 yes) {
  const s64 value = d.constant(index);
  if (value != no && value != yes)
    d.refuse("operand " + std::to_string(index + 1) + " must be " + std::to_string(no) + " or " +
             std::to_string(yes));
  return value == yes;
}

}  // namespace

Handler decode_wgmma(Decoder& d) {
  if (d.mnemonic() != "wgmma") return nullptr;
  need_target(d, 90);
  d.need_one_of({"mma_async"});
  if (d.has("sp")) d.refuse("the executor has no sparse products (.sp)");
  decode_as_aligned(d);
  Product p = need_shape(d, Product::Unit::wgmma);
  p.c = p.d = d.need_type({Type::f32, Type::f16, Type::s32});
  p.a = d.need_type();
  p.b = d.need_type();
  check_types(d, p);
  const bool is_integral = p.d == Type::s32;
  if (p.m != 64 || p.k * bits_of(p.a) != 256 || p.n() == 0 || p.n() > 256 ||
      (is_integral && p.n() > 32 && p.n() % 16 != 0))
    refuse_shape(d, p);
  p.m = 16;
  p.saturates = is_integral && d.take("satfinite");
  p.has_a_in_registers = d.vector_size(1) > 1;

  fragment_operand(d, 0, p, Role::d, true);
  fragment_operand(d, 0, p, Role::c, false);
  p.has_a_in_registers ? fragment_operand(d, 1, p, Role::a, false) : d.source(1, Type::b64);
  d.source(2, Type::b64);
  d.source(3, Type::pred);
  if (!is_integral) p.negates = need_immediate(d, 4, 1, -1) != need_immediate(d, 5, 1, -1);
  if (bits_of(p.a) == 16) {
    p.transposes_a = !p.has_a_in_registers && need_immediate(d, 6, 0, 1);
    p.transposes_b = need_immediate(d, p.has_a_in_registers ? 6 : 7, 0, 1);
  }
  d.set_mode(p);
  return run_wgmma;
}

}  // namespace lb::ptx
