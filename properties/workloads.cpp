#include "properties/workloads.h"

#include <algorithm>

#include "properties/ops.h"

namespace lastbit {
namespace {

// A value that is listed twice is drawn twice as often. Choices that are not listed are drawn too.
const std::vector<std::string> kCommonSettings{
    "dtype=bf16,bf16,bf16,bf16,f16,f32",
    "math=exact,fast",
    "group=0,0,0,0,0,0,128,128,128,128,128,128,1,16,32,64,256,512,1024",
    "group_rows=1,1,1,1,1,1,1,1,1,0,0,128,128,32",
    "amax_floor=0,0,0,1e-10",
    "dropout=0,0,0,0.1",
    "rng=philox,philox,flash2",
    "scale=1,0.125,0.088388346",
    "window_left=-1,-1,-1,-1,-1,-1,-1,-1,128,1024",
};

const std::string kSchemes = "scheme=dynamic,dynamic,dynamic,mx,none";
const std::string kFusedFormats = "to=e4m3,e4m3,e4m3,e4m3,e4m3,int8,e5m2,e2m1";

const std::map<std::string, std::vector<std::string>> kOwnSettings{
    {"cast", {"dtype=bf16,bf16,bf16,bf16,f16,f32,f32,e4m3,e4m3,e5m2,e2m1,e3m2,e8m0"}},
    {"dynamic_quantize", {"to=e4m3,e4m3,e4m3,e4m3,e4m3,int8,int8,int8,e5m2,e4m3fnuz,e5m2fnuz,e2m1"}},
    {"mx_quantize", {"axis=rows,rows,cols,both", "to=e4m3,e4m3,e4m3,e4m3,e5m2,e2m1,e2m1,e2m3,e3m2,int8"}},
    {"mx_dequantize", {"axis=rows,rows,cols", "to=bf16,bf16,f16,f32"}},
    {"nvfp4_dequantize", {"to=bf16,bf16,f16,f32"}},
    {"norm_quantize", {kSchemes, kFusedFormats, "residual=0,1"}},
    {"glu_quantize", {kSchemes, kFusedFormats}},
    {"pack_scales_grouped", {"batch=1,4,8,32,128,256", "group=128,128,32"}},
    {"transpose", {"dtype=e4m3,u8,bf16,bf16,f32"}},
};

// About what a cluster of blocks can hold. A reduction over more must read its input again.
constexpr int64_t kMostHeldBytes = 1 << 20;

bool has_param(const Params& params, const char* name) { return params.op().find(name).has_value(); }

// The bytes of a matrix that a kernel must have read before it can write their results.
int64_t held_bytes(const Params& params, const TensorSpec& input) {
  constexpr int64_t kCacheLine = 128;
  const std::string& op = params.op().name;
  const int64_t row = row_bytes(*input.format, input.shape.cols);
  if (op == "softmax_backward") return params.on("dp_sum") ? 0 : 2 * row;
  int64_t held = op == "softmax" || op == "norm_quantize" ? row : 0;
  if (op == "dynamic_quantize" || (has_param(params, "scheme") && params.is("scheme", "dynamic"))) {
    const auto span = [&](const char* name, int64_t all) {
      return !has_param(params, name) ? 1 : params.on(name) ? std::min(params[name], all) : all;
    };
    const int64_t width = row_bytes(*input.format, span("group", input.shape.cols));
    held = std::max(held, span("group_rows", input.shape.rows) * std::min(std::max(width, kCacheLine), row));
  }
  return held;
}

// The share of scores that the diagonal and the window leave, from evenly spaced rows.
double visible_share(const Params& params) {
  const int64_t rows = params["rows"];
  const int64_t cols = params["cols"];
  const int64_t left = params["window_left"] < 0 ? rows + cols : params["window_left"];
  const int64_t right = params.on("causal")          ? 0
                        : params["window_right"] < 0 ? rows + cols
                                                     : params["window_right"];
  const int64_t counted_rows = std::min<int64_t>(rows, 1024);
  int64_t visible = 0;
  for (int64_t i = 0; i < counted_rows; ++i) {
    const int64_t diagonal =
        (2 * i + 1) * rows / (2 * counted_rows) + (params.is("align", "top_left") ? 0 : cols - rows);
    visible +=
        std::clamp<int64_t>(diagonal + right + 1, 0, cols) - std::clamp<int64_t>(diagonal - left, 0, cols);
  }
  return static_cast<double>(visible) / static_cast<double>(counted_rows * cols);
}

// A call need not touch padding that it reads, or that it may leave as it is.
int64_t bytes_without_padding(const Params& params, const TensorSpec& spec) {
  if (!spec.name.starts_with("scales") || !has_param(params, "scale_layout") ||
      (spec.is_written() && has_param(params, "padding") && params.is("padding", "zero")))
    return dense_bytes(spec);
  Params plain = params;
  plain.set("scale_layout", params.op().param("scale_layout").parse("plain"));
  const TensorSpecs specs = params.op().tensors(plain);
  return dense_bytes(*std::ranges::find(specs, spec.name, &TensorSpec::name));
}

int64_t traffic(const Params& params, const TensorSpec& spec) {
  const int64_t bytes = bytes_without_padding(params, spec);
  if (bytes == 0 || !spec.is_read() || spec.shape.rank < 2 || spec.name == "residual") return bytes;
  if (spec.dims.empty() || spec.dims.back() != "cols") return bytes;
  const double share = params.op().name == "softmax" ? visible_share(params) : 1;
  const int reads = share * static_cast<double>(held_bytes(params, spec)) > kMostHeldBytes ? 2 : 1;
  return static_cast<int64_t>(share * static_cast<double>(reads * bytes));
}

}  // namespace

const Workload& workload_of(const std::string& op) {
  static const std::map<std::string, Workload> workloads = [] {
    std::map<std::string, Workload> all;
    for (const Op& one : all_ops()) {
      Workload& workload = all[one.name] = {kCommonSettings, traffic, !one.cost};
      if (const auto own = kOwnSettings.find(one.name); own != kOwnSettings.end())
        workload.settings.insert(workload.settings.end(), own->second.begin(), own->second.end());
    }
    return all;
  }();
  return workloads.at(op);
}

}  // namespace lastbit
