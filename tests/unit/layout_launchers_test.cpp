// The launchers of the scale packers and the transpose, on the emulator: refusals, stray reads, and addresses
// past 32 bits.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "lastbit/kernels/pack_scales.h"
#include "lastbit/kernels/transpose.h"

namespace {

template <class Args>
using Mistakes = std::vector<std::pair<std::function<void(Args&)>, const char*>>;

class LayoutLaunchers : public testing::Test {
 protected:
  template <class Args>
  void expect_refusals(lb_status (*launcher)(const Args*, lb_stream), const Args& good,
                       const Mistakes<Args>& mistakes) {
    in_.fill(0x3F800000);
    EXPECT_EQ(launcher(nullptr, nullptr), LB_INVALID_ARGUMENT);
    for (const auto& [mistake, words] : mistakes) {
      Args args = good;
      mistake(args);
      EXPECT_EQ(launcher(&args, nullptr), LB_INVALID_ARGUMENT) << words;
      EXPECT_NE(std::string(lb_last_error()).find(words), std::string::npos) << lb_last_error();
    }
    EXPECT_EQ(out_, decltype(out_){});
    EXPECT_EQ(launcher(&good, nullptr), LB_OK);
    EXPECT_NE(out_, decltype(out_){});
  }

  std::array<uint32_t, 16> in_{};
  std::array<uint32_t, 16> out_{};
};

constexpr int64_t kHuge = int64_t{1} << 40;

TEST_F(LayoutLaunchers, TransposeNamesABadArgument) {
  using Args = lb_transpose_args;
  expect_refusals(lb_transpose, {sizeof(Args), 1, 2, 3, 4, {in_.data(), 0}, {out_.data(), 0}},
                  {{[](Args& args) { args.size = 0; }, "lb_transpose: size must be"},
                   {[](Args& args) { args.batch = -1; }, "batch must be from 0"},
                   {[](Args& args) { args.element_bytes = 3; }, "element_bytes must be 1, 2 or 4"},
                   {[](Args& args) { args.x.pitch = 14; }, "x must be aligned to its element"},
                   {[](Args& args) { args.y.pitch = 4; }, "y must be given a pitch of at least"},
                   {[](Args& args) { args.batch = args.rows = kHuge; }, "x must be smaller than"}});
}

TEST_F(LayoutLaunchers, PackScalesNamesABadArgument) {
  using Args = lb_pack_scales_args;
  expect_refusals(lb_pack_scales, {sizeof(Args), 1, 3, 2, {in_.data(), 0}, {out_.data(), 0}, LB_MAJOR_K},
                  {{[](Args& args) { args.major = static_cast<lb_major>(2); }, "major must be from 0 to 1"},
                   {[](Args& args) { args.x.data = nullptr; }, "lb_pack_scales: x must be given"},
                   {[](Args& args) { args.packed.pitch = 12; }, "packed must be given a pitch of at least"},
                   {[](Args& args) { args.batch = args.rows = kHuge; }, "x must be smaller than"}});
}

TEST_F(LayoutLaunchers, PackScalesGroupedNamesABadArgument) {
  using Args = lb_pack_scales_grouped_args;
  const int32_t ks[] = {128, 256};
  expect_refusals(lb_pack_scales_grouped, {sizeof(Args), 2, 3, 4, 2, {in_.data(), 0}, ks, {out_.data(), 0}},
                  {{[](Args& args) { args.ks = nullptr; }, "lb_pack_scales_grouped: ks must be given"},
                   {[](Args& args) { args.batch = kHuge; }, "batch must be from 0 to 2^31 - 1"},
                   {[](Args& args) { args.packed_rows = -1; }, "packed_rows must be from 0"},
                   {[](Args& args) { args.packed.pitch = 18; }, "packed must be aligned to its element"}});
}

TEST_F(LayoutLaunchers, EmptyInputsNeedNoData) {
  const lb_transpose_args transpose{sizeof transpose, kHuge, kHuge, 0, 1, {}, {}};
  EXPECT_EQ(lb_transpose(&transpose, nullptr), LB_OK);
  const lb_pack_scales_args pack{sizeof pack, kHuge, 0, kHuge, {}, {}, LB_MAJOR_MN};
  EXPECT_EQ(lb_pack_scales(&pack, nullptr), LB_OK);
  out_.fill(1);
  const lb_pack_scales_grouped_args no_groups{sizeof no_groups, 0, 0, 4, 4, {}, nullptr, {out_.data(), 0}};
  EXPECT_EQ(lb_pack_scales_grouped(&no_groups, nullptr), LB_OK);
  EXPECT_EQ(out_, decltype(out_){});
}

// Zeroed memory between two pages that may not be touched.
class Fenced {
 public:
  explicit Fenced(int64_t bytes) : bytes_((bytes + page_ - 1) / page_ * page_) {
    mapping_ =
        mmap(nullptr, bytes_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping_ == MAP_FAILED || mprotect(begin(), bytes_, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(mapping_, bytes_ + 2 * page_); }

  uint8_t* begin() const { return static_cast<uint8_t*>(mapping_) + page_; }
  uint8_t* end() const { return begin() + bytes_; }
  uint32_t& word(int64_t offset) const { return *reinterpret_cast<uint32_t*>(begin() + offset); }

 private:
  int64_t page_ = sysconf(_SC_PAGESIZE);
  int64_t bytes_;
  void* mapping_;
};

// The kernel loads rows that it never stores, so no wrong value would show one that lies outside x.
TEST_F(LayoutLaunchers, TransposeReadsNoRowOutsideX) {
  const Fenced memory(96 * 64);
  std::vector<uint32_t> y(96 * 16);
  for (const int bytes : {1, 2, 4}) {
    for (const int64_t rows : {1, 2, 3, 5, 18, 96}) {
      for (const int64_t width : {4, 16, 20, 36, 64}) {
        for (uint8_t* x : {memory.begin(), memory.end() - rows * width}) {
          for (int64_t i = 0; i < rows * width; ++i) x[i] = static_cast<uint8_t>(i + rows);
          const lb_transpose_args args{sizeof args, 1, rows, width / bytes, bytes, {x, 0}, {y.data(), 0}};
          ASSERT_EQ(lb_transpose(&args, nullptr), LB_OK);
          const int64_t last = rows * width - bytes;
          EXPECT_EQ(std::memcmp(reinterpret_cast<uint8_t*>(y.data()) + last, x + last, bytes), 0);
        }
      }
    }
  }
}

constexpr int64_t kFar = (int64_t{1} << 32) + 4096;

TEST_F(LayoutLaunchers, TransposeRowsMayLieGigabytesApart) {
  // Aligned, misaligned, and many matrices to a box.
  for (const auto& [batch, offset] : {std::pair{1, 0}, {1, 4}, {128, 0}}) {
    const int64_t pitch = kFar / batch;
    const int64_t last = (batch * 5 - 1) * pitch;
    const Fenced memory(last + 4096);
    memory.word(offset + last) = 7;
    memory.word(offset + last - pitch + 16) = 9;
    const lb_transpose_args args{
        sizeof args, batch, 5, 5, 4, {memory.begin() + offset, pitch}, {memory.begin() + 1024, pitch}};
    ASSERT_EQ(lb_transpose(&args, nullptr), LB_OK);
    EXPECT_EQ(memory.word(1024 + last - 4 * pitch + 16), 7);
    EXPECT_EQ(memory.word(1024 + last + 12), 9);
  }
}

TEST_F(LayoutLaunchers, ScaleRowsMayLieGigabytesApart) {
  const Fenced memory(2 * kFar);
  memory.word(kFar) = 0x3F800000;
  for (const lb_major major : {LB_MAJOR_K, LB_MAJOR_MN}) {
    const lb_pack_scales_args args{sizeof args, 2, 1, 1, {memory.begin(), kFar}, {memory.begin() + 64, kFar},
                                   major};
    ASSERT_EQ(lb_pack_scales(&args, nullptr), LB_OK);
    EXPECT_EQ(std::exchange(memory.word(kFar + 64), 0), 127);
  }
  const int32_t ks[] = {1, 1};
  const lb_pack_scales_grouped_args args{
      sizeof args, 2, 2, 1, 2, {memory.begin(), kFar}, ks, {memory.begin() + 64, kFar}};
  ASSERT_EQ(lb_pack_scales_grouped(&args, nullptr), LB_OK);
  EXPECT_EQ(memory.word(kFar + 64), 127);
}

}  // namespace
