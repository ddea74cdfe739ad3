#include "fiber.h"

#include <sys/mman.h>

#include <new>

#include "asan.h"

namespace lb::emu {
namespace {

constexpr std::size_t kStackBytes = std::size_t{128} << 10;
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;

// Page-aligned stack tops would all compete for the same few cache sets.
std::size_t next_stagger() {
  static std::size_t count = 0;
  return count++ % 61 * 320;
}

}  // namespace

Fiber::Context Fiber::outside;

Fiber::Fiber(void (*body)()) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  stack_ = static_cast<char*>(mapping) + kGuardBytes;
  if (mprotect(stack_, kStackBytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  context_ = {nullptr, stack_, kStackBytes, body};
  restart();
}

Fiber::~Fiber() { munmap(stack_ - kGuardBytes, kGuardBytes + kStackBytes); }

void Fiber::restart() {
  LB_IF_ASAN(__asan_unpoison_memory_region(stack_, kStackBytes));
  const std::size_t bytes = kStackBytes - next_stagger();
  context_.registers = boost::context::detail::make_fcontext(stack_ + bytes, bytes, enter);
}

void Fiber::arrive(boost::context::detail::transfer_t arrival, [[maybe_unused]] void* fake_stack) {
  Context& from = *static_cast<Switch*>(arrival.data)->from;
  from.registers = arrival.fctx;
  LB_IF_ASAN(__sanitizer_finish_switch_fiber(fake_stack, &from.stack, &from.stack_bytes));
}

void Fiber::enter(boost::context::detail::transfer_t arrival) {
  arrive(arrival, nullptr);
  static_cast<Switch*>(arrival.data)->to->body();
}

void Fiber::leave(Context& from, Context& to) {
  Switch sides{&from, &to};
  void* fake_stack = nullptr;
  LB_IF_ASAN(__sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes));
  const boost::context::detail::transfer_t arrival =
      boost::context::detail::jump_fcontext(to.registers, &sides);
  arrive(arrival, fake_stack);
}

void Fiber::resume() { leave(outside, context_); }

void Fiber::yield() { leave(context_, outside); }

void Fiber::pass_to(Fiber& next) { leave(context_, next.context_); }

}  // namespace lb::emu
