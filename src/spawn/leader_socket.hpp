// The socket over which the leaders of two groups exchange their members. Waiting on it makes
// progress on other MPI traffic.
#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/fd.hpp"

namespace dunlin::spawn {

struct LeaderSocket {
  os::Fd socket;
  std::string handshake;  // the remote leader's first message
};

// Waits for at most 1 ms. Returns whether any socket is ready.
bool poll_with_progress(std::span<pollfd> sockets);

// Sends `local_data` and returns the remote side's message, reading nothing beyond it. Empty if the
// connection breaks, or if the remote side does not implement this protocol.
std::optional<std::string> exchange_handshake(int socket, std::string_view local_data);

}  // namespace dunlin::spawn
