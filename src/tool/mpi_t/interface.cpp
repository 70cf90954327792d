#include "tool/mpi_t/interface.hpp"

#include <numeric>

#include "base/no_destructor.hpp"
#include "tool/mpi_t/events.hpp"
#include "tool/mpi_t/variables.hpp"

namespace dunlin::mpit {
namespace {

constinit std::mutex mutex;
constinit int init_count = 0;
constinit std::uintptr_t last_handle = 1024;  // the ABIs keep smaller numbers for constants

std::vector<int> make_index_list(int count) {
  std::vector<int> indexes(count);
  std::ranges::iota(indexes, 0);
  return indexes;
}

}  // namespace

std::unique_lock<std::mutex> lock_interface() { return std::unique_lock(mutex); }

std::unique_lock<std::mutex> lock_initialized_interface() {
  std::unique_lock lock(mutex);
  if (init_count == 0) fail(ErrorClass::t_not_initialized, "MPI_T_init_thread was not called");
  return lock;
}

void initialize() {
  const auto lock = lock_interface();
  ++init_count;
}

void finalize() {
  deliver_queued_events();
  const auto lock = lock_initialized_interface();
  if (--init_count > 0) return;
  clear_variable_handles();
  clear_registrations();
}

Handle allocate_handle() { return static_cast<Handle>(++last_handle); }

const IndexedRegistry<Category>& get_categories() {
  lock_initialized_interface();
  static NoDestructor<IndexedRegistry<Category>> registry(std::vector<Category>{
      {.name = "dunlin",
       .description = "All variables and events of Dunlin.",
       .categories = {1, 2, 3}},
      {.name = "settings",
       .description = "Control variables, one for each DUNLIN_* environment variable.",
       .cvars = make_index_list(get_cvars().size())},
      {.name = "counters",
       .description = "Performance variables, also printed by mpiexec --report.",
       .pvars = make_index_list(get_pvars().size())},
      {.name = "events",
       .description = "Events for which a tool can register callbacks.",
       .events = make_index_list(get_event_types().size())}});
  return *registry;
}

}  // namespace dunlin::mpit
