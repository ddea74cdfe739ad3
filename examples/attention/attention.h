// A small attention forward: out = dropout(softmax(scale * Q K^T, masked)) V, for each sequence of a batch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace example {

inline constexpr int kHeadSize = 32;
inline constexpr int kTileKeys = 64;

struct Settings {
  int batch;
  int queries;
  int keys;     // The room for each sequence's keys. Those past its length may hold anything.
  bool causal;  // The last query sees the last key, so the first ones may see none.
  bool bf16;    // The weights are rounded to bf16, or else f16, before they meet V.
  float scale;
  float keep;  // 1 - p.
  std::uint64_t seed;
};

// Dense, in device memory.
struct Tensors {
  const float* q;      // [batch, queries, kHeadSize]
  const float* k;      // [batch, keys, kHeadSize]
  const float* v;      // [batch, keys, kHeadSize]
  const int* lengths;  // [batch], each 0 to keys
  float* out;          // [batch, queries, kHeadSize]
  float* lse;          // [batch, queries]
};

void launch_forward(const Settings& settings, const Tensors& tensors);

struct HostTensors {
  std::vector<float> q, k, v;
  std::vector<int> lengths;
  std::vector<float> out, lse;
};

// Returns why this program cannot run on that backend, or nothing.
std::string open_device(const std::string& backend);

// Fills `out` and `lse`, which have their sizes already. Throws if the device reports an error.
void run_forward(const Settings& settings, HostTensors& tensors);

}  // namespace example
