// A coroutine with a stack of its own, which AddressSanitizer can follow.
#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

namespace lb::emu {

class Fiber {
 public:
  // `body` must never return: it yields when it has nothing to do.
  explicit Fiber(void (*body)());
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Drops whatever the fiber was doing. The next resume() enters `body` afresh.
  void restart();

  void resume();  // From outside: runs the fiber until it yields.
  void yield();   // From inside.

 private:
  static void enter(boost::context::detail::transfer_t from);

  void (*body_)();
  char* stack_;
  boost::context::detail::fcontext_t context_ = nullptr;
  boost::context::detail::fcontext_t caller_ = nullptr;
  const void* caller_stack_ = nullptr;
  std::size_t caller_stack_bytes_ = 0;
};

}  // namespace lb::emu
