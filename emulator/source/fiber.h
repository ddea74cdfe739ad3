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

  void resume();              // From outside: runs the fiber, and any that it passes to, until one yields.
  void yield();               // From inside: back to the outside.
  void pass_to(Fiber& next);  // From inside: one switch, where yield() and resume() take two.

 private:
  // Where something that is not running left off.
  struct Context {
    boost::context::detail::fcontext_t registers = nullptr;
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
    void (*body)() = nullptr;
  };
  struct Switch {
    Context* from;
    Context* to;
  };

  static void enter(boost::context::detail::transfer_t arrival);
  static void leave(Context& from, Context& to);
  static void arrive(boost::context::detail::transfer_t arrival, void* fake_stack);

  static Context outside;
  char* stack_;
  Context context_;
};

}  // namespace lb::emu
