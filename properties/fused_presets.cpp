// What the fused quantizers of serving engines compute.
#include "properties/fused.h"

namespace lastbit {

std::vector<Preset> norm_quantize_presets() { return {}; }

std::vector<Preset> glu_quantize_presets() { return {}; }

}  // namespace lastbit
