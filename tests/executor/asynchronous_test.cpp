// Asynchronous copies, mbarriers, tensor maps and clusters.
#include "trial.h"

namespace lb::ptx {
namespace {

const std::string kOpenFlag = "@first mbarrier.init.shared.b64 [flag], 1;  bar.sync 0;";
const std::string kAwaitFlag = "wait: mbarrier.try_wait.parity.shared.b64 p, [flag], 0;  @!p bra wait;";

TEST(PtxAsynchronous, ACopyIsSeenOnlyAfterTheWaitForItsGroup) {
  const std::string two_groups = R"(cp.async.ca.shared.global [st], [xt], 4;  cp.async.commit_group;
    cp.async.ca.shared.global [st+256], [xt+400], 4, 1;  cp.async.commit_group;  cp.async.wait_group 1;)";
  expect_words({two_groups + "ld.shared.u32 v, [st];"}, [](auto t) { return t; });
  expect_words({two_groups + "cp.async.wait_all;  ld.shared.u32 v, [st+256];"},
               [](auto t) { return t + 100; });
  expect_finding({two_groups + "bar.sync 0;  ld.shared.u32 v, [st+256];"}, Fault::race,
                 "with no wait for its group between them");
  expect_needs({two_groups + "bar.warp.sync -1;  xor.b32 r0, st, 4;  ld.shared.u32 v, [r0];"},
               "bar.warp.sync -1;", Fault::race, "__syncwarp()");
}

TEST(PtxAsynchronous, ACopyOfNoBytesReadsNothingAndWritesZeros) {
  expect_words(
      {"cp.async.ca.shared.global [st], [xt+8192], 4, 0;  cp.async.wait_all;  ld.shared.u32 v, [st];"},
      [](auto) { return 0; });
  expect_finding({"cp.async.ca.shared.global [st], [xt+4000], 4;"}, Fault::out_of_bounds, "read outside");
}

Trial bulk_load(int expected_bytes) {
  return {kOpenFlag + "@first mbarrier.arrive.expect_tx.shared.b64 _, [flag], " +
          std::to_string(expected_bytes) +
          ";  @first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [x+16], 256, "
          "[flag];" +
          kAwaitFlag + "ld.shared.u32 v, [st];"};
}

TEST(PtxAsynchronous, ABulkCopyIsSeenOnlyAfterItsMbarrier) {
  expect_words(bulk_load(256), [](auto t) { return t + 4; });
  expect_needs(bulk_load(256), kAwaitFlag, Fault::race, "race on shared memory");
  expect_finding(bulk_load(512), Fault::deadlock, "none ever will");
}

TEST(PtxAsynchronous, AnMbarrierMustBeInitializedAndCounted) {
  expect_finding({"mbarrier.arrive.shared.b64 d0, [flag];"}, Fault::barrier_misuse,
                 "which is not initialized");
  expect_finding({kOpenFlag + "@first mbarrier.arrive.shared.b64 d0, [flag], 2;"}, Fault::barrier_misuse,
                 "expects only 1");
  expect_needs(
      {R"(@first mbarrier.init.shared.b64 [flag], 64;  bar.sync 0;  st.shared.u32 [st], t;  mbarrier.arrive.shared.b64 d0, [flag];
    wait: mbarrier.test_wait.shared.b64 p, [flag], d0;  @!p bra wait;  xor.b32 r0, st, 128;  ld.shared.u32 v, [r0];)"},
      "@!p bra wait;", Fault::race, "race on shared memory");
}

TEST(PtxAsynchronous, TheSourceOfABulkStoreIsBusyUntilTheWait) {
  expect_needs(
      {R"(st.shared.u32 [st], t;  bar.sync 0;  @first cp.async.bulk.global.shared::cta.bulk_group [y+1024], [s], 256;
    cp.async.bulk.commit_group;  cp.async.bulk.wait_group.read 0;  bar.sync 0;  st.shared.u32 [st], 0;)"},
      "cp.async.bulk.wait_group.read 0;", Fault::race, "the asynchronous copy of thread 0");
}

TEST(PtxAsynchronous, TheOperandsOfAWgmmaAreBusyUntilTheWait) {
  expect_needs(
      {R"(st.shared.u32 [st], 0;  bar.sync 0;  cvt.u64.u32 d0, s;  shr.u64 d0, d0, 4;  wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r0, r1, r2, r3}, {t, t, t, t}, d0, 0, 1, 1, 0;
    wgmma.commit_group.sync.aligned;  wgmma.wait_group.sync.aligned 0;  bar.sync 0;  st.shared.u32 [st], 1;)",
       128},
      "wgmma.wait_group.sync.aligned 0;", Fault::race, "the wgmma of");
}

