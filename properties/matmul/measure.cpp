// Reads a kernel's arithmetic (docs/reference/ops/matmul.md, "Identify"). Each probe cancels two large terms,
// and sees whether a small one survives, as FPRev (USENIX ATC 2025) does.
#include <algorithm>

#include "harness/base/text.h"
#include "properties/matmul/matmul.h"

namespace lastbit::matmul {
namespace {

// Every FP8 format holds the square roots of both, and f16 holds them themselves.
constexpr int kLarge = 14;
constexpr int kSmallest = -12;
constexpr int64_t kStepProbeTerms = 64;

class Prober {
 public:
  Prober(const Params& call, const Probing::Ask& ask) : product_(call), terms_(product_.a.terms), ask_(ask) {
    for (const TensorSpec& spec : call.op().tensors(call)) {
      if (spec.is_read()) blank_.try_emplace(spec.name, *spec.format, spec.shape);
    }
    for (const Operand* operand : {&product_.a, &product_.b}) {
      for (const ScaleTensor& scales : operand->scale_tensors()) {
        const Code one = encode(*scales.format, 1, Overflow::special);
        blank_.at(scales.name).generate([&](int64_t, int64_t) { return one; });
      }
    }
  }

  // How far below the largest term another may be, and still count. Nothing if there is no limit, as in a
  // chain of additions. Terms may be taken out of turn, so two places are tried.
  std::optional<int> fraction_bits() const {
    const auto kept = [&](int64_t bits) {
      const auto exponent = static_cast<int>(kLarge - bits);
      return small_ones_kept(0, 1, {2}, exponent) == 1 && small_ones_kept(0, 1, {4}, exponent) == 1;
    };
    const int64_t first_lost = first_where(1, kLarge - kSmallest + 1, std::not_fn(kept));
    return first_lost > kLarge - kSmallest ? std::nullopt : std::optional(static_cast<int>(first_lost - 1));
  }

  // The terms that are aligned together.
  int64_t step_terms() const {
    std::vector<int64_t> places;
    for (int64_t place = 2; place < kStepProbeTerms; ++place) places.push_back(place);
    return kStepProbeTerms - std::llround(small_ones_kept(0, 1, places, kSmallest));
  }

  // The first term that goes to another accumulator than term 0 does, or 0. In one accumulator, the large
  // pair cuts the small term away.
  int64_t chain() const {
    const auto survives = [&](int64_t pair) {
      return small_ones_kept(2 * pair, 2 * pair + 1, {0}, kSmallest) == 1;
    };
    const int64_t pair = first_where(1, terms_ / 2, survives);
    return pair == terms_ / 2 ? 0 : 2 * pair;
  }

  // The first chain whose sum does not join that of chain 0 in f32 at once, or 0.
  int64_t split(int64_t chain) const {
    constexpr int64_t kMostTried = 512;
    for (int64_t first = chain; first + chain < terms_ && first <= kMostTried * chain; first += chain) {
      if (small_ones_kept(first, first + chain, {0}, kSmallest) == 1) return first;
    }
    return 0;
  }

  // Whether the first split's sum loses a bit that no 16-bit format has, and every accumulator does.
  bool rounds_partials(int64_t split) const { return small_ones_kept(0, split, {2}, kLarge - 12) != 1; }

 private:
  // The first number from `first` to before `end` for which a rising condition holds, or `end`.
  static int64_t first_where(int64_t first, int64_t end, const std::function<bool(int64_t)>& holds) {
    while (first < end) {
      const int64_t middle = (first + end) / 2;
      holds(middle) ? end = middle : first = middle + 1;
    }
    return first;
  }

