#include "spawn/connect_accept.hpp"

#include <array>
#include <memory>

#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "comm/intercomm.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin::spawn {
namespace {

// The host whose shared memory reaches all ranks of the members' jobs, or 0. Ranks outside `comm`
// count, since MPI_Intercomm_create can connect them later.
std::uint64_t find_common_host(Comm& comm) {
  const std::uint64_t own_host_id =
      get_runtime().get_placement().node_count == 1
          ? get_runtime().get_process_table().get_shared_memory_host_id()
          : 0;
  std::array host_bits{own_host_id, ~own_host_id};
  const Buffer bits = make_byte_buffer(host_bits.data(), sizeof host_bits);
  run_task(comm.get_vci(), coll::allreduce(comm.get_team(), bits, bits, Op::get_named(OpId::bor)));
  return (host_bits[0] & host_bits[1]) == 0 ? own_host_id : 0;
}

}  // namespace

// The handshake determines whether the groups need the network; then they exchange their members.
// The last barrier keeps each process from exiting before all others have mapped its memory.
Ref<Comm> connect_accept(Comm& comm, Rank root,
                         const std::function<LeaderSocket(std::string_view)>& connect_leaders) {
  comm.check_intra();
  get_runtime().release_terminated_jobs();
  // The thread replies to processes of the other job that cancel a send.
  get_runtime().get_progress_service().start_thread();
  boot::get_job().add_job_connection();
  const std::unique_ptr<boot::Job, decltype([](boot::Job* job) { job->remove_job_connection(); })>
      connection_guard(&boot::get_job());
  const std::uint64_t host = find_common_host(comm);
  LeaderSocket leader_socket;
  std::optional<Error> failure;
  bool needs_network = false;
  if (comm.get_rank() == root) {
    try {
      const std::string handshake = std::to_string(host);
      leader_socket = connect_leaders(handshake);
      needs_network = host == 0 || leader_socket.handshake != handshake;
    } catch (const Error& error) {
      failure = error;
    }
  }
  run_task(
      comm.get_vci(),
      coll::bcast(comm.get_team(), make_byte_buffer(&needs_network, sizeof needs_network), root));
  if (needs_network) join_network(comm);

  Ref<Comm> intercomm = connect_groups(comm, root, [&](std::string_view local_data) {
    if (failure) throw Error(*failure);
    if (std::optional<std::string> remote_data =
            exchange_handshake(leader_socket.socket.get(), local_data)) {
      return *remote_data;
    }
    fail(ErrorClass::proc_aborted, "the remote group's root terminated during connection setup");
  });
  run_task(intercomm->get_vci(), coll::barrier(intercomm->get_team()));
  return intercomm;
}

}  // namespace dunlin::spawn
