#include "harness/base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "harness/base/text.h"

namespace lastbit {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string title) : title_(std::move(title)), enabled_(isatty(STDERR_FILENO) != 0) {
  show(0, "");
}

Progress::~Progress() {
  if (enabled_) std::fputs(kEraseLine, stderr);
}

void Progress::show(double fraction, const std::string& detail) {
  constexpr int kCells = 20;
  if (!enabled_ || watch_.seconds() - last_shown_ < 0.1) return;
  last_shown_ = watch_.seconds();
  fraction = std::clamp(fraction, 0.0, 1.0);
  const std::string line =
      text("{} [{:.<{}}] {:3.0f}% {}", title_, std::string(static_cast<int>(fraction * kCells), '#'), kCells,
           fraction * 100, printable(detail));
  std::fputs((kEraseLine + line.substr(0, terminal_width() - 1)).c_str(), stderr);
}

}  // namespace lastbit
