#include "tool/deadlock/idle_loop.hpp"

#include <ctime>

#include "comm/comm.hpp"
#include "engine/runtime.hpp"
#include "tool/deadlock/deadlock.hpp"

namespace dunlin::tool {
namespace {

// A loop that uses more is computing.
constexpr os::Nanoseconds max_cpu_time_per_poll = 200 * os::microsecond;
constexpr os::Nanoseconds active_sample_interval = 500 * os::millisecond;
constexpr os::Nanoseconds idle_sample_interval = 20 * os::millisecond;

os::Nanoseconds get_thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * os::second + time.tv_nsec;
}

// Messages and collectives. Of the communicators, it reads only those that no other thread frees.
std::uint64_t count_operations() {
  std::uint64_t count = 0;
  get_runtime().for_each_open_vci([&](Vci& vci) { count += vci.count_messages(); });
  const std::uint32_t end_index =
      count_mpi_threads() == 1 ? Comm::get_end_index() : IndexTable::first_dynamic_index;
  for (std::uint32_t index = 0; index < end_index; ++index) {
    if (const Comm* comm = Comm::find(index)) count += comm->get_team().get_call_count();
  }
  return count;
}

}  // namespace

void IdleLoopDetector::record_polls(std::uint32_t poll_count, const WaitTarget& target,
                                    os::Nanoseconds now) {
  if (!target.request && !target.match_key) return;
  poll_count_ += poll_count;
  const bool is_idle = sample_time_ > idle_since_;
  if (now - sample_time_ < (is_idle ? idle_sample_interval : active_sample_interval)) return;
  const os::Nanoseconds cpu_time = get_thread_cpu_time();
  const std::uint64_t operation_count = count_operations();
  if (sample_time_ == 0 || operation_count != operation_count_ ||
      cpu_time - cpu_time_ > poll_count_ * max_cpu_time_per_poll)
    idle_since_ = now;
  check_for_deadlock({.target = target, .is_polling = true}, idle_since_, now);
  cpu_time_ = get_thread_cpu_time();
  sample_time_ = now;
  operation_count_ = operation_count;
  poll_count_ = 0;
}

}  // namespace dunlin::tool
