// Intercommunicators. The two leaders exchange their serialized groups over any channel, and each
// broadcasts the remote group to its own.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "comm/comm.hpp"

namespace dunlin {

// Sends the serialized local group to the remote leader, and returns the remote one. The format is
// binary, and has the addresses that a process of any job needs to reach the members.
using LeaderExchange = std::function<std::string(std::string_view serialized_group)>;

// Collective. Opens the network, which a single-node job has not done yet, and tells each member
// the addresses of the others.
void join_network(Comm& comm);

// Collective over `local`. `exchange` runs on `leader` only, and its error is thrown on all ranks.
Ref<Comm> connect_groups(Comm& local, Rank leader, const LeaderExchange& exchange);

Ref<Comm> create_intercomm(Comm& local, Rank leader, Comm* peer_comm, Rank remote_leader, Tag tag);
Ref<Comm> create_intercomm(const Group& local, Rank leader, const Group& remote, Rank remote_leader,
                           std::string_view tag, const Info* info, Errhandler* handler);

Ref<Comm> merge_intercomm(Comm& intercomm, bool high);

// Whether the groups of `comm` have members of several jobs.
bool spans_jobs(const Comm& comm);

}  // namespace dunlin
