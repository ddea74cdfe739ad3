#include "harness/wire.h"

#include <poll.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/socket_io.h"
#include "harness/stopwatch.h"

namespace lastbit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Argument, name, text, integer, real_bits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placement, name, format, batch, rows, cols, pitch, guard_begin, begin, end,
                                   guard_end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pieces, in_arena, in_tensor, bytes, count, arena_step, tensor_step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Expansion, tensor, batch, rows, cols, pitch, bytes, has_more_elements,
                                   is_read, pieces)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Abilities, expansions, late_inputs, graphs, repeatable, batch_invariant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Invocation, op, arguments, tensors, arena_bytes, schedule, scratch_poison,
                                   exact_allocations, expansions, launch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, status, message, variants, most_blocks, seconds, omitted,
                                   coverage)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SubjectInfo, name, device, variants_by_op, all_parameters, abilities)

namespace wire {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Greeting, subject_names, info, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, invocation, slot)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, outcome, error)

template <class Message>
bool send(int socket, const Message& message) {
  std::string bytes(sizeof(std::uint32_t), '\0');
  nlohmann::json::to_cbor(message, bytes);
  const auto length = static_cast<std::uint32_t>(bytes.size() - sizeof(std::uint32_t));
  std::memcpy(bytes.data(), &length, sizeof length);
  return send_all(socket, bytes.data(), bytes.size());
}

template <class Message>
std::optional<Message> receive(int socket) {
  std::uint32_t length = 0;
  if (!receive_all(socket, &length, sizeof length)) return std::nullopt;
  std::string bytes(length, '\0');
  if (!receive_all(socket, bytes.data(), length)) return std::nullopt;
  return nlohmann::json::from_cbor(bytes).get<Message>();
}

bool wait_for_message(int socket, double seconds) {
  const Stopwatch watch;
  pollfd watched{.fd = socket, .events = POLLIN, .revents = 0};
  // Time spent suspended (Ctrl-Z, a sleeping laptop) counts for one slice at most, so it is not a hang.
  constexpr double kSlice = 0.25;
  for (double waited = 0; waited < seconds;) {
    const double slice = std::min(kSlice, seconds - waited);
    const double before = watch.seconds();
    if (poll(&watched, 1, static_cast<int>(slice * 1000) + 1) <= 0) {
      waited += std::min(watch.seconds() - before, slice);
      continue;
    }
    std::uint32_t length = 0;
    if (recv(socket, &length, sizeof length, MSG_PEEK | MSG_WAITALL) != sizeof length || length != kProgress)
      return true;
    receive_all(socket, &length, sizeof length);
    // A host loop that launches for ever makes progress too.
    constexpr double kMostTimeOuts = 100;
    if (watch.seconds() > kMostTimeOuts * seconds) return false;
    waited = 0;
  }
  return false;
}

template bool send(int, const Greeting&);
template bool send(int, const Request&);
template bool send(int, const Reply&);
template std::optional<Greeting> receive(int);
template std::optional<Request> receive(int);
template std::optional<Reply> receive(int);

}  // namespace wire
}  // namespace lastbit
