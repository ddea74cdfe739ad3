// printf() and assert(). Each operand is the address of a result or an argument, in local memory.
#include <cstdio>

#include "semantics.h"

namespace lb::ptx {
namespace {

constexpr std::size_t kLongestString = 4096;
constexpr std::size_t kMostPrinted = 1 << 20;
constexpr std::size_t kMostWidthDigits = 3;

class CallingThread {
 public:
  CallingThread(Warp& warp, const Instruction& instruction, int lane)
      : by_(warp, instruction, Use::read), lane_(lane) {}

  template <class T>
  T read(u64 address) const {
    T value;
    std::memcpy(&value, locate(by_, lane_, Space::generic, address, sizeof value, 1).data, sizeof value);
    return value;
  }

  u64 address_of(int index) const { return address_in_lane(by_.warp, by_.instruction, 2 * index, lane_); }

  std::string string_at(u64 address) const {
    std::string text;
    for (char c = 0; text.size() < kLongestString && (c = read<char>(address + text.size())) != 0;) text += c;
    return text;
  }

  std::string string_argument(int index) const { return string_at(read<u64>(address_of(index))); }

  void give_result(u32 value) const {
    const Accessor by = by_.with(Use::write, by_.agent);
    write(by, lane_, locate(by, lane_, Space::generic, address_of(0), sizeof value, 1),
          reinterpret_cast<u8*>(&value), sizeof value);
  }

 private:
  Accessor by_;
  int lane_;
};

// The arguments are packed, each at its own alignment.
class Formatter {
 public:
  Formatter(const CallingThread& thread, u64 arguments) : thread_(thread), next_(arguments) {}

  std::string format(std::string_view pattern) {
    std::string text;
    for (std::size_t at = 0; at < pattern.size(); ++at) {
      const std::size_t end =
          pattern[at] == '%' ? pattern.find_first_not_of("-+ #0123456789.hlz", at + 1) : pattern.npos;
      text += end == pattern.npos ? std::string(1, pattern[at])
                                  : convert(std::string(pattern.substr(at, end - at)), pattern[end]);
      if (end != pattern.npos) at = end;
    }
    return text;
  }

  u32 count = 0;

 private:
  template <class T>
  T take() {
    ++count;
    next_ = (next_ + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    return thread_.read<T>(next_ - sizeof(T));
  }

  static std::string printed(const std::string& specifier, auto value) {
    char text[kLongestString];
    return std::snprintf(text, sizeof text, specifier.c_str(), value) < 0 ? "" : text;
  }

  std::string convert(std::string flags, char kind) {
    const auto is_one_of = [&](std::string_view kinds) { return kinds.find(kind) != kinds.npos; };
    const bool is_wide = flags.find_first_of("lz") != flags.npos;
    std::erase_if(flags, [&](char c) {
      return c == 'l' || c == 'z' || (c == 'h' && (is_wide || !is_one_of("diouxX")));
    });
    for (std::size_t at = 0, digits = 0; at < flags.size(); ++at) {
      digits = flags[at] >= '0' && flags[at] <= '9' ? digits + 1 : 0;
      if (digits > kMostWidthDigits) flags = "%";
    }
    if (kind == 's') return printed(flags + kind, thread_.string_at(take<u64>()).c_str());
    if (kind == 'p') return printed("%#llx", take<unsigned long long>());
    if (is_one_of("eEfFgGaA")) return printed(flags + kind, take<double>());
    if (is_wide && is_one_of("diouxX")) return printed(flags + "ll" + kind, take<long long>());
    if (is_one_of("cdiouxX")) return printed(flags + kind, take<int>());
    return kind == '%' ? "%" : flags + kind;
  }

  const CallingThread& thread_;
  u64 next_;
};

void print(Warp& warp, const Instruction& instruction, Lanes active) {
  for_each_lane(active, [&](int lane) {
    const CallingThread thread(warp, instruction, lane);
    Formatter formatter(thread, thread.read<u64>(thread.address_of(2)));
    const std::string text = formatter.format(thread.string_argument(1));
    if (std::string& printed = state_of(warp).grid->outcome.printed; printed.size() < kMostPrinted)
      printed += text;
    thread.give_result(formatter.count);
  });
}

void fail_assertion(Warp& warp, const Instruction& instruction, Lanes active) {
  const int lane = std::countr_zero(active);
  warp.fail(Fault::trap, instruction, lane, "failed assertion",
            "asserts " + quoted(CallingThread(warp, instruction, lane).string_argument(0)));
}

}  // namespace

Handler decode_runtime_call(Decoder& decoder) {
  const bool prints = decoder.take("vprintf");
  if (!prints && !decoder.take("__assertfail"))
    decoder.refuse("the function is not in this module, and the executor lacks it");
  for (int i = 0; i < (prints ? 3 : 5); ++i) decoder.address_pair(decoder.term(i), Space::generic);
  decoder.set_taint(Taint::own);
  return prints ? print : fail_assertion;
}

}  // namespace lb::ptx
