// Divergence, calls, barriers, and kernels that wait.
#include "trial.h"

namespace lb::ptx {
namespace {

TEST(PtxControl, LanesLoopApartAndJoinAgain) {
  expect_words({R"(mov.u32 r0, 0;
    loop: add.u32 v, v, r0;  add.u32 r0, r0, 1;  setp.le.u32 p, r0, t;  @p bra loop;
    activemask.b32 r1;  add.u32 v, v, r1;)"},
               [](auto t) { return t * (t + 1) / 2 - 1; });
}

TEST(PtxControl, LanesJoinAfterABlockThatIsPlacedLast) {
  expect_words({R"(and.b32 r0, t, 1;  setp.eq.u32 p, r0, 1;  @p bra odd;
    joined: activemask.b32 r1;  add.u32 v, v, r1;  bra done;
    odd: mov.u32 v, 8;  bra joined;
    done:)"},
               [](auto t) { return t % 2 * 8 - 1; });
}

TEST(PtxControl, LanesShuffleFromTwoBranches) {
  expect_words({R"(and.b32 r0, t, 1;  setp.eq.u32 p, r0, 1;  @p bra odd;
    shfl.sync.bfly.b32 v, t, 1, 31, -1;  bra done;
    odd: add.u32 r1, t, 100;  shfl.sync.bfly.b32 r2, r1, 1, 31, -1;  mov.u32 v, r2;
    done:)"},
               [](auto t) { return t % 2 == 0 ? t + 101 : t - 1; });
}

TEST(PtxControl, ATableChoosesEachLanesBranch) {
  expect_words({R"(rem.u32 r0, t, 3;  table: .branchtargets zero, one, two;  brx.idx r0, table;
    two: add.u32 v, v, 5;  one: add.u32 v, v, 5;  zero:)"},
               [](auto t) { return t % 3 * 5; });
}

TEST(PtxControl, CallsPassArgumentsAndReturnEarly) {
  expect_words({.body = R"(mov.u32 v, t;  setp.lt.u32 p, t, 40;
    { .param .b32 a;  .param .b32 r;  st.param.b32 [a], t;  @p call (r), twice_if_odd, (a);  @p ld.param.b32 v, [r]; })",
                .before = R"(.func (.param .b32 result) twice_if_odd(.param .b32 n) {
    .reg .b32 v<2>;  .reg .pred p;  ld.param.b32 v0, [n];  st.param.b32 [result], v0;
    and.b32 v1, v0, 1;  setp.eq.u32 p, v1, 0;  @p ret;  shl.b32 v0, v0, 1;  st.param.b32 [result], v0;  ret; })"},
               [](auto t) { return t < 40 && t % 2 == 1 ? 2 * t : t; });
}

TEST(PtxControl, ABarrierCountsVotesAndSkipsThreadsThatLeft) {
  expect_words({"setp.ge.u32 p, t, 40;  @p exit;  setp.lt.u32 q, t, 35;  bar.red.popc.u32 v, 0, !q;", 96},
               [](auto t) { return t < 40 ? 5 : 0; });
}

TEST(PtxControl, BarriersOnTwoLinesDiverge) {
  for (const char* split : {"16", "32"}) {
    expect_finding({std::string("setp.lt.u32 p, t, ") + split +
                    "; @p bra low;\n.loc 1 5 1\nbar.sync 0; bra done; low:\n.loc 1 7 1\nbar.sync 0; done:"},
                   Fault::divergence, "divergent barrier: only ");
  }
}

TEST(PtxControl, AShuffleNeedsTheLanesOfItsMask) {
  expect_finding({"shfl.sync.bfly.b32 v, t, 1, 31, 0xFFFF;"}, Fault::divergence, "is not in its own mask");
  expect_finding({"@first bra on;  shfl.sync.bfly.b32 v, t, 1, 31, -1;  on: bar.sync 0;"}, Fault::divergence,
                 "waits for lanes that never arrive");
}

TEST(PtxControl, ANamedBarrierNeedsItsThreads) {
  expect_needs({"setp.lt.u32 p, t, 32;  @p bar.sync 1, 64;  setp.ge.u32 q, t, 64;  @q bar.arrive 1, 64;", 96},
               "@q bar.arrive 1, 64;", Fault::deadlock,
               "at barrier 1, where only 32 of 64 threads ever arrive");
  expect_finding({"bar.sync 1, 48;"}, Fault::barrier_misuse, "no multiple of 32");
  expect_finding({"setp.lt.u32 p, t, 32;  @p bar.sync 1, 64;  @!p bar.sync 1, 96;"}, Fault::barrier_misuse,
                 "where others expect");
}

TEST(PtxControl, LanesWarpsAndBlocksTakeTurnsAtALock) {
  Trial trial{R"(lock: atom.global.cas.b32 r0, [y+4], 0, 1;  setp.ne.u32 p, r0, 0;  @p bra lock;
    ld.global.u32 r1, [y];  add.u32 r1, r1, 1;  st.global.u32 [y], r1;  atom.global.exch.b32 r0, [y+4], 0;  exit;)",
              64, 3};
  ASSERT_EQ(trial.run().message, "");
  EXPECT_EQ(trial.output[0], 192U);
  trial.body.erase(trial.body.find("atom.global.exch"));
  expect_finding(trial, Fault::deadlock, "none ever will");
}

