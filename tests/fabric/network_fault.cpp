// A job of three ranks, in which rank 1 runs the fault scenario named by the argument. It fails in
// a way that no launcher detects: its sockets close, and its process stays alive.

#include <mpi.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>
#include <vector>

namespace {

void close_sockets_and_stop() {
  for (int fd = 3; fd < 1024; ++fd) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
    if (address.ss_family == AF_INET) shutdown(fd, SHUT_RDWR);
  }
  raise(SIGSTOP);
}

// As under a debugger, for several rounds of the failure detector.
void pause_rank_1(int rank) {
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) return;
  kill(pid, SIGSTOP);
  sleep(3);
  kill(pid, SIGCONT);
}

// Rank 2 waits for rank 1 all the while, over a provider that cannot tell whether it lives.
void stop_rank_1_during_receive(int rank) {
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    kill(pid, SIGSTOP);
    MPI_Send(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
    sleep(12);
    kill(pid, SIGCONT);
  } else if (rank == 2) {
    MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

// The others send to rank 1 for their second session while it has none. Returns the rank.
int pause_between_sessions() {
  int rank = 0;
  for (int round = 0; round < 2; ++round) {
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "round", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    int sum = rank;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (sum != 3) MPI_Abort(comm, 1);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (round == 0) sleep(rank == 1 ? 3 : 1);
  }
  return rank;
}

// Rank 0 receives, and returns credits, after the sender has finalized.
void finalize_sender_first(int rank, MPI_Session& session) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "leave", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  std::vector<char> data(8192);
  if (rank == 0) sleep(1);
  for (int i = 0; i < 160; ++i) {
    if (rank == 1) MPI_Send(data.data(), 8192, MPI_CHAR, 0, 0, comm);
    if (rank == 0) MPI_Recv(data.data(), 8192, MPI_CHAR, 1, 0, comm, MPI_STATUS_IGNORE);
  }
  MPI_Comm_free(&comm);
}

// With eleven ranks, making the window has not connected each to each.
void put_to_all_ranks(int rank) {
  int ranks = 0;
  int* window_data = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Win_allocate(ranks * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window_data,
                   &win);
  MPI_Win_fence(0, win);
  for (int target = 0; target < ranks; ++target) {
    MPI_Put(&rank, 1, MPI_INT, target, rank, 1, MPI_INT, win);
  }
  MPI_Win_fence(0, win);
  for (int origin = 0; origin < ranks; ++origin) {
    if (window_data[origin] != origin) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Win_free(&win);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view fault = argc > 1 ? argv[1] : "";
  int rank = 0;
  if (fault == "between_sessions") {
    rank = pause_between_sessions();
  } else if (fault == "leaves_first") {
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    MPI_Group_free(&group);
    finalize_sender_first(rank, session);
    MPI_Session_finalize(&session);
  } else {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (fault == "vanishes_later") MPI_Barrier(MPI_COMM_WORLD);
    if (fault == "puts") put_to_all_ranks(rank);
    if (fault.starts_with("stops")) stop_rank_1_during_receive(rank);
    if (fault == "pauses") pause_rank_1(rank);
    if (fault.starts_with("vanishes")) {
      if (rank == 1) close_sockets_and_stop();
      MPI_Recv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
  }
  if (rank == 0) std::puts("ended well");
}
