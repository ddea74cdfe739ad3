// Offsets of fields are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "harness/files/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "harness/base/text.h"

namespace lastbit {
namespace {

using std::int64_t;

constexpr int64_t kMaxDirectoryBytes = 100'000'000;
constexpr int64_t kBestCompression = 1032;  // The most that deflate can do.
constexpr int64_t kSeeZip64 = 0xFFFFFFFF;
constexpr int64_t kChunkBytes = 1 << 16;

void require_sound(bool holds) {
  if (!holds) fail("its ZIP directory is damaged");
}

std::string_view part(std::string_view bytes, int64_t at, int64_t count) {
  require_sound(at + count <= std::ssize(bytes));
  return bytes.substr(at, count);
}

int64_t field(std::string_view bytes, int64_t at, int width) {
  std::uint64_t value = 0;
  std::memcpy(&value, part(bytes, at, width).data(), width);
  require_sound(value < std::uint64_t{1} << 60);
  return static_cast<int64_t>(value);
}

std::string record(const InputFile& archive, int64_t at, int64_t count, std::string_view signature) {
  require_sound(at + count <= archive.size());
  std::string bytes = archive.read_text(at, count);
  require_sound(bytes.empty() || bytes.starts_with(signature));
  return bytes;
}

std::string read_directory(const InputFile& archive) {
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kLocatorBytes = 20;
  const int64_t count = std::min(archive.size(), kLocatorBytes + kEndBytes + 0xFFFF);
  const std::string tail = archive.read_text(archive.size() - count, count);
  const auto end = static_cast<int64_t>(tail.rfind("PK\5\6"));
  if (end < 0 || end + kEndBytes > count) fail("it is cut short: it has no ZIP directory at its end");
  int64_t size = field(tail, end + 12, 4);
  int64_t at = field(tail, end + 16, 4);
  if (end >= kLocatorBytes && part(tail, end - kLocatorBytes, 4) == "PK\6\7") {
    const std::string wide = record(archive, field(tail, end - kLocatorBytes + 8, 8), 56, "PK\6\6");
    size = field(wide, 40, 8);
    at = field(wide, 48, 8);
  }
  if (size > kMaxDirectoryBytes)
    fail("its ZIP directory claims {} bytes, and the limit is {}", size, with_commas(kMaxDirectoryBytes));
  return record(archive, at, size, "PK\1\2");
}

// Numbers too large for their fields are in the extra block of kind 1, in this order.
void widen(std::string_view extras, std::initializer_list<int64_t*> numbers) {
  for (; extras.size() >= 4; extras.remove_prefix(4 + field(extras, 2, 2))) {
    const std::string_view block = part(extras, 4, field(extras, 2, 2));
    int64_t at = 0;
    for (int64_t* number : numbers) {
      if (field(extras, 0, 2) == 1 && *number == kSeeZip64)
        *number = field(block, std::exchange(at, at + 8), 8);
    }
  }
}

class MemberReader {
 public:
  MemberReader(const InputFile& archive, const ZipMember& member) : archive_(archive), member_(member) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader() { inflateEnd(&stream_); }

  void read_next(std::span<std::uint8_t> into) {
    while (!into.empty()) {
      const auto chunk = into.first(std::min(std::ssize(into), kChunkBytes));
      member_.deflated ? inflate_into(chunk) : take(chunk);
      crc_ = crc32(crc_, chunk.data(), chunk.size());
      into = into.subspan(chunk.size());
    }
  }

  void require_intact(bool holds) const {
    if (!holds) throw ReadError(archive_.path(), text("the data of {} is damaged", member_.name));
  }
  bool has_right_checksum() const { return crc_ == member_.crc; }

 private:
  void take(std::span<std::uint8_t> into) {
    archive_.read(member_.offset + taken_, into);
    taken_ += std::ssize(into);
  }

  void inflate_into(std::span<std::uint8_t> into) {
    stream_.next_out = into.data();
    stream_.avail_out = into.size();
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        // The first piece is small, since a header is all that most reads want.
        buffer_.resize(std::min(member_.stored_size - taken_, taken_ == 0 ? 1024 : kChunkBytes));
        take(buffer_);
        stream_.next_in = buffer_.data();
        stream_.avail_in = buffer_.size();
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      require_intact(status == Z_OK || (status == Z_STREAM_END && stream_.avail_out == 0));
    }
  }

  const InputFile& archive_;
  const ZipMember& member_;
  z_stream stream_{};
  std::vector<std::uint8_t> buffer_;
  int64_t taken_ = 0;
  uLong crc_ = 0;
};

}  // namespace

std::vector<ZipMember> list_zip(const InputFile& archive) {
  const std::string directory = read_directory(archive);
  std::vector<ZipMember> members;
  for (std::string_view rest = directory; !rest.empty();) {
    require_sound(rest.starts_with("PK\1\2"));
    const int64_t name_bytes = field(rest, 28, 2);
    const int64_t extra_bytes = field(rest, 30, 2);
    const int64_t method = field(rest, 10, 2);
    ZipMember member{.name = std::string(part(rest, 46, name_bytes)),
                     .offset = field(rest, 42, 4),
                     .stored_size = field(rest, 20, 4),
                     .size = field(rest, 24, 4),
                     .deflated = method == Z_DEFLATED,
                     .crc = static_cast<std::uint32_t>(field(rest, 16, 4))};
    if ((field(rest, 8, 2) & 1) != 0 || (method != 0 && !member.deflated))
      fail("{} is encrypted, or compressed in a way that NumPy does not use", member.name);
    widen(part(rest, 46 + name_bytes, extra_bytes), {&member.size, &member.stored_size, &member.offset});
    const std::string local = record(archive, member.offset, 30, "PK\3\4");
    member.offset += 30 + field(local, 26, 2) + field(local, 28, 2);
    if (member.offset + member.stored_size > archive.size() ||
        member.size > member.stored_size * (member.deflated ? kBestCompression : 1)) {
      fail("{} claims {} bytes, which is more than the file holds", member.name, with_commas(member.size));
    }
    members.push_back(std::move(member));
    rest.remove_prefix(part(rest, 0, 46 + name_bytes + extra_bytes + field(rest, 32, 2)).size());
  }
  return members;
}

void read_zip_member(const InputFile& archive, const ZipMember& member, int64_t offset,
                     std::span<std::uint8_t> into) {
  MemberReader reader(archive, member);
  reader.require_intact(offset + std::ssize(into) <= member.size);
  std::vector<std::uint8_t> before(offset);
  reader.read_next(before);
  reader.read_next(into);
  reader.require_intact(offset + std::ssize(into) < member.size || reader.has_right_checksum());
}

}  // namespace lastbit
