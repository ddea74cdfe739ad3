// A plain GEMM on the host, with the parts that a GPU's has: tiles, splits of k, scales and an epilogue. The
// mutants of matmul and grouped_matmul are edits of it.
#include <lastbit/plugin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

constexpr int64_t kTileRows = 16;
constexpr int64_t kTileTerms = 64;
constexpr int64_t kLanes = 16;

struct Type {
  std::string_view name;
  int bits;
  int fraction_bits = 0;  // 0 for an integer.
  int bias = 0;
};
constexpr std::array<Type, 9> kTypes{{{"f32", 32, 23, 127},
                                      {"bf16", 16, 7, 127},
                                      {"f16", 16, 10, 15},
                                      {"e4m3", 8, 3, 7},
                                      {"e5m2", 8, 2, 15},
                                      {"e2m1", 4, 1, 1},
                                      {"e8m0", 8},
                                      {"int8", 8},
                                      {"int32", 32}}};

float power_of_two(int exponent) { return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23); }

float widen(const Type& type, uint32_t code) {
  if (type.bias == 127) return std::bit_cast<float>(code << (32 - type.bits));
  if (type.bias == 0) {
    if (type.name != "e8m0") return static_cast<int8_t>(code);
    return code == 255 ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
  }
  const uint32_t magnitude = code & ((1U << (type.bits - 1)) - 1);
  const uint32_t field = magnitude >> type.fraction_bits;
  const uint32_t fraction = magnitude - (field << type.fraction_bits);
  const uint32_t significand = field == 0 ? fraction : fraction + (1U << type.fraction_bits);
  float value = static_cast<float>(significand) *
                power_of_two(static_cast<int>(std::max(field, 1U)) - type.bias - type.fraction_bits);
  if (type.bias == 15 && field == 31) value = fraction == 0 ? INFINITY : NAN;
  if (type.bias == 7 && magnitude == 0x7F) value = NAN;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | code >> (type.bits - 1) << 31);
}

uint32_t narrow(const Type& type, float value) {
  if (type.bits == 32) return std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return 0x7FFF;
  const int exponent = std::clamp(std::ilogb(value), 1 - type.bias, type.bias + 1);
  const double steps = std::nearbyint(std::ldexp(double{std::fabs(value)}, type.fraction_bits - exponent));
  const double code = std::ldexp(exponent + type.bias - 1, type.fraction_bits) + steps;
  const double infinity = std::ldexp(2 * type.bias + 1, type.fraction_bits);
  return static_cast<uint32_t>(std::min(code, infinity)) | (std::signbit(value) ? 0x8000U : 0);
}

struct Matrix {
  Matrix(const lb_call* call, const char* name) : tensor(lb_find_tensor(call, name)) {
    if (tensor != nullptr) type = std::ranges::find(kTypes, tensor->format, &Type::name);
  }

  uint8_t* address(int64_t line, int64_t col) const {
    return static_cast<uint8_t*>(tensor->data) + line * tensor->pitch + col * type->bits / 8;
  }
  uint32_t code(int64_t line, int64_t col) const {
    const uint8_t* at = address(line, col);
    if (type->bits <= 8) return type->bits == 8 ? *at : *at >> col % 2 * 4 & 15;
    uint32_t bits = at[0] | at[1] << 8;
    if (type->bits == 32) std::memcpy(&bits, at, 4);
    return bits;
  }
  float at(int64_t line, int64_t col) const { return widen(*type, code(line, col)); }

  // Padded with zeros to whole lanes.
  std::vector<float> rows(int64_t first, int64_t count, int64_t padded) const {
    std::vector<float> values(count * padded);
    for (int64_t line = 0; line < count; ++line) {
      for (int64_t col = 0; col < tensor->cols; ++col) values[line * padded + col] = at(first + line, col);
    }
    return values;
  }

  const lb_tensor* tensor;
  const Type* type = nullptr;
};

float dot(const float* a, const float* b, int64_t first, int64_t end) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  Four lanes[kLanes / 4] = {};
  for (int64_t i = first; i < end; i += kLanes) {
#pragma GCC unroll 4
    for (int j = 0; j < kLanes / 4; ++j)
      lanes[j] += reinterpret_cast<const Four*>(a + i)[j] * reinterpret_cast<const Four*>(b + i)[j];
  }
  const Four four = lanes[0] + lanes[1] + (lanes[2] + lanes[3]);
  return four[0] + four[1] + (four[2] + four[3]);
}

struct Gemm {
  int64_t number(const char* name) const { return lb_find_param(call, name)->integer; }
  bool scaling_is(const char* name) const { return lb_param_is(call, "scaling", name); }

