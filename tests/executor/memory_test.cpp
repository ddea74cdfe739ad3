// Bounds, alignment, unwritten reads and races.
#include "trial.h"

namespace lb::ptx {
namespace {

TEST(PtxMemory, AnAccessOutsideATensorNamesItAndTheLine) {
  expect_words({"ld.global.u32 v, [xt+3840];"}, [](auto t) { return t + 960; });
  expect_finding({"\n.loc 1 12 1\nld.global.u32 v, [xt+3844];"}, Fault::out_of_bounds,
                 "read outside x: thread 63 at k.cu:12 reads 4 bytes, ending 4 past the end of x, in block 0 "
                 "of the kernel k");
  expect_finding({"@first st.u8 [yt+-1], 0;"}, Fault::out_of_bounds,
                 "writes 1 byte, starting 1 before the start of y");
}

TEST(PtxMemory, AFindingNamesTheAuthorsLineAndNotALibrarys) {
  expect_finding({.body = "\n.loc 1 20 3\n.loc 2 90 5, function_name f, inlined_at 1 20 3\ntrap;",
                  .before = ".file 2 \"/usr/local/cuda/include/cub/block.cuh\""},
                 Fault::trap, "at k.cu:20");
}

TEST(PtxMemory, AHostPointerIsAFinding) {
  const std::uint32_t on_host = 7;
  expect_finding({"ld.u32 v, [" + std::to_string(reinterpret_cast<std::uintptr_t>(&on_host)) + "];"},
                 Fault::host_pointer, "host pointer");
  expect_finding({"ld.global.u32 v, [0];"}, Fault::out_of_bounds, "null pointer");
}

TEST(PtxMemory, EverySpaceChecksAlignment) {
  for (const char* access :
       {"ld.global.v2.u32 {v, r0}, [xt];", "st.shared.u64 [st], x;", "atom.global.add.u32 v, [xt+2], 1;",
        ".local .align 8 .b8 a[8];  st.local.u32 [a+2], t;"}) {
    expect_finding({access}, Fault::misaligned, "-byte alignment is off by ");
  }
}

TEST(PtxMemory, SharedLocalAndConstantVariablesHaveBounds) {
  expect_finding({"st.shared.u32 [st+772], t;"}, Fault::out_of_bounds,
                 "writes byte 1024 of tile, which has 1024");
  expect_finding({"cvta.shared.u64 d0, tile;  ld.u32 v, [d0+-4];"}, Fault::out_of_bounds,
                 "reads byte -4 of tile");
  expect_finding({".local .b32 a[4];  st.local.u32 [a+16], t;"}, Fault::out_of_bounds,
                 "out of bounds in local memory");
  Trial trial{.body = "ld.const.u32 v, [table+4];", .before = ".const .b32 table[2] = {5, 6};"};
  expect_words(trial, [](auto) { return 6; });
  trial.body = "ld.const.u32 v, [table+8];";
  expect_finding(trial, Fault::out_of_bounds, "read outside table");
  trial = {.body = "@first st.shared.u32 [dynamic+12], t;",
           .before = ".extern .shared .b8 dynamic[];",
           .options = {.dynamic_shared_bytes = 16}};
  expect_pass(trial);
  trial.options.dynamic_shared_bytes = 12;
  expect_finding(trial, Fault::out_of_bounds, "byte 12 of dynamic shared memory");
}

TEST(PtxMemory, AnUnwrittenValueCountsOnlyWhereItIsUsed) {
  const std::string half = "setp.lt.u32 p, t, 40;  @p st.shared.u32 [st], t;  ld.shared.u32 r0, [st];";
  expect_words({half + "add.u32 r0, r0, 1;  selp.b32 v, r0, 0, p;"},
               [](auto t) { return t < 40 ? t + 1 : 0; });
  expect_finding({half + "add.u32 v, r0, 1;"}, Fault::unwritten_read,
                 "which no thread of the block has written. The value reaches a global store");
  expect_finding({half + "setp.eq.u32 q, r0, 3;  @q exit;"}, Fault::unwritten_read, "reaches a branch");
  expect_finding({half + "mad.wide.u32 d0, r0, 4, x;  ld.global.u32 r1, [d0];"}, Fault::unwritten_read,
                 "reaches an address");
  expect_finding(
      {".local .b32 a[2];  ld.local.u32 r0, [a];  st.shared.u32 [st], r0;  ld.shared.u32 v, [st];"},
      Fault::unwritten_read, "unwritten local memory");
  Trial allowed{.body = half + "mov.u32 v, r0;", .options = {.allow_unwritten_reads = true}};
  const Outcome outcome = allowed.run();
  EXPECT_TRUE(outcome.fault == Fault::none && outcome.tolerated_unwritten_read);
}

TEST(PtxMemory, TheWrittenHalfOfAWordMayBeUsed) {
  const std::string load = ".reg .b16 low, high;  st.shared.u16 [st], t;  ld.shared.u32 r0, [st];";
  for (const char* low_half :
       {"and.b32 v, r0, 0xFFFF;", "mov.b32 {low, high}, r0;  cvt.u32.u16 v, low;",
        "prmt.b32 v, r0, 0, 0x4410;", "shl.b32 r1, r0, 16;  shr.u32 v, r1, 16;", "bfe.u32 v, r0, 0, 16;"}) {
    expect_words({load + low_half}, [](auto t) { return t; });
  }
  for (const char* high_half :
       {"and.b32 v, r0, 0x1FFFF;", "mov.b32 {low, high}, r0;  cvt.u32.u16 v, high;", "shr.u32 v, r0, 31;"}) {
    expect_finding({load + high_half}, Fault::unwritten_read, "unwritten shared memory");
  }
}

TEST(PtxMemory, AShuffleFromAnAbsentLaneMayBeDiscarded) {
  const std::string shuffle = "shfl.sync.down.b32 v, t, 1, 31, -1;";
  expect_words({shuffle + "setp.lt.u32 p, t, 19;  selp.b32 v, v, 20, p;", 20}, [](auto t) { return t + 1; });
  expect_finding({shuffle, 20}, Fault::unwritten_read,
                 "gives lane 19 an undefined value from lane 20, which the block does not have");
}

Trial exchange(int distance, const std::string& between) {
  return {"st.shared.u32 [st], t;" + between + "xor.b32 r0, st, " + std::to_string(4 * distance) +
          ";  ld.shared.u32 v, [r0];"};
}

TEST(PtxRaces, WarpsNeedABarrier) {
  expect_needs(exchange(32, "bar.sync 0;"), "bar.sync 0;", Fault::race, "with no barrier between them");
  expect_finding(exchange(32, "bar.warp.sync -1;"), Fault::race, "race on shared memory");
  Trial reused = exchange(32, "bar.sync 0;");
  reused.body += "barrier.sync 0;  st.shared.u8 [st+1], 9;";
  expect_needs(reused, "barrier.sync 0;", Fault::race, "race on shared memory");
}

TEST(PtxRaces, LanesNeedToMeet) {
  expect_needs(exchange(1, "bar.warp.sync -1;"), "bar.warp.sync -1;", Fault::race,
               "with no __syncwarp() or barrier between them");
  const std::string halves = "and.b32 r1, t, 16;  shl.b32 r1, 0xFFFF, r1;  bar.warp.sync r1;";
  expect_pass(exchange(8, halves));
  expect_finding(exchange(16, halves), Fault::race, "__syncwarp()");
}

TEST(PtxRaces, AReadByEveryLaneRacesWithAWriteByAnyOne) {
  for (const char* lane : {"0", "1", "17", "31"}) {
    expect_finding(
        {std::string("st.shared.u32 [st], t;  bar.sync 0;  ld.shared.u32 v, [s];  setp.eq.u32 p, t, ") +
             lane + ";  @p st.shared.u32 [s], 9;",
         32},
        Fault::race, "which thread");
  }
}

TEST(PtxRaces, NeighbouringBytesAndEqualValuesDoNotRace) {
  expect_pass({"add.u32 r0, s, t;  st.shared.u8 [r0], t;  ld.shared.u8 v, [r0];"});
  expect_words({"st.shared.u32 [s], 5;  ld.shared.u32 v, [s];"}, [](auto) { return 5; });
  expect_finding({"st.shared.u32 [s], t;", 32}, Fault::race, "writes byte 0 of tile");
  Trial allowed{.body = "st.shared.u32 [s], t;", .options = {.allow_races = true}};
  EXPECT_TRUE(allowed.run().tolerated_race);
}

TEST(PtxRaces, AtomicsRaceOnlyWithPlainAccesses) {
  const Trial count{
      "@first st.shared.u32 [s], 0;  bar.sync 0;  red.shared.add.u32 [s], 1;  barrier.sync 0;  ld.shared.u32 "
      "v, [s];"};
  expect_words(count, [](auto) { return 64; });
  expect_needs(count, "barrier.sync 0;", Fault::race, "updated atomically");
}

TEST(PtxRaces, AReleasedFlagHandsDataOver) {
  for (const std::string release : {".release.cta", "fence.sc.cta;"}) {
    const std::string set = release[0] == '.' ? "atom" + release : release + "atom";
    expect_needs(
        {"@first st.shared.u32 [flag], 0;  bar.sync 0;  @!first bra wait;  st.shared.u32 [s], 7;" + set +
         ".shared.exch.b32 r0, [flag], 1;"
         "wait: ld.acquire.cta.shared.u32 r0, [flag];  setp.eq.u32 p, r0, 0;  @p bra wait;  ld.shared.u32 v, "
         "[s];"},
        release, Fault::race, "race on shared memory");
  }
}

TEST(PtxRaces, AnUpdateOfGlobalMemoryNeedsItsAtomic) {
  const std::string update =
      "and.b32 r0, t, 31;  setp.ne.u32 p, r0, 0;  @p exit;  ld.global.u32 v, [y+2048];  add.u32 r1, v, 1;";
  const std::string words = "reads byte 2048 of y, which another warp wrote";
  expect_finding({update + "st.global.u32 [y+2048], r1;", 32, 2}, Fault::race, words);
  expect_finding({update + "st.global.u32 [y+2048], r1;", 64, 1}, Fault::race, words);
  expect_pass({update + "red.global.max.u32 [y+2048], r1;", 64, 2});
}

TEST(PtxRaces, GlobalMemoryMayBeHandedOverOrReadInVain) {
  expect_pass(
      {"st.global.u32 [yt+1024], t;  bar.sync 0;  xor.b32 r0, t, 32;  mad.wide.u32 d0, r0, 4, y;  "
       "ld.global.u32 v, [d0+1024];"});
  expect_pass({R"(mad.wide.u32 d0, b, 1, y;  st.global.u8 [d0+2048], 7;  ld.global.u32 r0, [y+2048];
    shl.b32 r1, b, 3;  bfe.u32 v, r0, r1, 8;)",
               32, 4});
}

TEST(PtxRaces, TritonsLanesMayStoreUnequalResultsToOnePlace) {
  Trial trial{.body = "st.shared.u32 [global_smem], t;  bar.sync 0;  ld.shared.u32 v, [global_smem];",
              .threads = 32,
              .before = ".extern .shared .b32 global_smem[];",
              .options = {.dynamic_shared_bytes = 4}};
  expect_words(trial, [](auto) { return 0; });
  trial.threads = 64;
  expect_finding(trial, Fault::race, "with no barrier between them");
  trial.body = "and.b32 t, t, 31;" + trial.body;  // Each warp stores the same 32 values.
  expect_words(trial, [](auto) { return 0; });
}

TEST(PtxRaces, WhichLanesGlobalStoreWinsDependsOnTheOrder) {
  Trial trial{"st.global.u32 [y], t;  st.global.v2.u32 [y+8], {t, t};  exit;", 32};
  trial.run(0);  // As on an H200.
  EXPECT_EQ(std::pair(trial.output[0], trial.output[2]), std::pair(0U, 16U));
  trial.run(1);
  EXPECT_EQ(std::pair(trial.output[0], trial.output[2]), std::pair(31U, 31U));
}

TEST(PtxRaces, ANamedBarrierOrdersOnlyItsOwnWarps) {
  const std::string pairs = "shr.u32 r1, t, 6;  add.u32 r1, r1, 1;  bar.sync r1, 64;";
  Trial near = exchange(32, pairs);
  Trial far = exchange(64, pairs);
  near.threads = far.threads = 128;
  expect_pass(near);
  expect_finding(far, Fault::race, "race on shared memory");
}

}  // namespace
}  // namespace lb::ptx
