// Connects running jobs, through ports or through the application's sockets.
#pragma once

#include <string>
#include <string_view>

#include "comm/comm.hpp"
#include "comm/info.hpp"

namespace dunlin::spawn {

std::string open_port(const Info* info);
void close_port(std::string_view name);

// Collective over `comm`; `port` and `info` are significant only at the root.
Ref<Comm> accept_group(const char* port, Rank root, Comm& comm);
Ref<Comm> connect_group(const char* port, const Info* info, Rank root, Comm& comm);

Ref<Comm> join_socket(int socket);
void disconnect_comm(Comm& comm);

}  // namespace dunlin::spawn