  // y[0, 0] in units of 2^exponent, where the terms are +L, -L, and 2^exponent in each of `places`.
  double small_ones_kept(int64_t plus, int64_t minus, const std::vector<int64_t>& places,
                         int exponent) const {
    Tensors inputs = blank_;
    const auto put = [&](int64_t place, double sign, int power) {
      Tensor& a = inputs.at("a");
      Tensor& b = inputs.at("b");
      a.set(0, place, encode(a.format(), sign * pow2(power / 2), Overflow::special));
      b.set(0, place, encode(b.format(), pow2(power - power / 2), Overflow::special));
    };
    put(plus, 1, kLarge);
    put(minus, -1, kLarge);
    for (const int64_t place : places) put(place, 1, exponent);
    return ask_(inputs).at("y").value(0, 0) / pow2(exponent);
  }

  Product product_;
  int64_t terms_;
  const Probing::Ask& ask_;
  Tensors blank_;
};

std::vector<std::string> models_with(const Params& call, int fraction_bits, int64_t step_terms) {
  const std::vector<std::string>& names = call.op().param("model").choices;
  std::vector<std::string> found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto core = ref::tensor_core_of(static_cast<ref::TensorCoreModel>(i), element_type(call, "dtype"));
    if (core && core->fraction_bits == fraction_bits &&
        core->terms / (core->is_two_f16_steps ? 2 : 1) == step_terms)
      found.push_back(names[i]);
  }
  return found;
}

void require_room(const Product& product) {
  if (product.a.rows == 0 || product.b.rows == 0 || product.a.terms < kStepProbeTerms)
    fail("identify needs m and n of 1 or more, and k of {} or more", kStepProbeTerms);
  for (const Operand* operand : {&product.a, &product.b}) {
    const Format& format = *operand->type.format;
    if (format.is_integer() || format.emax() < kLarge / 2)
      fail("identify cannot probe {}, whose values span too little", format.name);
  }
}

}  // namespace

Measurements measure(const Params& call, const Probing::Ask& ask) {
  constexpr int64_t kLongestPromotedChain = 512;
  require_room(Product(call));
  const Prober prober(call, ask);
  Measurements found;
  const auto read = [&](const char* name, const char* help, const auto& value) {
    found.readings.push_back({name, help, {text("{}", value)}});
    return text("{}={}", name, value);
  };
  const std::optional<int> bits = prober.fraction_bits();
  if (!bits) {
    found.readings.push_back({"model", "no term is cut, so this is no tensor core", {}});
    found.candidates = {{}, {"partials=to"}};
    return found;
  }
  const int64_t step_terms = prober.step_terms();
  read("fraction_bits", "that a term keeps below the largest of its step", *bits);
  read("step_terms", "that one step adds", step_terms);
  const std::vector<std::string> models = models_with(call, *bits, step_terms);
  found.readings.push_back({"model", "the tensor core", models});

  // Chains that are added in turn are splits by another name, so their length decides.
  const bool is_narrow = *bits < formats::f32.fraction_bits;
  const int64_t chain = prober.chain();
  int64_t split = chain > 0 ? prober.split(chain) : 0;
  const bool promotes = split > 0 || (is_narrow && chain <= kLongestPromotedChain);
  if (!promotes) split = chain;
  const bool is_promoted = chain > 0 && ref::kPromotedTerms % chain == 0;
  const std::string promote = read("promote", "terms in a chain", promotes ? chain : 0);
  const std::string split_k = read("split_k", "terms in a split", split);
  const std::string partials = read("partials", "the format of split-K sums",
                                    split > 0 && prober.rounds_partials(split) ? "to" : "f32");
  const std::string accumulate = read("accumulate", "the range that holds",
                                      !is_narrow    ? "f32"
                                      : is_promoted ? "fp8_promoted"
                                                    : "fp8");
  if (!models.empty()) {
    found.candidates.push_back({"math=exact", "model=" + models.front(), promote, split_k, partials});
    for (const char* extent : {"m", "n", "k"})
      found.candidates.back().push_back(text("{}={}", extent, call[extent]));
  }
  found.candidates.push_back({accumulate, partials});
  return found;
}

}  // namespace lastbit::matmul
