#include "comm/init.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>

#include "base/no_destructor.hpp"
#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "comm/comm.hpp"
#include "comm/fault_tolerance.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

enum class Phase { uninitialized, initializing, running, finalizing, finalized };

// The thread in MPI_Init writes these. Its release store to `phase` publishes the others.
constinit std::atomic<Phase> phase = Phase::uninitialized;
constinit ThreadLevel world_level = ThreadLevel::single;
std::thread::id main_thread;

// Held while an instance is acquired or released. Recursive, because finalize callbacks may call
// the program, which may start a session.
NoDestructor<std::recursive_mutex> instance_mutex;

using FinalizeCallback = std::pair<FinalizeStage, void (*)()>;
constinit std::mutex callbacks_mutex;
NoDestructor<std::vector<FinalizeCallback>> finalize_callbacks;

void run_finalize_callbacks(std::initializer_list<FinalizeStage> stages) {
  for (const FinalizeStage current_stage : stages) {
    std::unique_lock lock(callbacks_mutex);
    const std::vector<FinalizeCallback> callbacks = *finalize_callbacks;
    lock.unlock();
    for (const auto& [stage, function] : callbacks) {
      if (stage == current_stage) function();
    }
  }
}

// A rank that has revoked `world` never enters its barrier, so then all ranks take the second path.
void run_final_barrier(Comm& world, bool is_last) {
  try {
    if (!get_config().is_fault_tolerant && !world.get_team().has_failed()) {
      return run_task(world.get_vci(), coll::finalize_team(world.get_team(), is_last));
    }
  } catch (const Error& error) {
    if (error.error_class != ErrorClass::revoked) throw;
  }
  synchronize_before_exit(world);
}

Comm& get_predefined_comm(CommId id) {
  Comm* comm = Comm::find(static_cast<std::uint32_t>(id));
  if (!comm) fail(ErrorClass::other, "this call is valid only between MPI_Init and MPI_Finalize");
  return *comm;
}

}  // namespace

void acquire_mpi_instance(ThreadLevel level) {
  const std::scoped_lock lock(*instance_mutex);
  start_runtime(level);
  try {
    if (!is_mpi_active()) coll::initialize();
  } catch (...) {
    stop_runtime();
    throw;
  }
  mpi_instance_count.fetch_add(1, std::memory_order_relaxed);
}

void release_mpi_instance(Comm* barrier_comm) {
  std::unique_lock lock(*instance_mutex);
  const bool is_last = mpi_instance_count.load(std::memory_order_relaxed) == 1;
  if (is_last) run_finalize_callbacks({FinalizeStage::sends, FinalizeStage::connections});
  if (barrier_comm) {
    lock.unlock();  // other ranks may be waiting for a session that another thread starts here
    run_final_barrier(*barrier_comm, is_last);
    lock.lock();
  }
  if (mpi_instance_count.load(std::memory_order_relaxed) == 1) {
    run_finalize_callbacks({FinalizeStage::report});
  }
  stop_runtime();
  mpi_instance_count.fetch_sub(1, std::memory_order_relaxed);
}

void register_finalize_callback(FinalizeStage stage, void (*function)()) {
  const std::scoped_lock lock(callbacks_mutex);
  const FinalizeCallback entry{stage, function};
  if (std::count(finalize_callbacks->begin(), finalize_callbacks->end(), entry) == 0) {
    finalize_callbacks->push_back(entry);
  }
}

void initialize(ThreadLevel level) {
  if (Phase observed_phase = Phase::uninitialized;
      !phase.compare_exchange_strong(observed_phase, Phase::initializing)) {
    fail(ErrorClass::other,
         "MPI_Init was already called{}; only a session can initialize MPI again",
         observed_phase == Phase::finalized ? ", and MPI_Finalize too" : "");
  }
  try {
    acquire_mpi_instance(level);
  } catch (...) {
    phase.store(Phase::uninitialized, std::memory_order_relaxed);
    throw;
  }
  const boot::Placement& placement = boot::get_job().get_placement();
  static NoDestructor<Comm> world(CommId::world,
                                  Membership{RankMap(Proc{0}, placement.size), placement.rank});
  static NoDestructor<Comm> self(CommId::self, Membership{RankMap(get_runtime().get_self(), 1), 0});
  world_level = level;
  main_thread = std::this_thread::get_id();
  phase.store(Phase::running, std::memory_order_release);
}

void finalize() {
  if (Phase observed_phase = Phase::running;
      !phase.compare_exchange_strong(observed_phase, Phase::finalizing)) {
    fail(ErrorClass::other, "{}",
         observed_phase < Phase::running ? "MPI_Init was not called"
                                         : "MPI_Finalize was already called");
  }
  const std::array comms = {&get_self_comm(), &get_world_comm()};
  // A failing callback must not keep this rank from the barrier.
  std::optional<Error> failure;
  for (Comm* comm : comms) {
    try {
      comm->get_attributes().clear();
    } catch (const Error& error) {
      failure = error;
    }
  }
  for (Comm* comm : comms) comm->send_buffer.reset();
  release_mpi_instance(&get_world_comm());
  for (const Comm* comm : comms) {
    comm->get_vci().drop_unexpected(comm->get_context());
    if (!failure) comm->invalidate_handle();  // else its handler is still needed
  }
  phase.store(Phase::finalized, std::memory_order_release);
  if (failure) throw std::move(*failure);
}

bool is_initialized() { return phase.load(std::memory_order_acquire) >= Phase::running; }
bool is_finalized() { return phase.load(std::memory_order_acquire) == Phase::finalized; }

Comm& get_world_comm() { return get_predefined_comm(CommId::world); }
Comm& get_self_comm() { return get_predefined_comm(CommId::self); }

ThreadLevel get_thread_level() {
  if (is_initialized() && !is_finalized()) return world_level;
  return process_runtime ? get_runtime().get_thread_level() : ThreadLevel::single;
}

bool is_main_thread() { return is_initialized() && main_thread == std::this_thread::get_id(); }

void abort_job(const Comm* comm, int code) {
  boot::Job& job = boot::get_job();
  const std::string message =
      format_text("dunlin: rank {} called MPI_Abort({}{}{})", job.get_placement().rank,
                  comm ? comm->describe() : "", comm ? ", " : "", code);
  const bool is_alone =
      comm && !comm->is_inter() && comm->get_size() == 1 && job.get_placement().size > 1;
  if (is_alone && get_config().is_fault_tolerant) job.exit_alone(code, message);
  job.abort(code, message, boot::AbortCause::current_call);
}

}  // namespace dunlin
