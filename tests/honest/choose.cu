// Sends each op to the launcher that HONEST_KERNEL names.
#include <cstdlib>
#include <stdexcept>

#include "zoo.h"

std::map<std::string, Launcher>& launchers() {
  static std::map<std::string, Launcher> all;
  return all;
}

static Launcher chosen() {
  const char* name = std::getenv("HONEST_KERNEL");
  const auto found = launchers().find(name != nullptr ? name : "");
  if (found == launchers().end()) throw lb::Refusal("HONEST_KERNEL names no kernel of this plugin");
  return found->second;
}

#define FORWARD(op)                                \
  LASTBIT_KERNEL(op, call) { chosen().run(call); } \
  LASTBIT_SCRATCH(op, call) { return chosen().scratch_bytes != nullptr ? chosen().scratch_bytes(call) : 0; }

FORWARD(cast)
FORWARD(dynamic_quantize)
FORWARD(mx_dequantize)
FORWARD(mx_quantize)
FORWARD(nvfp4_quantize)
FORWARD(pack_scales)
FORWARD(pack_scales_grouped)
FORWARD(softmax)
FORWARD(softmax_backward)
FORWARD(transpose)
