// Runs a few lines of PTX as a kernel.
#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "emulator/ptx/executor.h"

namespace lb::ptx {

using Words = std::vector<std::uint32_t>;

// The body starts with its thread's number in `t`, its block's in `b`, and in `first` whether `t` is 0. `x`
// and `y` point to the input, which counts up from 0, and to the output; `xt` and `yt` to word `t` of each.
// `s` is the address of `tile`, 1 KB of shared memory, and `st` that of its word `t`. `v`, if the body
// reaches its end, is stored at `yt`.
struct Trial {
  static constexpr std::size_t kWords = 1024;

  std::string body;
  std::uint32_t threads = 64;
  std::uint32_t blocks = 1;
  std::uint32_t cluster = 1;
  std::string before;  // Functions and variables.
  Launch options;
  Words input = counting();
  Words output = Words(kWords);

  static Words counting() {
    Words words(kWords);
    std::iota(words.begin(), words.end(), 0);
    return words;
  }

  std::string text() const {
    return ".version 8.7\n.target sm_90a\n.address_size 64\n.file 1 \"/src/k.cu\"\n" + before + R"(
      .entry k(.param .u64 input, .param .u64 output) {
        .reg .b32 t, b, s, st, v, r<8>;
        .reg .b64 x, y, xt, yt, d<4>;
        .reg .pred first, p, q;
        .shared .align 1024 .b8 tile[1024];
        .shared .b64 flag;
        mov.u32 t, %tid.x;  mov.u32 b, %ctaid.x;  setp.eq.u32 first, t, 0;  mov.u32 v, 0;
        ld.param.u64 x, [input];  mad.wide.u32 xt, t, 4, x;
        ld.param.u64 y, [output];  mad.wide.u32 yt, t, 4, y;
        mov.u32 s, tile;  mad.lo.u32 st, t, 4, s;
      )" + body +
           "\nst.global.u32 [yt], v; }";
  }

  Outcome run(Module& module, std::uint64_t schedule) {
    std::ranges::fill(output, 0);
    const void* pointers[] = {input.data(), output.data()};
    const Region regions[] = {{"x", input.data(), 4 * input.size()}, {"y", output.data(), 4 * output.size()}};
    Launch launch = options;
    launch.grid = {blocks};
    launch.block = {threads};
    launch.cluster = {cluster};
    launch.arguments = std::as_bytes(std::span(pointers));
    launch.regions = regions;
    launch.schedule = schedule;
    return module.launch(module.kernels().at(0), launch);
  }

  Outcome run(std::uint64_t schedule = 0) {
    Module module(text());
    return run(module, schedule);
  }
};

inline constexpr std::uint64_t kSchedules[] = {0, 1, 2, 3};

// `expected` gives each thread's word.
template <class F>
void expect_words(Trial trial, F expected) {
  for (const std::uint64_t schedule : kSchedules) {
    ASSERT_EQ(trial.run(schedule).message, "") << trial.body;
    for (std::uint32_t t = 0; t < trial.threads; ++t) {
      ASSERT_EQ(trial.output[t], static_cast<std::uint32_t>(expected(t)))
          << "thread " << t << " of " << trial.body;
    }
  }
}

inline void expect_pass(Trial trial) {
  for (const std::uint64_t schedule : kSchedules) EXPECT_EQ(trial.run(schedule).message, "") << trial.body;
}

inline void expect_finding(Trial trial, Fault fault, const std::string& words) {
  for (const std::uint64_t schedule : kSchedules) {
    const Outcome outcome = trial.run(schedule);
    EXPECT_EQ(outcome.fault, fault) << outcome.message << trial.body;
    EXPECT_NE(outcome.message.find(words), std::string::npos) << outcome.message;
  }
}

// The kernel passes, and with `needed` taken out it has the finding.
inline void expect_needs(Trial trial, const std::string& needed, Fault fault, const std::string& words) {
  expect_pass(trial);
  trial.body.erase(trial.body.find(needed), needed.size());
  expect_finding(trial, fault, words);
}

}  // namespace lb::ptx
