// Input patterns that aim at rounding and at scales, for the ops that convert to a narrower format.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

inline const std::vector<std::string> kWideFormats{"f32", "bf16", "f16"};
inline const std::vector<std::string> kElementFormats{"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz",
                                                      "e2m3", "e3m2", "e2m1"};
inline const std::vector<std::string> kFp8Formats{"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"};
// What libraries keep an amax or a scale above.
inline const std::vector<std::string> kUsualFloors{"0",       "1e-12", "1e-10", "1e-8",
                                                   "0x1p-23", "1e-6",  "1e-5",  "1e-4"};

// For cast and every quantizer.
Param ties_param();

// The range in which the activations bend, and beyond it to where their tails underflow.
void fill_activation_range(Tensor& tensor, Rng& rng);

// The code of `edge`, or a neighbour. A relative `budget` leaves both sides open that near, so half of the
// codes are then a few steps beyond it, where the least excess over the budget shows.
Code near_edge(const Format& format, double edge, double budget, Rng& rng);

// A code of `from` near `scale` times a value of `to`, or a midpoint between two.
Code rounding_edge(const Format& from, const Format& to, double scale, Rng& rng, double budget = 0);

// Every element a rounding edge of `to`.
Fill rounding_edges(const Format& to);

// Blocks of `rows` by `cols` elements. Each has its largest magnitude, in any position, on or beside a
// boundary between two power-of-two scales, and its other elements on rounding edges as they are after
// scaling.
Fill scale_edges(const Format& to, int64_t rows, int64_t cols);

}  // namespace lastbit