// A tensor of 6 rows of 40 words, 48 words apart, in boxes of 8 rows of 32. Its map follows it in the input.
Trial with_tensor_map(const std::string& body, int swizzle, bool is_of_output) {
  Trial trial{body, 256};
  const TiledTensor tensor{.data_type = 2,
                           .rank = 2,
                           .data = is_of_output ? trial.output.data() : trial.input.data(),
                           .extents = {40, 6},
                           .strides = {192},
                           .box = {32, 8},
                           .swizzle = swizzle};
  EXPECT_EQ(encode_tensor_map(tensor, &trial.input[512]), "");
  return trial;
}

TEST(PtxAsynchronous, ATensorLoadSwizzlesAndFillsWithZeros) {
  for (const int swizzle : {0, 3}) {
    expect_words(with_tensor_map(kOpenFlag + R"(@first mbarrier.arrive.expect_tx.shared.b64 _, [flag], 1024;
      @first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [x+2048, {12, -1}], [flag];)" +
                                     kAwaitFlag + "ld.shared.u32 v, [st];",
                                 swizzle, false),
                 [&](auto t) {
                   const auto row = t / 32 - 1;
                   const auto column = 12 + ((t % 32) ^ (swizzle == 3 ? t / 32 * 4 : 0));
                   return row < 6 && column < 40 ? row * 48 + column : 0;
                 });
  }
}

TEST(PtxAsynchronous, ATensorStoreLeavesOutWhatIsOutsideTheTensor) {
  expect_words(with_tensor_map(R"(add.u32 r0, t, 1;  st.shared.u32 [st], r0;  bar.sync 0;
    @first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [x+2048, {36, 3}], [s];  exit;)",
                               0, true),
               [](auto t) {
                 return t / 48 >= 3 && t % 48 >= 36 && t % 48 < 40 ? (t / 48 - 3) * 32 + t % 48 - 35 : 0;
               });
  EXPECT_NE(
      encode_tensor_map({.rank = 2, .extents = {16, 2}, .strides = {24}, .box = {16, 2}}, Words(32).data()),
      "");
}

TEST(PtxClusters, BlocksShareMemoryAcrossTheirBarrier) {
  const std::string before_reading = "barrier.cluster.arrive;  barrier.cluster.wait;";
  Trial trial{"mad.lo.u32 r0, b, 100, t;  st.shared.u32 [st], r0;" + before_reading + R"(xor.b32 r1, b, 1;
    mapa.shared::cluster.u32 r1, st, r1;  ld.shared::cluster.u32 v, [r1];
    barrier.cluster.arrive.aligned;  barrier.cluster.wait.aligned;  setp.ne.u32 p, b, 0;  @p exit;)",
              64, 2, 2};
  expect_words(trial, [](auto t) { return t + 100; });
  expect_needs(trial, before_reading, Fault::race, "with no cluster barrier between them");
  expect_needs(trial, "barrier.cluster.arrive.aligned;  barrier.cluster.wait.aligned;", Fault::out_of_bounds,
               "which has ended");
}

TEST(PtxClusters, AnAsynchronousStoreSignalsTheOtherBlock) {
  const Trial trial{kOpenFlag + R"(@first mbarrier.arrive.expect_tx.shared.b64 _, [flag], 256;
    barrier.cluster.arrive;  barrier.cluster.wait;  mov.u32 r0, %cluster_ctarank;  xor.b32 r0, r0, 1;
    mapa.shared::cluster.u32 r1, st, r0;  mov.u32 r2, flag;  mapa.shared::cluster.u32 r2, r2, r0;
    st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [r1], t, [r2];)" +
                        kAwaitFlag + "ld.shared.u32 v, [st];  barrier.cluster.arrive;  barrier.cluster.wait;",
                    64, 4, 2};
  expect_words(trial, [](auto t) { return t; });
  expect_needs(trial, kAwaitFlag, Fault::race, "race on shared memory");
}

}  // namespace
}  // namespace lb::ptx
