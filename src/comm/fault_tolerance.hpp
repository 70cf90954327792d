// User-Level Failure Mitigation: the calls by which a program recovers from failed processes.
#pragma once

#include "comm/comm.hpp"
#include "engine/request/task.hpp"

namespace dunlin {

void revoke_comm(Comm& comm);
bool is_comm_revoked(const Comm& comm);

// The members of both groups whose failure this process knows of, in the order of their discovery.
std::vector<Proc> list_failed_members(const Comm& comm);
// Acknowledges the first `count` of them. Returns how many are acknowledged by now.
int acknowledge_failures(Comm& comm, int count);
Ref<Group> get_failed_group(const Comm& comm, int max_count = INT32_MAX);
// The error of a receive from any source, if a failure is not acknowledged.
std::optional<Error> find_unacknowledged_failure(const Comm& comm);

// These two start at once, and their Tasks wait on VCI 0. They work on a revoked communicator.
// `flag` becomes the AND over the live members; for an intercommunicator, over the remote ones.
Task start_agreement(Comm& comm, int& flag);
Task start_shrink(Comm& comm, Ref<Comm>& shrunken_comm);

// A barrier of the live members, for a communicator that the program cannot call an agreement on.
void synchronize_survivors(Comm& comm);
// Runs a barrier, and then throws on all live members or on none.
void run_uniform_barrier(Comm& comm);
// A barrier for MPI_Finalize, after which a process no longer answers.
void synchronize_before_exit(Comm& world);

}  // namespace dunlin
