#include "tests/emulator/functions.h"

void evaluate_emulated(Group group, uint32_t lower_half, uint64_t* results) {
  for (uint32_t i = 0; i < kBatch; ++i) results[i] = evaluate(group, i << 16 | lower_half);
}