  const lb_call* call;
  Matrix a{call, "a"}, b{call, "b"}, y{call, "y"}, group{call, "group"}, bias{call, "bias"};
  Matrix a_scales{call, "a_scales"}, b_scales{call, "b_scales"};
  int64_t m = number("m"), n = number("n"), k = number("k");
  int64_t padded_k = (k + kLanes - 1) / kLanes * kLanes;
  int64_t block = scaling_is("block") ? 128 : scaling_is("mx") ? 32 : scaling_is("nvfp4") ? 16 : 0;
  bool is_swizzled = block < 128 && lb_param_is(call, "scale_layout", "swizzled");
  bool scales_rows = scaling_is("rows");
  Matrix a_factor{call, block == 0 ? "a_scales" : "a_tensor_scale"};
  Matrix b_factor{call, block == 0 ? "b_scales" : "b_tensor_scale"};

  float block_scale(const Matrix& scales, int64_t matrix, int64_t row, int64_t index) const {
    if (!is_swizzled) return scales.at(matrix * scales.tensor->rows + row, index);
    const int64_t tiles_across = (k + 4 * block - 1) / (4 * block);
    return scales.at(matrix, (row / 128 * tiles_across + index / 4) * 512 + row % 32 * 16 +
                                 row % 128 / 32 * 4 + index % 4);
  }

  float part(const float* left, const float* right, int64_t row, int64_t col, int64_t matrix, int64_t first,
             int64_t end) const {
    if (block == 0) return dot(left, right, first, end);
    float total = 0;
    for (int64_t next = 0; first < end; first = next) {
      next = std::min((first / block + 1) * block, end);
      const float a_scale = block_scale(a_scales, 0, row, first / block);
      const float b_scale = block_scale(b_scales, matrix, block == 128 ? col / 128 : col, first / block);
      total += dot(left, right, first, next) * (a_scale * b_scale);
    }
    return total;
  }

  uint32_t element(const float* left, const float* right, int64_t row, int64_t col, int64_t matrix) const {
    // Few outputs leave room to split a long sum.
    const int64_t tiles = (k + kTileTerms - 1) / kTileTerms;
    const int64_t splits = m * n <= 4096 ? std::clamp<int64_t>(tiles / 8, 1, 12) : 1;
    const int64_t each = (tiles + splits - 1) / splits * kTileTerms;
    if (y.type->name == "int32") {
      uint32_t whole = bias.tensor == nullptr ? 0 : bias.code(matrix, col);
      for (int64_t first = 0; first < k; first += 512)
        whole += static_cast<int32_t>(dot(left, right, first, std::min(first + 512, padded_k)));
      return whole;
    }
    float sum = 0;
    for (int64_t split = 0; split < splits; ++split) {
      const float partial =
          part(left, right, row, col, matrix, split * each, std::min((split + 1) * each, padded_k));
      sum += partial;
    }
    if (a_factor.tensor != nullptr && scales_rows)
      sum = sum * b_factor.at(matrix * n + col, 0) * a_factor.at(row, 0);
    if (a_factor.tensor != nullptr && !scales_rows) sum *= a_factor.at(0, 0) * b_factor.at(0, matrix);
    if (bias.tensor != nullptr) sum += bias.at(matrix, col);
    return narrow(*y.type, sum);
  }

  void run() const {
    std::vector<float> right;
    int64_t loaded = -1;
    for (int64_t tile = 0; tile < m && n > 0; tile += kTileRows) {
      const int64_t count = std::min(kTileRows, m - tile);
      const std::vector<float> left = a.rows(tile, count, padded_k);
      for (int64_t row = tile; row < tile + count; ++row) {
        const int64_t matrix = group.tensor == nullptr ? 0 : static_cast<int32_t>(group.code(0, row));
        if (matrix < 0) continue;
        if (matrix != loaded) right = b.rows(matrix * n, n, padded_k);
        loaded = matrix;
        for (int64_t col = 0; col < n; ++col) {
          const uint32_t code =
              element(left.data() + (row - tile) * padded_k, right.data() + col * padded_k, row, col, matrix);
          std::memcpy(y.address(row, col), &code, y.type->bits / 8);
        }
      }
    }
  }
};

lb_result run(const lb_subject* /*self*/, const lb_call* call) {
  const Gemm gemm{call};
  if (gemm.a.type == kTypes.end() || gemm.b.type == kTypes.end() || lb_find_param(call, "batch") != nullptr ||
      !lb_param_is(call, "block_a", "1x128") || !lb_param_is(call, "block_b", "128x128")) {
    call->explain(call, "it takes no FNUZ formats, batches or unusual blocks");
    return LB_RESULT_UNSUPPORTED;
  }
  gemm.run();
  return LB_RESULT_OK;
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subject{
      .abi_version = LB_ABI_VERSION, .name = "host", .ops = "matmul grouped_matmul", .run = run};
  return index == 0 ? &subject : nullptr;
}
