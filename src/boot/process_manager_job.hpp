// A job that a PMI or PMIx process manager started. It adds what those lack: shared memory for a
// host's ranks, and termination of the job when a rank fails.
#pragma once

#include <span>

#include "boot/job.hpp"
#include "boot/name_service.hpp"

namespace dunlin::boot {

class ProcessManagerJob : public Job, public NameService {
 public:
  NameService& get_name_service() final { return *this; }

  // Runs after the program's exit handlers: finalizes the client, or aborts the job if MPI is still
  // in use.
  void handle_exit(int exit_status);

 protected:
  // Call it with rank and size filled in. `host_by_rank` gives ranks of one host equal numbers.
  void set_up_local_peers(std::span<const int> host_by_rank);

  // For a launcher that gives no placement. The first is collective, and the second then returns
  // `host_by_rank`, from one key for each rank.
  void publish_host_name();
  std::vector<int> read_host_names();

  virtual void finalize_client() = 0;
  virtual void request_abort(int status) = 0;

 private:
  void exchange_shared_memory(std::span<const int> host_ranks);
  void monitor_rank(int host_rank, int rank);
  void terminate_job(int status) final;
};

// A rank's child inherits the launcher's variables, but must not use its parent's identity. The
// first process to call this with the values of `variables` sets a marker in its environment, and
// its descendants get true.
bool is_child_of_rank(std::initializer_list<const char*> variables);

}  // namespace dunlin::boot
