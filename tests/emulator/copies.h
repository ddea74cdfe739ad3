// Makes a plugin of several kernels that each copy one row of f32. $KERNEL names the one to run.
#pragma once

#include <lastbit/wrap.h>

#include <cstdlib>
#include <map>
#include <string>

struct Row {
  const float* x;
  float* y;
  int cols;
};

using Copies = std::map<std::string, void (*)(Row, lb::CallStream)>;

Copies copies();

// An entry of Copies. Its statements have `row` and `stream`.
#define COPY(name, ...) {#name, [](Row row, lb::CallStream stream) { __VA_ARGS__; }}

inline void launch_block(void (*kernel)(Row), int threads, Row row, lb::CallStream stream) {
  kernel<<<1, threads, 0, stream>>>(row);
}

#define BLOCK_OF(threads, kernel) COPY(kernel, launch_block(kernel, threads, row, stream))

LASTBIT_KERNEL(cast, call) {
  const auto x = call.tensor<const float>("x");
  const Row row{x.data, call.tensor<float>("y").data, static_cast<int>(x.cols)};
  copies().at(std::getenv("KERNEL"))(row, call.stream());
}
