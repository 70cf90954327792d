// What mpiexec and its ranks agree on. A rank finds mpiexec's socket in its environment, since
// wrappers may close inherited descriptors. Each request takes one short connection, so mpiexec
// holds no descriptor for a rank.
//
//   request, after the version and the slot    reply, after "ok"
//   join RANKS_PER_NODE                        JoinReply LIVENESS_SOCKET PARENT_PORT; 2 files
//   put KEY VALUE
//   get RANK KEY                               VALUE
//   spawn PORT COMMAND...
//   temporary PATH                             (a file to remove when the job has ended)
//   abort STATUS
//
// The files are the HostRankTable and the node's memory.
// A COMMAND packs the fields RANKS DIRECTORY HOST VARIABLES WORD...
// The other replies are "error" MESSAGE, and "alone" for a program that a rank started.
// A singleton that spawns starts an mpiexec, which connects to the socket named in
// `adopt_variable`, sends the name of its own socket, and receives the singleton's HostRankTable.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace dunlin::boot {

constexpr const char* socket_variable = "DUNLIN_JOB_SOCKET";
constexpr const char* slot_variable = "DUNLIN_JOB_SLOT";  // among all processes of one mpiexec
constexpr const char* adopt_variable = "DUNLIN_JOB_ADOPT";
// Equals PMI_FD if that only serves to detect other MPI libraries; see mpiexec/foreign_mpi.hpp.
constexpr const char* detector_variable = "DUNLIN_JOB_PMI_FD";

// The options that only tune another library, joined by `pmi::join_words`.
constexpr const char* ignored_options_variable = "DUNLIN_JOB_IGNORED_OPTIONS";

// PMI cannot spawn with variables, Slurm not in a directory, and launchers mangle blanks and
// quotes. So they start `mpiexec --become DIRECTORY NAME=VALUE... -- WORD...`. They also limit the
// number of arguments, so `pmi::join_words` makes one of all after the option.
constexpr const char* become_option = "--become";

struct JoinReply {
  int rank;
  int size;
  int appnum;
  int universe_size;
  std::uint64_t key;
  pid_t ancestor;  // of all processes that this mpiexec serves
  bool is_oversubscribed;
};

}  // namespace dunlin::boot
