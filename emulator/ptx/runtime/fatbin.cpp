// NVIDIA does not document this layout. It is as nvcc 12 and 13 write it, and comes from the plugin's own
// code, so it is trusted as far as that is.
#include <dlfcn.h>

#include <cstring>

#include "device.h"

namespace lb::ptx {
namespace {

template <class Field>
Field field_at(const char* record, std::size_t offset) {
  Field value;
  std::memcpy(static_cast<void*>(&value), record + offset, sizeof value);
  return value;
}

struct FatbinEntry {
  const char* at;

  bool is_ptx() const { return field_at<std::uint16_t>(at, 0) == 1; }
  const char* payload() const { return at + field_at<std::uint32_t>(at, 4); }
  std::size_t padded_bytes() const { return field_at<std::uint64_t>(at, 8); }
  std::size_t packed_bytes() const { return field_at<std::uint32_t>(at, 16); }
  std::uint32_t architecture() const { return field_at<std::uint32_t>(at, 28); }
  bool is_lz4() const { return (field_at<std::uint64_t>(at, 40) & 0x2000) != 0; }
  bool is_zstd() const { return (field_at<std::uint64_t>(at, 40) & 0x8000) != 0; }
  std::size_t plain_bytes() const { return field_at<std::uint64_t>(at, 56); }
};

// Nearly every system has both libraries, and few have their headers.
template <class Function>
Function* decompressor(const std::string& library, const char* name) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW);
  void* function = loaded == nullptr ? nullptr : dlsym(loaded, name);
  if (function == nullptr)
    throw Refusal("the PTX is compressed, and " + library +
                  " is missing. Install it, or give nvcc --no-compress");
  return reinterpret_cast<Function*>(function);
}

std::string text_of(FatbinEntry entry) {
  if (!entry.is_lz4() && !entry.is_zstd()) return {entry.payload(), entry.padded_bytes()};
  std::string text(entry.plain_bytes(), '\0');
  const std::size_t bytes =
      entry.is_zstd() ? decompressor<std::size_t(void*, std::size_t, const void*, std::size_t)>(
                            "libzstd.so.1", "ZSTD_decompress")(text.data(), text.size(), entry.payload(),
                                                               entry.packed_bytes())
                      : decompressor<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
                            entry.payload(), text.data(), static_cast<int>(entry.packed_bytes()),
                            static_cast<int>(text.size()));
  if (bytes != text.size()) throw Refusal("the PTX cannot be decompressed. Give nvcc --no-compress");
  return text;
}

}  // namespace

std::string ptx_in_fatbin(const void* wrapper) {
  constexpr std::uint32_t kWrapperMagic = 0x466243B1;
  constexpr std::uint32_t kHeaderMagic = 0xBA55ED50;
  constexpr std::uint32_t kHopper = 90;
  const auto* header = field_at<const char*>(static_cast<const char*>(wrapper), 8);
  if (field_at<std::uint32_t>(static_cast<const char*>(wrapper), 0) != kWrapperMagic ||
      field_at<std::uint32_t>(header, 0) != kHeaderMagic) {
    throw Refusal("this nvcc packs its kernels in a way that lastbit does not know");
  }
  FatbinEntry entry{header + field_at<std::uint16_t>(header, 6)};
  const char* const end = entry.at + field_at<std::uint64_t>(header, 8);
  FatbinEntry best{nullptr};
  for (; entry.at < end; entry.at = entry.payload() + entry.padded_bytes()) {
    if (!entry.is_ptx() || entry.architecture() > kHopper) continue;
    if (best.at == nullptr || entry.architecture() >= best.architecture()) best = entry;
  }
  if (best.at == nullptr)
    throw Refusal(
        "a kernel was built with no PTX for sm_90 or earlier. Add 90a-virtual to its CUDA_ARCHITECTURES");
  std::string text = text_of(best);
  text.resize(std::strlen(text.c_str()));
  return text;
}

}  // namespace lb::ptx
