#include "harness/worker/serve.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "harness/base/socket_io.h"
#include "harness/base/stopwatch.h"
#include "harness/base/text.h"

namespace lastbit {
namespace {

// The shared arena between inaccessible margins, so that an access far out of bounds is a crash.
class FencedArena {
 public:
  explicit FencedArena(int slot) : slot_(slot) {}

  // The fence after the arena is moved up to it if `snug`. A kernel on a device would never meet it.
  Arena expose(int64_t bytes, bool snug) {
    const int64_t wanted = std::max(round_up(bytes, sysconf(_SC_PAGESIZE)), snug ? 0 : exposed_);
    if (wanted > capacity_) remap(std::max(wanted, 2 * capacity_));
    if (wanted > exposed_) mprotect(start() + exposed_, wanted - exposed_, PROT_READ | PROT_WRITE);
    if (wanted < exposed_) mprotect(start() + wanted, exposed_ - wanted, PROT_NONE);
    exposed_ = wanted;
    return {start(), static_cast<std::size_t>(bytes)};
  }

 private:
  static constexpr int64_t kMargin = 64 << 20;

  std::uint8_t* start() const { return static_cast<std::uint8_t*>(mapping_) + kMargin; }

  void remap(int64_t capacity) {
    if (mapping_ != nullptr) munmap(mapping_, capacity_ + 2 * kMargin);
    mapping_ =
        mmap(nullptr, capacity + 2 * kMargin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping_ == MAP_FAILED || mmap(start(), capacity, PROT_NONE, MAP_SHARED | MAP_FIXED, wire::kArenaFile,
                                       slot_ * wire::kSlotBytes) == MAP_FAILED) {
      fail("cannot map {} bytes for the tensors", with_commas(capacity));
    }
    capacity_ = capacity;
    exposed_ = 0;
  }

  int slot_;
  void* mapping_ = nullptr;
  int64_t capacity_ = 0;
  int64_t exposed_ = 0;
};

// A hung kernel would otherwise outlive a harness that was killed. An idle worker ends by itself first.
void exit_with_harness() {
  std::thread([] {
    pollfd socket{.fd = wire::kSocket, .events = POLLRDHUP, .revents = 0};
    while (poll(&socket, 1, -1) < 0) continue;
    sleep(1);
    _exit(0);
  }).detach();
}

bool is_worker = false;

}  // namespace

void show_progress() {
  constexpr double kSecondsApart = 0.05;
  static Stopwatch since_last;
  if (!is_worker || since_last.seconds() < kSecondsApart) return;
  since_last = {};
  send_all(wire::kSocket, &wire::kProgress, sizeof wire::kProgress);
}

void become_worker() {
  is_worker = true;
  // Ctrl-C and a scheduler's signal are for the harness, which would report this process's death as a crash.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  exit_with_harness();
}

void serve(wire::Greeting greeting, const std::function<Outcome(const Invocation&, Arena)>& run) {
  greeting.pid = getpid();
  if (!wire::send(wire::kSocket, greeting) || !greeting.error.empty()) return;
  std::map<int, FencedArena> arenas;
  while (const auto request = wire::receive<wire::Request>(wire::kSocket)) {
    const Invocation& invocation = request->invocation;
    FencedArena& arena = arenas.try_emplace(request->slot, request->slot).first->second;
    wire::Reply reply;
    try {
      reply.outcome = run(invocation, arena.expose(invocation.arena_bytes, greeting.info.device.empty()));
    } catch (const Error& error) {
      reply.error = error.what();
    } catch (const std::exception& thrown) {
      reply.outcome.status = Outcome::Status::crash;
      reply.outcome.explain("it threw an exception", thrown.what());
    }
    std::fflush(stdout);
    if (!wire::send(wire::kSocket, reply)) return;
  }
}

}  // namespace lastbit
