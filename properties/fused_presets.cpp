// What the fused quantizers of serving engines compute. Each rounds as math=fast allows, and none poisons.
#include "properties/fused.h"

namespace lastbit {
namespace {

std::vector<std::string> to_e4m3(std::vector<std::string> settings) {
  settings.insert(settings.end(), {"scheme=dynamic", "to=e4m3", "round_scale=0", "pow2=0", "nonfinite=skip"});
  return settings;
}

// fl(1 / (512 * 448)).
constexpr const char* kVllmScaleFloor = "scale_floor=0x1.24924ap-18";

}  // namespace

std::vector<Preset> norm_quantize_presets() {
  return {{"vllm",
           to_e4m3({"norm=rms", "bias=0", "group=0", "amax_floor=0", kVllmScaleFloor, "scale_by=divide",
                    "apply=divide"}),
           "vLLM's rms_norm_dynamic_per_token_quant at commit 1051220, or with `group` its "
           "rms_norm_per_block_quant. Run against 0.36.0, on an H200."},
          {"flashinfer",
           to_e4m3({"norm=rms", "bias=0", "residual=1", "group=128", "amax_floor=1e-4", "scale_floor=0",
                    "scale_by=divide", "apply=inverse"}),
           "FlashInfer 0.7.8's fused_add_rmsnorm_fp8_block_quant. Run on an H200."}};
}

std::vector<Preset> glu_quantize_presets() {
  return {
      {"vllm",
       to_e4m3({"act=silu", "group=128", "amax_floor=0", kVllmScaleFloor, "scale_by=divide", "apply=divide"}),
       "vLLM's silu_and_mul_per_block_quant at commit 043872d. Run against 0.36.0, on an H200."},
      {"sglang",
       to_e4m3({"act=silu", "group=128", "amax_floor=1e-10", "scale_floor=0", "scale_by=reciprocal",
                "apply=inverse"}),
       "SGLang 1.0.1's per-token group quantizer, with its SiLU. Run on an H200."}};
}

}  // namespace lastbit
