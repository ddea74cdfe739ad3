// The parameters that cast, the quantizers and the fused ops share.
#pragma once

#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/fused.h"

namespace lb::plugin {

inline lb_ties ties_of(const CallView& call) { return call.choice<lb_ties>("ties", {"even", "away"}); }

inline lb_quantizer quantizer_of(const CallView& call) {
  return {
      .scheme = call.choice<lb_scheme>("scheme", {"dynamic", "mx", "none"}),
      .to = call.is("to", "int8") ? LB_INT8 : call.format("to"),
      .ties = ties_of(call),
      .nonfinite = call.choice<lb_nonfinite>("nonfinite", {"poison", "skip"}),
      .amax_floor = call.real("amax_floor"),
      .group = call.integer("group"),
      .qmax = call.real("qmax"),
      .amax_ceiling = call.real("amax_ceiling"),
      .scale_floor = call.real("scale_floor"),
      .scale_by = call.choice<lb_scale_by>("scale_by", {"divide", "reciprocal"}),
      .pow2 = call.on("pow2") ? 1 : 0,
      .round_scale = call.on("round_scale") ? 1 : 0,
      .scale_type = call.format("scale_type"),
      .apply = call.choice<lb_apply>("apply", {"divide", "reciprocal", "inverse"}),
      .round = call.choice<lb_int_round>("round", {"nearest", "truncate"}),
      .rule = call.choice<lb_scale_rule>("rule", {"rceil", "floor", "ceil", "even"}),
      .zero_scale = call.choice<lb_zero_scale>("zero_scale", {"exact", "one"}),
      .scale_layout = call.choice<lb_scale_layout>("scale_layout", {"plain", "padded", "swizzled"}),
  };
}

// What a fused op's arguments call `q`.
inline lb_output codes_of(const CallView& call) { return call.output(call.is("scheme", "none") ? "y" : "q"); }

}  // namespace lb::plugin
