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

Fiber::Fiber(void (*body)()) : body_(body) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  stack_ = static_cast<char*>(mapping) + kGuardBytes;
  if (mprotect(stack_, kStackBytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  restart();
}

Fiber::~Fiber() { munmap(stack_ - kGuardBytes, kGuardBytes + kStackBytes); }

void Fiber::restart() {
  LB_IF_ASAN(__asan_unpoison_memory_region(stack_, kStackBytes));
  const std::size_t bytes = kStackBytes - next_stagger();
  context_ = boost::context::detail::make_fcontext(stack_ + bytes, bytes, enter);
}

void Fiber::enter(boost::context::detail::transfer_t from) {
  auto* self = static_cast<Fiber*>(from.data);
  LB_IF_ASAN(__sanitizer_finish_switch_fiber(nullptr, &self->caller_stack_, &self->caller_stack_bytes_));
  self->caller_ = from.fctx;
  self->body_();
}

void Fiber::resume() {
  [[maybe_unused]] void* fake_stack = nullptr;
  LB_IF_ASAN(__sanitizer_start_switch_fiber(&fake_stack, stack_, kStackBytes));
  context_ = boost::context::detail::jump_fcontext(context_, this).fctx;
  LB_IF_ASAN(__sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr));
}

void Fiber::yield() {
  [[maybe_unused]] void* fake_stack = nullptr;
  LB_IF_ASAN(__sanitizer_start_switch_fiber(&fake_stack, caller_stack_, caller_stack_bytes_));
  caller_ = boost::context::detail::jump_fcontext(caller_, nullptr).fctx;
  LB_IF_ASAN(__sanitizer_finish_switch_fiber(fake_stack, &caller_stack_, &caller_stack_bytes_));
}

}  // namespace lb::emu
