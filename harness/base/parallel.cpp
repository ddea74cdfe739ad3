#include "harness/base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace lastbit {
namespace {

thread_local bool inside_threads = false;

}  // namespace

int core_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void run_on_threads(int threads, const std::function<void()>& work) {
  if (threads <= 1) return work();
  std::mutex mutex;
  std::exception_ptr first_error;
  const auto guarded = [&] {
    inside_threads = true;
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!first_error) first_error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> running(threads);
    for (std::jthread& thread : running) thread = std::jthread(guarded);
  }
  if (first_error) std::rethrow_exception(first_error);
}

void parallel_for(std::int64_t count, std::int64_t elements_each,
                  const std::function<void(std::int64_t)>& work) {
  constexpr std::int64_t kElementsATurn = 1 << 17;
  const std::int64_t turn =
      std::max<std::int64_t>(1, kElementsATurn / std::max<std::int64_t>(elements_each, 1));
  const std::int64_t turns = inside_threads ? 1 : count / turn;
  std::atomic<std::int64_t> next = 0;
  run_on_threads(turns < 2 ? 1 : static_cast<int>(std::min<std::int64_t>(turns, core_count())), [&] {
    for (std::int64_t first = 0; (first = next.fetch_add(turn)) < count;) {
      for (std::int64_t i = first; i < std::min(first + turn, count); ++i) work(i);
    }
  });
}

}  // namespace lastbit
