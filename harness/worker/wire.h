// What the harness and its worker say to each other over a socket. Tensors travel in shared memory instead.
// Both ends are of one build, so this is no stored format and has no version.
#pragma once

#include <optional>

#include "harness/worker/subject.h"

namespace lastbit::wire {

// The descriptors that a worker is started with.
inline constexpr int kSocket = 3;
inline constexpr int kArenaFile = 4;

// The arena file is sparse, and holds one arena for each calling thread, this far apart.
inline constexpr int64_t kSlotBytes = int64_t{1} << 39;

// Sent in place of the length of a message, while a call is making progress.
inline constexpr std::uint32_t kProgress = 0;

struct Request {
  Invocation invocation;
  int slot = 0;
};

// Sent once, when the plugin is loaded and its device is open.
struct Greeting {
  std::vector<std::string> subject_names;
  SubjectInfo info;
  std::string error;
  int pid = 0;  // The program that was started may only stand in for the worker.
};

struct Reply {
  Outcome outcome;
  std::string error;  // The harness could not make the call, through no fault of the kernel.
};

// False if the other end has gone.
template <class Message>
bool send(int socket, const Message& message);

// Nothing if the other end has gone, or makes no sense.
template <class Message>
std::optional<Message> receive(int socket);

// False if nothing arrived in time, and the other end is still there. Progress restarts the time. After
// each short wait, `is_excused` is given its length, and says whether it is to be left out of the time.
bool wait_for_message(int socket, double seconds, const std::function<bool(double)>& is_excused = {});

}  // namespace lastbit::wire
