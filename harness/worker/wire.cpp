#include "harness/worker/wire.h"

#include <poll.h>

#include <algorithm>
#include <tuple>

#include "harness/base/socket_io.h"
#include "harness/base/stopwatch.h"

namespace lastbit::wire {
namespace {

// A structured binding must name every member, so a new one cannot be forgotten here.
#define LB_FIELDS(Type, ...)                        \
  template <class Record>                           \
    requires std::same_as<const Record, const Type> \
  auto fields(Record& record) {                     \
    auto& [__VA_ARGS__] = record;                   \
    return std::tie(__VA_ARGS__);                   \
  }

LB_FIELDS(Config, named, turn)
LB_FIELDS(Argument, name, text, integer, real_bits)
LB_FIELDS(Placement, name, format, batch, rows, cols, pitch, view, guard_begin, begin, end, guard_end,
          in_place_of)
LB_FIELDS(LargeTensor, tensor, batch, rows, cols, pitch, bytes, has_more_elements, is_read, pieces, view)
LB_FIELDS(Invocation, op, arguments, tensors, arena_bytes, schedule, scratch_poison, exact_allocations,
          large_tensors, launch, config, definition)
LB_FIELDS(Definition::Parameter, name, values)
LB_FIELDS(Definition::Operand, name, spec)
LB_FIELDS(Definition, name, extents, parameters, inputs, weights, returns)
LB_FIELDS(KernelTrace, is_kept, lines, lines_run, left_open)
LB_FIELDS(Outcome, status, message, cause, variants, most_blocks, seconds, omitted, coverage, caveats,
          was_killed, capture_failed, other_variants, configs, stray_writes, remarks, trace)
LB_FIELDS(SubjectInfo, name, device, variants_by_op, all_parameters, added_parameters, plugin, abilities,
          is_reference)
LB_FIELDS(Greeting, subject_names, info, error, pid)
LB_FIELDS(Request, invocation, slot)
LB_FIELDS(Reply, outcome, error)

template <class Key, class Mapped>
auto fields(const std::pair<Key, Mapped>& pair) {
  return std::tie(pair.first, pair.second);
}

template <class Key, class Mapped>
auto fields(std::pair<Key, Mapped>& pair) {
  return std::tie(pair.first, pair.second);
}

// What a container's items are read into. A map's own are partly const.
template <class Item>
struct Writable {
  using Type = Item;
};
template <class Key, class Mapped>
struct Writable<std::pair<const Key, Mapped>> {
  using Type = std::pair<Key, Mapped>;
};

// Plain data is its bytes, a container is its count and its items, and a record is its fields.
template <class Item>
void write(std::string& bytes, const Item& item) {
  if constexpr (std::is_trivially_copyable_v<Item>) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
  } else if constexpr (std::same_as<Item, std::string>) {
    write(bytes, item.size());
    bytes += item;
  } else if constexpr (std::ranges::range<Item>) {
    write(bytes, item.size());
    for (const auto& part : item) write(bytes, part);
  } else {
    std::apply([&](const auto&... parts) { (write(bytes, parts), ...); }, fields(item));
  }
}

// False if the bytes run out, as they may after a kernel's wild write.
template <class Item>
bool read(std::string_view& bytes, Item& item) {
  if constexpr (std::is_trivially_copyable_v<Item>) {
    if (bytes.size() < sizeof item) return false;
    bytes.copy(reinterpret_cast<char*>(&item), sizeof item);
    bytes.remove_prefix(sizeof item);
    return true;
  } else if constexpr (std::ranges::range<Item>) {
    std::size_t count = 0;
    if (!read(bytes, count) || count > bytes.size()) return false;
    if constexpr (std::same_as<Item, std::string>) {
      item = bytes.substr(0, count);
      bytes.remove_prefix(count);
    } else {
      for (; count > 0; --count) {
        typename Writable<typename Item::value_type>::Type part{};
        if (!read(bytes, part)) return false;
        item.insert(item.end(), std::move(part));
      }
    }
    return true;
  } else {
    return std::apply([&](auto&... parts) { return (read(bytes, parts) && ...); }, fields(item));
  }
}

}  // namespace

template <class Message>
bool send(int socket, const Message& message) {
  std::string bytes(sizeof(std::uint32_t), '\0');
  write(bytes, message);
  const auto length = static_cast<std::uint32_t>(bytes.size() - sizeof(std::uint32_t));
  std::memcpy(bytes.data(), &length, sizeof length);
  return send_all(socket, bytes.data(), bytes.size());
}

template <class Message>
std::optional<Message> receive(int socket) {
  std::uint32_t length = 0;
  if (!receive_all(socket, &length, sizeof length)) return std::nullopt;
  std::string bytes(length, '\0');
  std::string_view unread = bytes;
  Message message;
  if (!receive_all(socket, bytes.data(), length) || !read(unread, message)) return std::nullopt;
  return message;
}

bool wait_for_message(int socket, double seconds, const std::function<bool(double)>& is_excused) {
  const Stopwatch watch;
  pollfd watched{.fd = socket, .events = POLLIN, .revents = 0};
  // Time spent suspended (Ctrl-Z, a sleeping laptop) counts for one slice at most, so it is not a hang.
  constexpr double kSlice = 0.25;
  for (double waited = 0; waited < seconds;) {
    const double slice = is_excused ? kSlice : std::min(kSlice, seconds - waited);
    const double before = watch.seconds();
    if (poll(&watched, 1, static_cast<int>(slice * 1000) + 1) <= 0) {
      const double passed = std::min(watch.seconds() - before, slice);
      if (!is_excused || !is_excused(passed)) waited += passed;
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

}  // namespace lastbit::wire
