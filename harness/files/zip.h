// As much of the ZIP format as .npz files use: stored and deflated members, with 64-bit sizes.
#pragma once

#include "harness/base/files.h"

namespace lastbit {

struct ZipMember {
  std::string name;
  std::int64_t offset = 0;  // Of its data in the archive.
  std::int64_t stored_size = 0;
  std::int64_t size = 0;
  bool deflated = false;
  std::uint32_t crc = 0;
};

std::vector<ZipMember> list_zip(const InputFile& archive);

// A read that reaches the member's end also verifies its checksum.
void read_zip_member(const InputFile& archive, const ZipMember& member, std::int64_t offset,
                     std::span<std::uint8_t> into);

}  // namespace lastbit
