// Softmax as other people write it, on the CPU, to test the `fast` ranges from both sides. Each subject is
// one variant:   lastbit check softmax math=fast --plugin softmax_variants.so --backend online
#include <lastbit/plugin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "arithmetic.h"
#include "reference/format.h"
#include "reference/softmax.h"

namespace variants {
namespace {

namespace ref = lastbit::ref;

constexpr std::array kNames{// Honest.
                            "sequential", "tree", "online", "fused", "from-lse",
                            // Wrong arithmetic.
                            "all-zeros", "last-column-is-zero", "sum-skips-last-column", "sum-in-bf16",
                            "sum-not-rescaled", "mask-overflows", "rounds-before-dropout",
                            // Wrong masks.
                            "causal-off-by-one", "empty-row-divides-by-zero", "dropped-zero-loses-its-sign",
                            // Wrong random numbers.
                            "constant-seed", "offset-of-32-bits", "keeps-too-many", "columns-share-draws",
                            "rows-share-draws", "batches-share-draws"};

class Call {
 public:
  explicit Call(const lb_call* call) : call_(call) {}

  int64_t integer(const char* name) const { return lb_find_param(call_, name)->integer; }
  float real(const char* name) const { return lb_find_param(call_, name)->real; }
  bool is(const char* name, const char* text) const { return lb_param_is(call_, name, text) != 0; }
  bool has(const char* tensor) const { return lb_find_tensor(call_, tensor) != nullptr; }

  // `count` elements of a row, from column `first`.
  Floats read(const char* name, int64_t line, int64_t first, int64_t count) const {
    const Place place = locate(name, line, first);
    Floats values(count);
    for (int64_t j = 0; j < count; ++j) {
      lastbit::Code code = 0;
      memcpy(&code, place.data + j * place.unit, place.unit);
      values[j] = std::copysign(static_cast<float>(decode(place.format, code)),
                                (code & place.format.sign_bit()) != 0 ? -1.0F : 1.0F);
    }
    return values;
  }

  void write(const char* name, int64_t line, int64_t first, const Floats& values) const {
    const Place place = locate(name, line, first);
    for (int64_t j = 0; j < std::ssize(values); ++j) {
      const lastbit::Code code = encode(place.format, values[j], lastbit::Overflow::special);
      memcpy(place.data + j * place.unit, &code, place.unit);
    }
  }

 private:
  struct Place {
    const lastbit::Format& format;
    int64_t unit;
    char* data;
  };

  Place locate(const char* name, int64_t line, int64_t col) const {
    const lb_tensor& tensor = *lb_find_tensor(call_, name);
    const lastbit::Format& format = *lastbit::find_format(tensor.format);
    const int64_t unit = format.storage_bits / 8;
    return {format, unit, static_cast<char*>(tensor.data) + line * tensor.pitch + col * unit};
  }

