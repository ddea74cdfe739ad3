// The checks of the matrix instructions. tests/ptx/ holds their results to a GPU's.
#include "trial.h"

namespace lb::ptx {
namespace {

// Rows 0 to 14 of a 16 x 8 matrix of f16 are ones, and row 15 is unwritten. Each lane addresses a row.
const std::string kPaddedTile = R"(mov.b32 r7, 0x3C003C00;  setp.lt.u32 p, t, 15;  mad.lo.u32 st, t, 16, s;
  @p st.shared.v4.b32 [st], {r7, r7, r7, r7};  bar.sync 0;)";
constexpr std::uint32_t kEight = 0x41000000;

TEST(PtxMatrix, AnUnwrittenRowOfASpoilsOnlyItsRowOfTheProduct) {
  const std::string product = kPaddedTile + R"(ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r4, r5}, [st];
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {r0, r1, r2, r3}, {r4, r5}, {r7}, {v, v, v, v};)";
  expect_words({product + "setp.lt.u32 q, t, 28;  selp.b32 v, r2, r0, q;", 32}, [](auto) { return kEight; });
  expect_finding({product + "mov.b32 v, r2;", 32}, Fault::unwritten_read, "byte 240 of tile");
}

TEST(PtxMatrix, AnUnwrittenTermSpoilsEverySum) {
  expect_finding({kPaddedTile + R"(ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r4, r5}, [st];
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {r0, r1, r2, r3}, {r7, r7, r7, r7}, {r4, r5}, {v, v, v, v};
    @first mov.b32 v, r0;)",
                  32},
                 Fault::unwritten_read, "byte 240 of tile");
}

TEST(PtxMatrix, AnUnwrittenColumnOfBSpoilsOnlyItsColumnOfAWgmma) {
  // Both halves of a column are the same 16 bytes, and the second eight columns start at 128.
  const std::string product = kPaddedTile + R"(fence.proxy.async;  bar.sync 0;
    cvt.u64.u32 d0, s;  shr.u64 d0, d0, 4;  or.b64 d0, d0, 0x800000000;  .reg .b32 c<8>;  wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {c0, c1, c2, c3, c4, c5, c6, c7}, {r7, r7, v, v}, d0, 0, 1, 1, 0;
    wgmma.commit_group.sync.aligned;  wgmma.wait_group.sync.aligned 0;)";
  expect_words({product + "mov.b32 v, c4;", 128}, [](auto) { return kEight; });
  expect_finding({product + "mov.b32 v, c5;", 128}, Fault::unwritten_read, "byte 240 of tile");
}

TEST(PtxMatrix, UnwrittenElementsFollowATransposingStore) {
  const std::string moved = kPaddedTile + R"(ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r4, r5}, [st];
    stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [st+512], {r5};  bar.sync 0;)";
  expect_words({moved + "ld.shared.u16 v, [s+524];", 32}, [](auto) { return 0x3C00; });
  expect_finding({moved + "ld.shared.u16 v, [s+526];", 32}, Fault::unwritten_read, "byte 240 of tile");
}

TEST(PtxMatrix, OnlyTheUnwrittenHalfOfARegisterIsSpoiled) {
  const std::string loaded = kPaddedTile + "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r4, r5}, [st];";
  for (const std::string& transposed :
       {kPaddedTile + "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r4, r0}, [st];",
        loaded + "movmatrix.sync.aligned.m8n8.trans.b16 r0, r5;",
        loaded + "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r0, r1}, {r7, r7}, {r5}, {v, v};",
        kPaddedTile + "wmma.load.c.sync.aligned.col.m8n32k16.shared.f16 {r1, r2, r3, r4}, [s], 8;"
                      "movmatrix.sync.aligned.m8n8.trans.b16 r0, r2;",
        kPaddedTile + "ld.shared.f32 r1, [s+240];  cvt.rn.f16x2.f32 r2, r1, t;  mul.f16x2 r0, r2, r7;"}) {
    expect_pass({transposed + "and.b32 v, r0, 0xFFFF;", 32});
    expect_finding({transposed + "shr.u32 v, r0, 16;", 32}, Fault::unwritten_read, "of tile");
  }
}

TEST(PtxMatrix, ItNeedsTheWholeWarp) {
  expect_finding({"movmatrix.sync.aligned.m8n8.trans.b16 v, t;", 31}, Fault::divergence, "without lane 31");
  expect_pass({"movmatrix.sync.aligned.m8n8.trans.b16 v, t;", 32});
}

TEST(PtxMatrix, RowsMustBeAlignedAndInBounds) {
  const auto loading = [](const std::string& offset) {
    return Trial{kPaddedTile + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [st+" + offset + "];", 32};
  };
  expect_pass(loading("896"));
  expect_finding(loading("912"), Fault::out_of_bounds, "tile");
  expect_finding(loading("8"), Fault::misaligned, "16-byte");

  const std::string wmma = "wmma.load.c.sync.aligned.row.m16n16k16.global.f16 {r0, r1, r2, r3}, [x], ";
  expect_pass({wmma + "24;"});
  expect_finding({wmma + "20;"}, Fault::misaligned, "no multiple of 16 bytes");
  expect_finding({wmma + "144;"}, Fault::out_of_bounds, "outside x");
}

TEST(PtxMatrix, AWarpsLanesMustAgreeOnADescriptor) {
  expect_finding({R"(cvt.u64.u32 d0, st;  shr.u64 d0, d0, 4;  wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r0, r1, r2, r3}, {t, t, t, t}, d0, 0, 1, 1, 0;)",
                  128},
                 Fault::illegal_operand, "than lane 0");
}

TEST(PtxMatrix, ARefusalNamesWhatIsLacking) {
  const std::pair<const char*, const char*> lacking[] = {
      {"mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r0, r1}, {t, t}, {t, t}, {t, t}, t, 0;",
       "sparse"},
      {"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0, d1}, {x}, {x}, {x, x};", ".f64"},
      {"mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {r0, r1, r2, r3}, {t, t}, {t, t}, {t, t, t, t};",
       "no shape m8n8k4"},
      {"mma.sync.aligned.m16n9k16.row.col.f16.f16.f16.f16 {r0, r1}, {t, t}, {t, t}, {t, t};",
       ".m16n9k16 is no shape"},
      {"fma.rn.oob.f16x2 v, t, t, t;", "modifier `.oob`"},
      {"fma.rz.bf16x2 v, t, t, t;", "one of .rn"}};
  for (const auto& [statement, words] : lacking) {
    try {
      Trial{statement}.run();
      ADD_FAILURE() << statement;
    } catch (const Refusal& refusal) {
      EXPECT_NE(std::string(refusal.what()).find(words), std::string::npos) << refusal.what();
    }
  }
}

}  // namespace
}  // namespace lb::ptx
