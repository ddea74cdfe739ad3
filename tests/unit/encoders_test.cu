// The quick encoders against the plain one, which `lastbit check` holds to the reference.
#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "lastbit/device/convert.h"

namespace lb {
namespace {

// Every bf16, which includes every tie of a narrow format, and the f32 on either side of it. A word's lanes
// get unrelated values, so that a carry from one to the next shows.
std::vector<std::array<float, 8>> edge_values() {
  std::vector<std::array<float, 8>> groups;
  for (uint32_t top = 0; top < 0x10000; ++top) {
    for (const uint32_t nudge : {~0U, 0U, 1U}) {
      auto& group = groups.emplace_back();
      for (uint32_t i = 0; i < 8; ++i) group[i] = float_of((top * (2 * i * i * 77 + 1) << 16) + nudge);
    }
  }
  return groups;
}

TEST(Encoders, ACarrierReachesEveryOneByteFormat) {
  const auto groups = edge_values();
  for (const lb_format to : {LB_E4M3, LB_E5M2, LB_E4M3FNUZ, LB_E5M2FNUZ, LB_E2M3, LB_E3M2}) {
    for (const bool saturate : {true, false}) {
      const Encoder encoder(to, saturate);
      const Encoder instruction(encoder.carrier.id, true);
      for (const auto& values : groups) {
        uint32_t at_scale = 0;
        uint32_t at_quarter_scale = 0;
        uint32_t wanted = 0;
        for (int i = 0; i < 4; ++i) {
          at_scale |= instruction.portable(values[i] * encoder.carrier.scale) << 8 * i;
          at_quarter_scale |= instruction.portable(values[i] * encoder.carrier.scale * 0.25F) << 8 * i;
          wanted |= encoder.portable(values[i]) << 8 * i;
        }
        ASSERT_EQ(encoder.carrier.combine(at_scale, at_quarter_scale), wanted)
            << "format " << to << ", saturate " << saturate << ", " << testing::PrintToString(values);
      }
    }
  }
}

TEST(Encoders, CountingStepsGivesE2m1) {
  const Encoder encoder(LB_E2M1, true);
  for (const auto& values : edge_values()) {
    uint32_t wanted = 0;
    for (int i = 0; i < 8; ++i) wanted |= encoder.portable(values[i]) << 4 * i;
    ASSERT_EQ(to_e2m1_eight(values.data()), wanted) << testing::PrintToString(values);
  }
}

}  // namespace
}  // namespace lb