  const lb_call* call_;
};

Floats visible_scores(std::string_view variant, const Call& call, ref::RowIndex at,
                      std::vector<bool>& visible) {
  const int64_t line = at.batch * at.rows + at.row;
  const ref::Visibility visibility{
      call.is("causal", "1"), call.is("align", "top_left") ? ref::Align::top_left : ref::Align::bottom_right,
      call.integer("window_left"), call.integer("window_right")};
  const int64_t length =
      call.has("lengths") ? std::llround(call.read("lengths", 0, at.batch, 1)[0]) : at.cols;
  const Floats mask = call.has("mask") ? call.read("mask", line, 0, at.cols) : Floats(at.cols, 1);
  Floats x = call.read("x", line, 0, at.cols);
  if (variant == "causal-off-by-one" && visibility.causal) --at.row;
  for (int64_t j = 0; j < at.cols; ++j) {
    visible.push_back(mask[j] != 0 && visibility.shows(at, length, j));
    if (!visible[j]) x[j] = -INFINITY;
  }
  return x;
}

std::vector<bool> kept_columns(std::string_view variant, const Call& call, ref::RowIndex at) {
  ref::Dropout dropout{
      call.real("dropout"), call.is("rng", "flash2") ? ref::Generator::flash2 : ref::Generator::philox,
      static_cast<uint64_t>(call.integer("seed")), static_cast<uint64_t>(call.integer("offset"))};
  if (variant == "constant-seed") dropout.seed = dropout.offset = 0;
  if (variant == "offset-of-32-bits") dropout.offset &= UINT32_MAX;
  if (variant == "keeps-too-many") dropout.probability *= 0.75F;
  if (variant == "rows-share-draws") at.row = 0;
  if (variant == "batches-share-draws") at.batch = 0;
  // Generators that are not ours: one with 8-bit draws and so a biased rate, and one that is not Philox.
  if (call.is("rng", "unknown") && variant == "fused") dropout.generator = ref::Generator::flash2;
  std::vector<bool> kept = ref::kept_columns(dropout, at);
  if (call.is("rng", "unknown") && variant == "tree" && dropout.probability > 0) {
    const auto line = static_cast<uint32_t>(at.batch * at.rows + at.row);
    const ref::PhiloxBlock words = ref::philox4x32(
        {line, 0, static_cast<uint32_t>(dropout.offset), static_cast<uint32_t>(dropout.offset >> 32)},
        dropout.seed, 10);
    std::mt19937_64 twister(uint64_t{words[0]} << 32 | words[1]);
    for (int64_t j = 0; j < at.cols; ++j) kept[j] = static_cast<double>(twister()) < 0x1p64 * dropout.keep();
  }
  // FlashAttention-1's placement: columns j, j + 2, j + 4 and j + 6 get one draw.
  for (int64_t j = 0; variant == "columns-share-draws" && j < at.cols; ++j) kept[j] = kept[j & ~6];
  return kept;
}

void forward(std::string_view variant, const Call& call, const ref::RowIndex& at) {
  std::vector<bool> visible;
  auto [y, lse] = softmax(variant, visible_scores(variant, call, at, visible), call.real("scale"));
  const std::vector<bool> kept = kept_columns(variant, call, at);
  const bool into_sign = call.is("dropped", "sign");
  const bool loses_sign = variant == "dropped-zero-loses-its-sign";
  const float keep = 1 - call.real("dropout");
  for (int64_t j = 0; j < at.cols; ++j) {
    if (variant == "rounds-before-dropout") y[j] = static_cast<float>(round_to(lastbit::formats::bf16, y[j]));
    if (!into_sign) y[j] = y[j] * (kept[j] ? 1.0F : 0.0F) / keep;
    if (into_sign && !kept[j] && visible[j]) y[j] = loses_sign ? 0 - y[j] : -y[j];
  }
  if (lse == -INFINITY && variant != "empty-row-divides-by-zero")
    std::ranges::fill(y, call.is("empty_row", "nan") ? NAN : 0);
  if (lse == -INFINITY && variant == "fused") lse = INFINITY;
  if (variant == "all-zeros") std::ranges::fill(y, 0);
  if (variant == "last-column-is-zero" && !y.empty()) y.back() = 0;
  call.write("y", at.batch * at.rows + at.row, 0, y);
  call.write("lse", at.batch, at.row, {lse});
}

void backward(std::string_view variant, const Call& call, const ref::RowIndex& at) {
  const int64_t line = at.batch * at.rows + at.row;
  const Floats given = call.has("dp_sum") ? call.read("dp_sum", at.batch, at.row, 1) : Floats();
  Floats dx =
      softmax_backward(variant, call.read("y", line, 0, at.cols), call.read("dy", line, 0, at.cols),
                       given.empty() ? nullptr : given.data(), call.real("scale"), 1 - call.real("dropout"));
  if (variant == "all-zeros") std::ranges::fill(dx, 0);
  call.write("dx", line, 0, dx);
}

lb_result run(const lb_subject* self, const lb_call* raw) {
  const Call call(raw);
  if (!call.is("math", "fast")) {
    raw->explain(raw, "these variants are for math=fast");
    return LB_RESULT_UNSUPPORTED;
  }
  const auto compute = call.has("x") ? forward : backward;
  ref::RowIndex at{0, 0, call.integer("rows"), call.integer("cols")};
  for (const int64_t batches = call.integer("batch"); at.batch < batches; ++at.batch) {
    for (at.row = 0; at.row < at.rows; ++at.row) compute(self->name, call, at);
  }
  return LB_RESULT_OK;
}

}  // namespace
}  // namespace variants

const lb_subject* lb_subjects(size_t index) {
  static std::array<lb_subject, variants::kNames.size()> subjects;
  if (index >= subjects.size()) return nullptr;
  subjects[index] = {.abi_version = LB_ABI_VERSION,
                     .name = variants::kNames[index],
                     .ops = "softmax softmax_backward",
                     .run = variants::run,
                     .flags = LB_SUBJECT_ALL_PARAMETERS};
  return &subjects[index];
}
