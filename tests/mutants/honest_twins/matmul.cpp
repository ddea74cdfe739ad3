// A plain GEMM on the host, with the parts that a GPU's has: tiles, splits of k, scales and an epilogue. The
// mutants of matmul and grouped_matmul are edits of it.
#include "tests/mutants/honest_twins/host_tensors.h"

namespace {

constexpr int64_t kTileRows = 16;
constexpr int64_t kTileTerms = 64;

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
