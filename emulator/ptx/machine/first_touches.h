// A short cut past the race detector. Most kernels write shared memory, pass a barrier and read it, so that
// between two barriers no byte that is written is touched twice. While that holds there can be no race, and
// accesses are only marked and listed. If it fails, the list is handed to the detector after all.
#pragma once

#include <cstring>

#include "history.h"

namespace lb::ptx {

struct ListedAccess {
  Stamp stamp;
  u32 bytes = 0;
  Lanes lanes = 0;
  u32 addresses[kLanes];
};

class FirstTouches {
 public:
  // Every access so far is ordered before every later one.
  void begin(std::size_t bytes) {
    if (!listed.empty() || !is_on || marks_.size() != bytes) marks_.assign(bytes, 0);
    listed.clear();
    is_on = true;
  }

  // False if the detector must see the access. `distinct` is the lanes whose stores are not repeats.
  template <int kBytes, bool kWrites>
  bool take(const ListedAccess& access, Lanes distinct) {
    if (!is_on || listed.size() == kMostListed) return false;
    u8* const marks = marks_.data();
    u64 found = 0;
    for_each_lane(distinct, [&](int lane) {
      u64 words[2] = {};
      std::memcpy(words, marks + access.addresses[lane], kBytes);
      found |= words[0] | words[1];
      std::memset(marks + access.addresses[lane], kWrites ? kWritten : kRead, kBytes);
    });
    if ((kWrites ? found : found & 0x0101010101010101 * kWritten) != 0) return false;
    listed.push_back(access);
    return true;
  }

  bool is_on = false;
  std::vector<ListedAccess> listed;

 private:
  static constexpr u8 kRead = 1;
  static constexpr u8 kWritten = 2;
  static constexpr std::size_t kMostListed = 4096;

  std::vector<u8> marks_;
};

}  // namespace lb::ptx
