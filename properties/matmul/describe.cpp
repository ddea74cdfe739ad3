#include <algorithm>

#include "harness/base/text.h"
#include "harness/draw/fill.h"
#include "properties/fills.h"
#include "properties/matmul/matmul.h"

namespace lastbit::matmul {
namespace {

std::vector<std::string> blocks(const char* usual, const char* other) {
  return {usual, other, "1x64", "64x64", "1x32", "32x32"};
}

std::string usual_output(const Params& params) {
  if (params.is("dtype", "f32") || params.is("dtype", "tf32")) return "f32";
  if (params.is("dtype", "int8") && params.is("dtype_b", "int8") && params.is("scaling", "none"))
    return "int32";
  return params.is("dtype", "f16") ? "f16" : "bf16";
}

std::string usual_accumulator(const Params& params) {
  return is_fp8(*element_type(params, "dtype").format) ? "fp8_promoted" : "f32";
}

std::vector<Param> parameters(bool grouped) {
  std::vector<std::string> elements{"bf16", "f16", "f32", "tf32"};
  elements.insert(elements.end(), kFp8Formats.begin(), kFp8Formats.end());
  elements.insert(elements.end(), {"e2m1", "int8"});
  std::vector<Param> params{
      extent("m", {16, 64, 128}, "rows of a"),
      extent("n", {8, 64, 128}, "rows of b"),
      extent("k", {8, 32, 64, 128}, "terms in each sum"),
      choice("dtype", elements, "the format of a. tf32 is stored as f32"),
      choice("dtype_b", elements, "the format of b").defaulting_to([](const Params& given) {
        return given.spell("dtype");
      }),
      choice("scaling", {"none", "tensor", "rows", "block", "mx", "nvfp4"},
             "what each of a_scales and b_scales covers"),
      choice("to", {"bf16", "f16", "f32", "int32"}, "the format of y and bias").defaulting_to(usual_output),
      on_off("bias", "add a bias to each column"),
      choice("block_a", blocks("1x128", "128x128"),
             "rows by terms under one of a_scales, with scaling=block"),
      choice("block_b", blocks("128x128", "1x128"), "the same for b_scales"),
      choice("scale_layout", {"plain", "padded", "swizzled"},
             "of MX and NVFP4 scales, as our quantizers write them"),
      on_off("flush", "subnormal f16, FP8 and FP4 elements may count as 0"),
      choice("accumulate", {"f32", "fp8_promoted", "fp8"},
             "FP8 products may be summed in 13 fraction bits: 128 at a time, or all")
          .defaulting_to(usual_accumulator),
      choice("order", {"any", "runs"}, "runs: each partial sum is of consecutive tiles of terms"),
      choice("partials", {"f32", "to"}, "the format that split-K sums may be kept in"),
      choice("math", {"fast", "exact"}, "a range, or the bits of a model"),
      choice("model", {"hopper", "hopper_mma", "ampere", "ada"}, "the tensor core, with math=exact"),
      integer("promote", {0, 128, 32, 64, 256}, 0, INT32_MAX,
              "with math=exact: terms in a chain, whose sums are added in f32. 0 for one chain"),
      integer("split_k", {0, 256, 1024}, 0, INT32_MAX, "with math=exact: terms in a split. 0 for no split"),
  };
  if (!grouped) return params;
  params.insert(params.begin(), extent("groups", {2, 8}, "matrices in b"));
  params.push_back(
      integer("group_align", {1, 16, 128}, 1, 1 << 16, "each group starts on a multiple of this row"));
  return params;
}

std::string conflict(const Params& params) {
  if (is_grouped(params) && params["groups"] == 0) return "groups must be 1 or more";
  const bool is_int32 = params.is("to", "int32");
  if (is_int32 && usual_output(params) != "int32") return "to=int32 needs dtype=int8 and scaling=none";
  if (params.is("math", "fast") || is_int32) return "";
  const auto model = params.as<ref::TensorCoreModel>("model");
  const ref::ElementType a = element_type(params, "dtype");
  const ref::ElementType b = element_type(params, "dtype_b");
  const bool go_together = params["dtype"] == params["dtype_b"] || (is_fp8(*a.format) && is_fp8(*b.format));
  if (!go_together || !ref::tensor_core_of(model, a) || !ref::tensor_core_of(model, b)) {
    return text("model={} has no instruction for {} times {}, so math=exact cannot judge it",
                params.spell("model"), params.spell("dtype"), params.spell("dtype_b"));
  }
  if (params.is("scaling", "mx") || params.is("scaling", "nvfp4"))
    return text("no model has scaling={}, so math=exact cannot judge it", params.spell("scaling"));
  return "";
}

TensorSpec elements_spec(const Operand& operand) {
  TensorSpec spec = operand.spec();
  if (operand.type.is_tf32) spec.confine = [](Code code) { return code >> 13 << 13; };
  return spec;
}

// A kernel multiplies the padding by zeros, so it must not be NaN.
void clear_nan_in_padding(const Operand& operand, const ScaleTensor& scales, Tensor& tensor) {
  Tensor cleared = tensor;
  cleared.generate([&](int64_t line, int64_t col) {
    return is_nan(tensor.format(), tensor.at(line, col)) ? 0 : tensor.at(line, col);
  });
  if (cleared == tensor) return;
  for (int64_t line = 0; line < operand.lines(); ++line) {
    for (int64_t col = 0; col < operand.terms; col += scales.width) {
      const Element used = operand.scale_of(scales, line, col);
      cleared.set(used.line, used.col, tensor.at(used.line, used.col));
    }
  }
  tensor = std::move(cleared);
}

TensorSpec scales_spec(const Operand& operand, const ScaleTensor& scales) {
  TensorSpec spec = operand.spec_of(scales);
  spec.fills = {fill_usual_scales};
  spec.typical = fill_usual_scales;
  if (*scales.format == formats::e4m3) spec.confine = [](Code code) { return code & 0x7FU; };
  if (scales.layout == ref::ScaleLayout::plain) return spec;
  spec.mend = [=](Tensor& tensor) { clear_nan_in_padding(operand, scales, tensor); };
  spec.own_draw = [=](Tensor& tensor, Rng& rng) {
    const Fill& any = generic_fills()[rng.below(std::ssize(generic_fills()))];
    rng.one_in(2) ? fill_usual_scales(tensor, rng) : any(tensor, rng);
    tensor.generate(
        [&](int64_t line, int64_t col) { return tensor.at(line, col) & ~tensor.format().sign_bit(); });
    clear_nan_in_padding(operand, scales, tensor);
  };
  return spec;
}

TensorSpecs tensors(const Params& params) {
  const Operand a(params, false);
  const Operand b(params, true);
  const Format& to = params.format("to");
  TensorSpecs specs{elements_spec(a), elements_spec(b)};
  if (b.has_groups) specs.push_back(group_spec(params));
  const std::vector<ScaleTensor> a_scales = a.scale_tensors();
  const std::vector<ScaleTensor> b_scales = b.scale_tensors();
  for (std::size_t i = 0; i < a_scales.size(); ++i)
    specs.insert(specs.end(), {scales_spec(a, a_scales[i]), scales_spec(b, b_scales[i])});
  if (params.on("bias")) {
    specs.push_back(b.has_groups
                        ? along({"groups", "n"}, {"bias", Role::input, &to, Shape::of(b.matrices, b.rows)})
                        : along({"n"}, {"bias", Role::input, &to, Shape::of(b.rows)}));
  }
  specs.push_back(along({"m", "n"}, {"y", Role::output, &to, Shape::of(a.rows, b.rows)}));
  return specs;
}

// Drawn rows repeat, so that the work is in copying the tensors, and not in multiplying them.
int64_t cost(const Params& params) {
  const auto size = [&](const char* name) { return static_cast<double>(params[name]); };
  const double b_lines = size("n") * (is_grouped(params) ? size("groups") : 1);
  return static_cast<int64_t>(
      std::min((size("m") + b_lines) * size("k") / 2 + size("m") * size("n"), 0x1p62));
}

std::vector<Preset> presets(bool grouped) {
  std::vector<std::string> deepgemm{"dtype=e4m3", "scaling=block", "order=runs"};
  if (grouped) deepgemm.emplace_back("group_align=128");
  return {{"cublas", {"partials=to"}, "cuBLAS 13.1 as PyTorch 2.11 calls it by default. Run on an H200."},
          {"triton",
           {"accumulate=fp8"},
           "tl.dot in Triton 3.6, which does not promote FP8 sums. Run on an H200."},
          {"deepgemm", deepgemm, "DeepGEMM's FP8 kernels for Hopper. Run against 2.9.4, on an H200."}};
}

}  // namespace

Op describe(bool grouped) {
  Op op{.params = parameters(grouped),
        .presets = presets(grouped),
        .conflict = conflict,
        .tensors = tensors,
        .draw_extents = draw_extents,
        .cost = cost,
        .expect = expect,
        .explain = explain,
        .draw_inputs = draw_inputs};
  op.axes = [grouped](const Params& params) {
    const int64_t step = params.as<Scaling>("scaling") >= Scaling::block ? 128 : 1;
    // Rows of zero bits would be of group 0, and break the runs.
    return grouped ? Axes{{"n", step}} : Axes{{"m", step, true}, {"n", step}};
  };
  op.probing = std::make_shared<const Probing>(Probing{{"m=128", "n=128", "k=4096"}, measure});
  if (grouped) op.spoil_unused = spoil_padding;
  return op;
}

}  // namespace lastbit::matmul
