// Whole buffers over a stream socket. Each is false if the other end has gone.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>

namespace lastbit {

namespace detail {

template <class Byte, class Move>
bool move_all(Byte* bytes, std::size_t count, const Move& move) {
  while (count > 0) {
    const ssize_t moved = move(bytes, count);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    count -= moved;
  }
  return true;
}

}  // namespace detail

inline bool send_all(int socket, const void* bytes, std::size_t count) {
  return detail::move_all(static_cast<const char*>(bytes), count, [&](const char* from, std::size_t left) {
    return send(socket, from, left, MSG_NOSIGNAL);
  });
}

inline bool receive_all(int socket, void* bytes, std::size_t count) {
  return detail::move_all(static_cast<char*>(bytes), count,
                          [&](char* to, std::size_t left) { return recv(socket, to, left, 0); });
}

}  // namespace lastbit
