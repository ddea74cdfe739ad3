// Holds the fused GEMM to the reference, bit for bit. Exit status: 0 all equal, 1 a difference, 2 a failure
// to run, 77 no device.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <exception>

#include "examples/gemm_epilogue/device.h"
#include "examples/gemm_epilogue/gemm.h"
#include "harness/base/random.h"
#include "reference/dynamic_quantize.h"

namespace {

using namespace lastbit;

// One recipe, in the kernel's terms and in the reference's.
struct Recipe {
  const char* name;
  lb_dynamic_recipe kernel;
  ref::DynamicRecipe reference;
  const Format* scale_type = &formats::f32;
};

const Recipe kRecipes[] = {
    {"int8", {}, {}},
    {"int8, truncated, f16 scales",
     {.scale_type = LB_F16, .round = LB_INT_TRUNCATE, .nonfinite = LB_NONFINITE_SKIP},
     {.round = ref::IntRound::truncate, .nonfinite = ref::Nonfinite::skip},
     &formats::f16},
    {"e4m3", {.to = LB_DYNAMIC_E4M3}, {.to = &formats::e4m3, .qmax = 448}},
    {"e4m3, power-of-two scales",
     {.to = LB_DYNAMIC_E4M3, .amax_floor = 1e-4F, .pow2 = 1, .apply = LB_APPLY_RECIPROCAL},
     {.to = &formats::e4m3,
      .qmax = 448,
      .amax_floor = 1e-4F,
      .power_of_two = true,
      .apply = ref::Apply::reciprocal}},
};

struct Size {
  int m, n, k;
};

constexpr Size kSizes[] = {{1, 1, 1},   {32, 128, 16}, {33, 129, 17},
                           {7, 31, 40}, {70, 301, 33}, {64, 512, 64}};

std::vector<float> random_matrix(int rows, int cols, Rng& rng) {
  std::vector<float> matrix(static_cast<std::size_t>(rows) * cols);
  for (float& value : matrix) value = static_cast<float>(rng.normal());
  return matrix;
}

// An output with a guard behind it, which must stay as it is.
struct Output {
  static constexpr std::byte kPoison{0xA5};
  std::vector<std::byte> bytes;
  const Format& format;
  int count;

  Output(const Format& of, int elements)
      : bytes(elements * of.storage_bits / 8 + 256, kPoison), format(of), count(elements) {}

  Code at(int index) const {
    Code code = 0;
    std::memcpy(&code, &bytes[index * format.storage_bits / 8], format.storage_bits / 8);
    return code;
  }
  bool holds(int index, Code code) const {
    return at(index) == code || (is_nan(format, code) && is_nan(format, at(index)));
  }
  int64_t damage() const {
    return std::count_if(bytes.begin() + count * format.storage_bits / 8, bytes.end(),
                         [](std::byte byte) { return byte != kPoison; });
  }
};

int64_t count_differences(const Size& size, const Recipe& recipe, Rng& rng) {
  const auto [m, n, k] = size;
  std::vector<float> a = random_matrix(m, k, rng);
  std::vector<float> b = random_matrix(n, k, rng);
  if (m > 2) std::fill_n(&a[k], k, 0.0F);  // A row of zeros.
  if (n > kGemmGroup) b.back() = NAN;      // A NaN in each row's last group.
  const int groups = (n + kGemmGroup - 1) / kGemmGroup;
  Output q(*recipe.reference.to, m * n);
  Output scales(*recipe.scale_type, m * groups);
  run_on_device(
      {std::as_writable_bytes(std::span(a)), std::as_writable_bytes(std::span(b)), q.bytes, scales.bytes},
      [&](const std::vector<void*>& at) {
        launch_quantized_gemm({size.m, size.n, size.k, static_cast<float*>(at[0]), static_cast<float*>(at[1]),
                               static_cast<uint8_t*>(at[2]), static_cast<uint8_t*>(at[3]), recipe.kernel});
      });

  int64_t differences = q.damage() + scales.damage();
  for (int row = 0; row < m; ++row) {
    for (int left = 0; left < n; left += kGemmGroup) {
      std::vector<double> sums;
      for (int col = left; col < std::min(left + kGemmGroup, n); ++col) {
        float sum = 0;  // In the kernel's order, so that both quantize the same values.
        for (int i = 0; i < k; ++i) sum = std::fma(a[row * k + i], b[col * k + i], sum);
        sums.push_back(sum);
      }
      const ref::DynamicRecipe& rule = recipe.reference;
      const ref::DynamicScale scale = ref::dynamic_scale(ref::max_magnitude(sums, rule.nonfinite), rule);
      differences += !scales.holds(row * groups + left / kGemmGroup,
                                   encode(scales.format, scale.scale, Overflow::special));
      for (int i = 0; i < std::ssize(sums); ++i) {
        differences +=
            !q.holds(row * n + left + i, ref::dynamic_code(ref::dynamic_scaled(sums[i], scale, rule), rule));
      }
    }
  }
  return differences;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string device = open_device(argc > 1 ? argv[1] : "");
  if (device.empty()) {
    std::puts("not run: there is no GPU");
    return 77;
  }
  Rng rng(0);
  int failures = 0;
  for (const Recipe& recipe : kRecipes) {
    for (const Size& size : kSizes) {
      const long long differences = count_differences(size, recipe, rng);
      if (differences == 0) continue;
      ++failures;
      std::printf("%s, %dx%dx%d: %lld differences\n", recipe.name, size.m, size.n, size.k, differences);
    }
  }
  std::printf("%d of %zu products differ from the reference on %s\n", failures,
              std::size(kRecipes) * std::size(kSizes), device.c_str());
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
