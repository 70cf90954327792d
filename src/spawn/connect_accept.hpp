// Creates an intercommunicator from two groups whose leaders are connected by a socket.
#pragma once

#include <functional>
#include <string_view>

#include "comm/comm.hpp"
#include "spawn/leader_socket.hpp"

namespace dunlin::spawn {

// Collective over `comm`. `connect_leaders` runs on `root` only: it connects to the remote leader
// and exchanges the handshake. An error that it throws is thrown on all ranks.
Ref<Comm> connect_accept(Comm& comm, Rank root,
                         const std::function<LeaderSocket(std::string_view)>& connect_leaders);

}  // namespace dunlin::spawn
