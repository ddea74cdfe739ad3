// Boxes that record_tensor_boxes.cu copies on a GPU, and tensor_boxes_test.cpp on the executor.
#pragma once

#include <cstdint>
#include <vector>

namespace lb::ptx {

inline constexpr int kTensorBytes = 1 << 16;
inline constexpr int kSharedBytes = 8192;

// A tensor of 37 x 11 x 3 elements, whose rows are 512 bytes apart. The numbers are those of CUDA's enums.
struct Box {
  enum Action : int { load, store, add, maximum };

  Action action;
  int data_type;
  int element_bytes;
  int swizzle;
  std::uint32_t row_bytes;
  int fills_with_nan = 0;
  std::uint32_t row_step = 1;
  std::uint32_t shared_offset = 0;

  static constexpr std::uint64_t kExtents[3] = {37, 11, 3};
  static constexpr std::uint64_t kStrides[2] = {512, 8192};
  static constexpr std::uint32_t kRows = 9;
  static constexpr std::uint32_t kPlanes = 2;

  // The box hangs over the end of the rows, and a load also over the start of the columns.
  int x() const { return (37 * element_bytes / 16 - (row_bytes > 16 ? 1 : 0)) * 16 / element_bytes; }
  int y() const { return action == load ? -1 : 4; }
  std::uint32_t bytes() const { return row_bytes * ((kRows + row_step - 1) / row_step) * kPlanes; }
};

inline std::vector<Box> all_boxes() {
  constexpr int kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  std::vector<Box> boxes;
  for (const Box::Action action : {Box::load, Box::store}) {
    for (int swizzle = 0; swizzle < 4; ++swizzle) {
      for (std::uint32_t row = 16; row <= (swizzle == 0 ? 128U : 16U << swizzle); row += 16) {
        for (const std::uint32_t offset : {0, 384})
          boxes.push_back({action, 1, 2, swizzle, row, 0, 1, offset});
      }
    }
    for (int type = 0; type < 13; ++type)
      boxes.push_back({action, type, kElementBytes[type], 0, 64, type >= 6 && action == Box::load});
    for (const std::uint32_t step : {2, 4}) boxes.push_back({action, 2, 4, 0, 64, 0, step});
  }
  for (const int type : {2, 3, 4, 6, 7, 9, 10})
    boxes.push_back({Box::add, type, kElementBytes[type], 0, 128});
  for (const int type : {2, 3, 4, 5, 6, 9})
    boxes.push_back({Box::maximum, type, kElementBytes[type], 0, 128});
  return boxes;
}

// Among them are subnormals, ties of tf32, and NaNs.
inline std::vector<std::uint32_t> scrambled_words(int bytes, std::uint32_t state) {
  std::vector<std::uint32_t> words(bytes / 4);
  for (std::size_t i = 0; i < words.size(); ++i) {
    state = state * 1664525 + 1013904223;
    const std::uint32_t word = state ^ state >> 15;
    words[i] = i % 4 == 0   ? word & 0x807F'80FF
               : i % 4 == 1 ? (word & ~0x1FFFU) | 0x1000
               : i % 7 == 0 ? word | 0x7F80'0000
                            : word;
  }
  return words;
}

inline std::uint32_t digest(const std::vector<std::uint32_t>& words) {
  std::uint32_t hash = 0;
  for (const std::uint32_t word : words) hash = ((hash << 5 | hash >> 27) ^ word) * 0x9E3779B1;
  return hash;
}

// Fills shared memory from `shared`, copies the box, and writes shared memory back. One thread runs it.
inline constexpr const char* kBoxKernel = R"(.version 8.3
.target sm_90a
.address_size 64
.entry copy(.param .align 64 .b8 map[128], .param .u64 shared, .param .align 4 .b8 numbers[20]) {
  .reg .b32 action, offset, bytes, x, y, s, at, word;
  .reg .b64 m, g, wide;
  .reg .pred p;
  .shared .align 1024 .b8 tile[8192];
  .shared .b64 flag;
  ld.param.u32 action, [numbers];  ld.param.u32 offset, [numbers+4];  ld.param.u32 bytes, [numbers+8];
  ld.param.u32 x, [numbers+12];  ld.param.u32 y, [numbers+16];  ld.param.u64 g, [shared];
  mov.u64 m, map;  cvta.param.u64 m, m;  mov.u32 s, tile;  mov.u32 at, 0;
fill:
  mad.wide.u32 wide, at, 1, g;  ld.global.u32 word, [wide];  st.shared.u32 [s], word;
  add.u32 at, at, 4;  add.u32 s, s, 4;  setp.lt.u32 p, at, 8192;  @p bra fill;
  mov.u32 s, tile;  add.u32 s, s, offset;  mbarrier.init.shared.b64 [flag], 1;  fence.proxy.async;
  setp.eq.u32 p, action, 1;  @p cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [m, {x, y, 2}], [s];
  setp.eq.u32 p, action, 2;  @p cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [m, {x, y, 2}], [s];
  setp.eq.u32 p, action, 3;  @p cp.reduce.async.bulk.tensor.3d.global.shared::cta.max.bulk_group [m, {x, y, 2}], [s];
  cp.async.bulk.commit_group;  cp.async.bulk.wait_group 0;
  setp.ne.u32 p, action, 0;  @p ret;
  mbarrier.arrive.expect_tx.shared.b64 _, [flag], bytes;
  cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [m, {x, y, 2}], [flag];
  mov.u32 at, 0;
wait:
  add.u32 at, at, 1;  setp.gt.u32 p, at, 20000;  @p ret;
  mbarrier.test_wait.parity.shared.b64 p, [flag], 0;  @!p bra wait;
  mov.u32 s, tile;  mov.u32 at, 0;
drain:
  mad.wide.u32 wide, at, 1, g;  ld.shared.u32 word, [s];  st.global.u32 [wide], word;
  add.u32 at, at, 4;  add.u32 s, s, 4;  setp.lt.u32 p, at, 8192;  @p bra drain;
})";

}  // namespace lb::ptx
