// Lets confirm_approximations.py call the executor's model on a range of inputs.
#include <cstring>

#include "emulator/ptx/math/approximate.cpp"  // NOLINT(bugprone-suspicious-include)

using namespace lb::ptx;

#define LB_EXPORT_MODEL(name)                                                            \
  extern "C" void model_##name(u32 first, u32 count, bool ftz, u32* results) {           \
    for (u32 i = 0; i < count; i += kWidth) {                                            \
      const Words y = approximate::name(Words{0, 1, 2, 3, 4, 5, 6, 7} + first + i, ftz); \
      std::memcpy(results + i, &y, sizeof y);                                            \
    }                                                                                    \
  }

LB_EXPORT_MODEL(rcp)
LB_EXPORT_MODEL(sqrt)
LB_EXPORT_MODEL(rsqrt)
LB_EXPORT_MODEL(ex2)
LB_EXPORT_MODEL(lg2)
LB_EXPORT_MODEL(sin)
LB_EXPORT_MODEL(cos)
LB_EXPORT_MODEL(tanh)
LB_EXPORT_MODEL(rcp_upper)
LB_EXPORT_MODEL(rsqrt_upper)
