// PTX that is malformed, too large, or beyond the executor.
#include "trial.h"

namespace lb::ptx {
namespace {

void expect_refusal(const std::string& text, const std::string& words) {
  try {
    Module module(text);
    for (const Kernel& kernel : module.kernels()) module.static_shared_bytes(kernel);
    ADD_FAILURE() << "accepted, and should have said: " << words;
  } catch (const Refusal& refusal) {
    EXPECT_NE(std::string(refusal.what()).find(words), std::string::npos) << refusal.what();
  }
}

TEST(PtxRefusals, WhatIsUnknownIsNamed) {
  expect_refusal(Trial{"tex.1d.v4.f32.s32 v, t;"}.text(), "lacks the instruction `tex`");
  expect_refusal(Trial{"add.fast.u32 v, t, 1;"}.text(),
                 "lacks the modifier `.fast`, in `add.fast.u32 v, t, 1`");
  expect_refusal(Trial{"mov.u32 v, %pm0;"}.text(), "`%pm0` is not declared");
  expect_refusal(Trial{"add.u32 v, t, 1, 2;"}.text(), "too many operands");
  expect_refusal(Trial{"add.u64 d0, t, 1;"}.text(), "`t` cannot hold a .u64");
  expect_refusal(Trial{.body = "call f;", .before = ".func f() { call f; }"}.text(), "recursion");
}

TEST(PtxRefusals, OneKernelsRefusalLeavesTheOthersAlone) {
  Module module(Trial{.before = ".entry other() { suld.b.1d.b32.trap; }"}.text());
  EXPECT_THROW(module.static_shared_bytes(*module.find_kernel("other")), Refusal);
  EXPECT_EQ(module.static_shared_bytes(*module.find_kernel("k")), 1032U);
}

TEST(PtxRefusals, MalformedTextGivesItsLine) {
  expect_refusal("__global__ void k() {}", "line 1 of the PTX: expected `.version`");
  expect_refusal(".version 8.7\n.target sm_90\n.address_size 64\n.entry k() {\nadd.u32 a, [b;\n}",
                 "line 5 of the PTX: expected `]`");
  const std::string whole = Trial{}.text();
  expect_refusal(whole.substr(0, whole.size() - 1), "never closed");
  expect_refusal(".version 8.7 .target sm_100a .address_size 64", "compile for sm_90");
}

TEST(PtxRefusals, WhatIsTooLargeIsRefusedBeforeItIsMade) {
  expect_refusal(Trial{.before = ".global .b64 a[1000000][1000000];"}.text(), "larger than 1 GB");
  expect_refusal(Trial{".local .b8 a[600000];"}.text(), "512 KB of local memory");
  expect_refusal(Trial{".shared .b8 a[240000];"}.text(), "227 KB of static shared memory");
  expect_refusal(Trial{"mov.u32 v, " + std::string(100000, '(') + "1;"}.text(), "nested too deeply");
  std::string doubling = ".func f0() { ret; }";
  for (int i = 1; i < 40; ++i) {
    const std::string call = "call f" + std::to_string(i - 1) + ";";
    doubling += ".func f" + std::to_string(i) + "() {" + call + call + "}";
  }
  expect_refusal(Trial{.body = "call f39;", .before = doubling}.text(), "too large");
}

}  // namespace
}  // namespace lb::ptx
