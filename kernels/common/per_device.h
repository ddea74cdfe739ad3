// What a launcher has learnt about each GPU, so that it asks the runtime once.
#pragma once

#include <array>
#include <atomic>

namespace lb {

// Any thread may use it. Two that come at once both ask, and get the same answer.
class PerDeviceFlag {
 public:
  template <class Ask>
  bool get(int device, const Ask& ask) {
    if (device < 0 || device >= kDevices) return ask();
    std::atomic<Answer>& known = answers_[device];
    if (known == Answer::unknown) known = ask() ? Answer::yes : Answer::no;
    return known == Answer::yes;
  }

 private:
  static constexpr int kDevices = 128;
  enum class Answer : char { unknown, no, yes };

  std::array<std::atomic<Answer>, kDevices> answers_{};
};

}  // namespace lb
