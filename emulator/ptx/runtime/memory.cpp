#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "lastbit/element_bits.h"

namespace lb::ptx {
namespace {

// Around each buffer, so that an access that misses one does not hit the next. It is whole pages.
constexpr std::size_t kGapBytes = 1 << 20;

std::uint64_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

struct Unmap {
  std::size_t bytes;
  void operator()(char* pages) const { munmap(pages, bytes); }
};
using Pages = std::unique_ptr<char, Unmap>;

Pages map_pages(std::size_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return Pages(pages == MAP_FAILED ? nullptr : static_cast<char*>(pages), Unmap{bytes});
}

struct Buffer {
  Region region;
  bool is_of_call = false;
  Pages contents = {};   // Null if the memory is not ours.
  Pages addresses = {};  // Reserved and empty. Null if the host may touch the buffer.

  std::uint64_t start() const { return region.address != 0 ? region.address : number_of(region.data); }
  std::int64_t offset_of(const void* address) const {
    return static_cast<std::int64_t>(number_of(address) - start());
  }

  bool covers(const void* address) const {
    if (!addresses) return static_cast<std::uint64_t>(offset_of(address)) < region.bytes;
    return number_of(address) - number_of(addresses.get()) < addresses.get_deleter().bytes;
  }
};

std::vector<Buffer> buffers;
std::atomic<const void*> touched_by_host = nullptr;
struct sigaction earlier_handler;

const Buffer* buffer_at(const void* address) {
  const auto found =
      std::ranges::find_if(buffers, [&](const Buffer& buffer) { return buffer.covers(address); });
  return found == buffers.end() ? nullptr : &*found;
}

// The access is noted, and then given a page of zeros, so that the host code runs to its end.
void on_segmentation_fault(int number, siginfo_t* info, void* /*context*/) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent && buffer_at(info->si_addr) != nullptr) {
    if (touched_by_host == nullptr) touched_by_host = info->si_addr;
    char* page = static_cast<char*>(info->si_addr) - number_of(info->si_addr) % getpagesize();
    if (mprotect(page, 1, PROT_READ | PROT_WRITE) == 0) return;
  }
  sigaction(number, &earlier_handler, nullptr);
  if (was_sent) raise(number);
}

// Returns the buffer's address on the device. That is its own if no other is to be had.
void* hide(Buffer& buffer) {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action{};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO;
    return sigaction(SIGSEGV, &action, &earlier_handler);
  }();
  buffer.addresses = map_pages(buffer.region.bytes + 2 * kGapBytes, PROT_NONE);
  if (!buffer.addresses) return const_cast<void*>(buffer.region.data);
  char* address = buffer.addresses.get() + kGapBytes + number_of(buffer.region.data) % 256;
  buffer.region.address = number_of(address);
  return address;
}

// Where the host has these rows. Null, with a fault raised, if they leave the buffer in which they start.
char* on_host(const char* work, Rows rows, std::size_t width, std::size_t count) {
  const Buffer* buffer = buffer_at(rows.data);
  if (buffer == nullptr) return const_cast<char*>(static_cast<const char*>(rows.data));
  const Region& region = buffer->region;
  const std::size_t bytes = (count - 1) * rows.pitch + width;
  const std::int64_t at = buffer->offset_of(rows.data);
  if (bytes <= region.bytes && static_cast<std::size_t>(at) <= region.bytes - bytes)
    return const_cast<char*>(static_cast<const char*>(region.data)) + at;
  raise_fault(std::string("out of bounds: ") + work + " covers " + std::to_string(bytes) +
              " bytes from byte " + std::to_string(at) + " of " + region.name + ", which has " +
              std::to_string(region.bytes));
  return nullptr;
}

}  // namespace

std::vector<Region> device_regions() {
  std::vector<Region> regions;
  regions.reserve(buffers.size());
  for (const Buffer& buffer : buffers) regions.push_back(buffer.region);
  return regions;
}

CallMemory::CallMemory(const lb_call& call, bool hidden)
    : call_(call),
      tensors_(call.tensors, call.tensors + call.tensor_count),
      views_(call.views, call.views + call.tensor_count) {
  call_.tensors = tensors_.data();
  call_.views = views_.data();
  const auto add = [&](const char* name, void* data, std::size_t bytes) {
    Buffer& buffer = buffers.emplace_back(Buffer{{name, data, bytes}, true});
    return hidden ? hide(buffer) : data;
  };
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (views_[i].data == nullptr || views_[i].in_place_of != nullptr) continue;
    views_[i].data = tensors_[i].data =
        add(tensors_[i].name, views_[i].data, bytes_spanned(tensors_[i], views_[i]));
  }
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (const char* input = views_[i].in_place_of)
      views_[i].data = tensors_[i].data = lb_find_view(&call_, input)->data;
  }
  if (call.scratch != nullptr) call_.scratch = add("the scratch space", call.scratch, call.scratch_bytes);
}

CallMemory::~CallMemory() {
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.is_of_call; });
}

bool CallMemory::has_a_tensor_in(const Region& region) const {
  return std::ranges::any_of(views_, [&](const lb_view& view) {
    return number_of(view.data) - number_of(region.data) < region.bytes;
  });
}

std::optional<std::string> take_host_access() {
  const void* address = touched_by_host.exchange(nullptr);
  if (address == nullptr) return std::nullopt;
  const Buffer* buffer = buffer_at(address);
  const std::string place =
      buffer == nullptr ? "an allocation"
                        : "byte " + std::to_string(buffer->offset_of(address)) + " of " + buffer->region.name;
  return "device pointer: host code reads or writes " + place + ", which is in device memory";
}

void* allocate(std::size_t bytes, bool host_may_touch) {
  constexpr std::size_t kMostJunk = 16 << 20;
  constexpr int kJunk = 0xCD;
  Pages contents = map_pages(std::max<std::size_t>(bytes, 1), PROT_READ | PROT_WRITE);
  if (!contents) return nullptr;
  char* data = contents.get();
  std::memset(data, kJunk, std::min(bytes, kMostJunk));
  Buffer& buffer = buffers.emplace_back(Buffer{{"an allocation", data, bytes}, false, std::move(contents)});
  return host_may_touch ? data : hide(buffer);
}

bool release(void* address) {
  return std::erase_if(buffers, [&](const Buffer& buffer) {
           return buffer.contents && buffer.offset_of(address) == 0;
         }) > 0;
}

void share(const Region& region) {
  if (!is_device_memory(region.data)) buffers.push_back({region});
}

bool is_device_memory(const void* address) { return buffer_at(address) != nullptr; }

void copy(Rows to, Rows from, std::size_t width, std::size_t rows) {
  char* target = on_host("a copy", to, width, rows);
  const char* source = on_host("a copy", from, width, rows);
  if (target == nullptr || source == nullptr) return;
  for (std::size_t row = 0; row < rows; ++row)
    std::memmove(target + row * to.pitch, source + row * from.pitch, width);
}

void fill(Rows to, int byte, std::size_t width, std::size_t rows) {
  char* target = on_host("a memset", to, width, rows);
  for (std::size_t row = 0; target != nullptr && row < rows; ++row)
    std::memset(target + row * to.pitch, byte, width);
}

}  // namespace lb::ptx
