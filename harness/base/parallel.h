#pragma once

#include <cstdint>
#include <functional>

namespace lastbit {

// The cores that this process may use.
int core_count();

// Runs `work` on `threads` threads at once, and rethrows the first exception when all have ended.
void run_on_threads(int threads, const std::function<void()>& work);

// Calls work(i) for each i below `count`, where one call handles about `elements_each` elements. It uses
// every core if that pays, unless it is called from run_on_threads, which has them busy already.
void parallel_for(std::int64_t count, std::int64_t elements_each,
                  const std::function<void(std::int64_t)>& work);

}  // namespace lastbit
