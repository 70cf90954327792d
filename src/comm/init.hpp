// Initialization and finalization: the world model, and the steps that it shares with sessions.
#pragma once

#include <atomic>
#include <string>

#include "base/types.hpp"

namespace dunlin {

class Comm;

// MPI_Init_thread. Every level is provided as required.
void initialize(ThreadLevel level);
void finalize();
bool is_initialized();
bool is_finalized();

// Both throw outside the world model.
Comm& get_world_comm();
Comm& get_self_comm();

// MPI_Init's level, or else the highest of any session.
ThreadLevel get_thread_level();
bool is_main_thread();

// The number of active instances: sessions, and the world model. Only `acquire_mpi_instance` and
// `release_mpi_instance` write it.
inline constinit std::atomic<int> mpi_instance_count = 0;
inline bool is_mpi_active() { return mpi_instance_count.load(std::memory_order_relaxed) > 0; }

void acquire_mpi_instance(ThreadLevel level);
// Waits for the other members of `barrier_comm`, unless it is null.
void release_mpi_instance(Comm* barrier_comm);

// Callbacks of higher layers run in this order when the last instance is released, while MPI is
// still usable. The barrier of MPI_Finalize comes between `connections` and `report`.
enum class FinalizeStage { sends, connections, report };
// Registering a function again changes nothing.
void register_finalize_callback(FinalizeStage stage, void (*function)());

// MPI_Abort, which terminates the whole job. `comm` is used only in the message.
[[noreturn]] void abort_job(const Comm* comm, int code);

}  // namespace dunlin