TEST(PtxControl, BlocksWaitForEachOtherIfAGpuCouldHoldThemAll) {
  Trial trial{R"(@!first bra on;  red.release.gpu.global.add.u32 [y+2048], 1;  mov.u32 r1, %nctaid.x;
    wait: ld.acquire.gpu.global.u32 r0, [y+2048];  setp.lt.u32 p, r0, r1;  @p bra wait;
    on: bar.sync 0;  ld.global.u32 v, [y+2048];)",
              64, 20};
  expect_words(trial, [](auto) { return 20; });
  trial.options.dynamic_shared_bytes = 120 << 10;
  trial.blocks = 133;
  EXPECT_EQ(trial.run().fault, Fault::deadlock);
}

TEST(PtxControl, ABlockMayWaitForAllEarlierOnesInAGridOfAnySize) {
  Trial trial{R"(wait: ld.volatile.global.u32 r0, [y+2048];  setp.lt.u32 p, r0, b;  @p bra wait;
    red.global.add.u32 [y+2048], 1;)",
              1, 5000};
  EXPECT_EQ(trial.run(1).message, "");
  EXPECT_EQ(trial.output[512], 5000U);
}

TEST(PtxControl, ALoopMayWaitForTheClock) {
  expect_pass(
      {R"(wait: nanosleep.u32 9;  mov.u32 r0, %clock;  setp.lt.u32 p, r0, 90000;  selp.u32 r1, 1, 0, p;  add.u32 r2, r1, t;
    setp.gt.u32 q, r2, t;  @q bra wait;)",
       32});
}

TEST(PtxControl, ALoopThatCountsForEverIsAFinding) {
  expect_finding({.body = "\n.loc 1 9 1\nloop: add.u32 v, v, 2;  setp.ne.u32 p, v, 7;  @p bra loop;",
                  .options = {.most_steps = 1 << 18}},
                 Fault::endless, "at k.cu:9 still loops");
}

constexpr const char* kRuntime = R"(
  .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
  .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
  .global .b8 text[12] = {37, 100, 32, 37, 46, 49, 102, 32, 37, 37, 10};)";

TEST(PtxControl, PrintfAndAssertSpeak) {
  Trial trial{.body = R"(.local .align 8 .b8 list[16];  st.local.u32 [list], t;  st.local.f64 [list+8], 2.5;
    .param .b64 a, c;  .param .b32 r;  st.param.b64 [a], text;  cvta.local.u64 d0, list;  st.param.b64 [c], d0;
    call (r), vprintf, (a, c);)",
              .threads = 2,
              .before = kRuntime};
  EXPECT_EQ(trial.run().printed, "0 2.5 %\n1 2.5 %\n");
  trial.body += "@!first call __assertfail, (a, a, r, a, a);";
  expect_finding(trial, Fault::trap, "failed assertion: thread 1 ");
}

TEST(PtxControl, ALaunchThatAGpuWouldRefuseIsRefused) {
  expect_finding({"", 1025}, Fault::launch_refused, "blockDim.x is 1025, and a GPU takes 1 to 1024");
  expect_finding({"", 32, 3, 2}, Fault::launch_refused, "no multiple of the cluster");
  expect_finding({.options = {.dynamic_shared_bytes = 227 << 10}}, Fault::launch_refused,
                 "dynamic shared memory");
}

TEST(PtxControl, CoverageListsTheLinesThatNeverRan) {
  Trial trial{
      "\n.loc 1 3 1\nsetp.lt.u32 p, t, 40;  @p bra done;\n.loc 1 4 1\nadd.u32 v, t, 1;\n.loc 1 5 1\ndone:",
      32};
  Module module(trial.text());
  trial.run(module, 0);
  const Coverage some = module.coverage(module.kernels()[0]);
  EXPECT_EQ(some.lines_not_run, (std::vector<SourceLine>{{"/src/k.cu", 4}}));
  trial.threads = 64;
  trial.run(module, 0);
  const Coverage all = module.coverage(module.kernels()[0]);
  EXPECT_EQ(all.lines_run.size(), 3U);
  EXPECT_NE(all.branches, some.branches);
}

TEST(PtxControl, AResultThatFusionChangesIsReportedAndCanBeHad) {
  const auto sum = [](const std::string& product, bool fuse) {
    Trial trial{.body = "mov.b32 r0, 0f3F800800;" + product + "sub.f32 v, 0f3F801000, r1;",
                .options = {.fuse = fuse}};
    const bool could_fuse = trial.run().could_fuse;
    return std::pair(trial.output[0], could_fuse);
  };
  EXPECT_EQ(sum("mul.f32 r1, r0, r0;", false), std::pair(0U, true));
  EXPECT_EQ(sum("mul.f32 r1, r0, r0;", true), std::pair(0xB3800000U, true));
  EXPECT_EQ(sum("mul.rn.f32 r1, r0, r0;", true), std::pair(0U, false));
  EXPECT_EQ(sum("mul.f32 r1, r0, r0;  st.shared.f32 [st], r1;", true), std::pair(0U, false));
}

}  // namespace
}  // namespace lb::ptx
