// lastbit-worker PLUGIN SUBJECT: the process in which kernels run, so that a crash, a GPU fault or a hang
// costs only this process. It draws and judges nothing, so a wild write cannot bend a verdict.
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "harness/plugin.h"
#include "harness/text.h"
#include "harness/wire.h"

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

void serve(PluginSubject& subject) {
  std::map<int, FencedArena> arenas;
  while (const auto request = wire::receive<wire::Request>(wire::kSocket)) {
    const Invocation& invocation = request->invocation;
    FencedArena& arena = arenas.try_emplace(request->slot, request->slot).first->second;
    wire::Reply reply;
    try {
      reply.outcome =
          subject.run_in(invocation, arena.expose(invocation.arena_bytes, subject.info().device.empty()));
    } catch (const Error& error) {
      reply.error = error.what();
    } catch (const std::exception& thrown) {
      reply.outcome.status = Outcome::Status::crash;
      reply.outcome.message = text("it threw an exception: {}", thrown.what());
    }
    std::fflush(stdout);
    if (!wire::send(wire::kSocket, reply)) return;
  }
}

int run_worker(const std::string& plugin, const std::string& name) {
  // Ctrl-C is for the harness, which would otherwise report this process's death as a crash.
  std::signal(SIGINT, SIG_IGN);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  exit_with_harness();

  wire::Greeting greeting;
  std::optional<PluginSubject> subject;
  try {
    const std::vector<const lb_subject*> subjects = load_subjects(plugin);
    for (const lb_subject* listed : subjects) greeting.subject_names.emplace_back(listed->name);
    greeting.info = subject.emplace(choose_subject(subjects, name)).info();
  } catch (const std::exception& error) {
    greeting.error = error.what();
  }
  if (wire::send(wire::kSocket, greeting) && subject) serve(*subject);
  return 0;
}

}  // namespace
}  // namespace lastbit

int main(int argc, char** argv) {
  if (argc == 3) return lastbit::run_worker(argv[1], argv[2]);
  std::fputs("lastbit-worker is started by lastbit, not by hand\n", stderr);
  return 2;
}
