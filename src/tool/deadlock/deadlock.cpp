// A process is blocked while every thread that could call MPI sleeps in a wait that only another
// rank can complete. It then publishes an episode number and a check count: the number of times
// that each of those threads has polled without progress. detection_wave.hpp evaluates those.
// A process that polls, or has other threads that could call MPI, publishes later and tentatively.
//
// Cost: almost none before a wait is a second old, then O(1) per check, or O(ranks of the node).
#include "tool/deadlock/deadlock.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <ranges>

#include "base/config.hpp"
#include "base/no_destructor.hpp"
#include "boot/job.hpp"
#include "comm/init.hpp"
#include "engine/progress/progress_service.hpp"
#include "engine/runtime.hpp"
#include "os/signal_blocked_thread.hpp"
#include "os/threads.hpp"
#include "tool/deadlock/detection_wave.hpp"
#include "tool/deadlock/wait_table.hpp"

namespace dunlin::tool {
namespace {

constexpr os::Nanoseconds min_idle_duration = os::second;
constexpr os::Nanoseconds min_check_interval = 20 * os::millisecond;
constexpr os::Nanoseconds min_tentative_episode_duration = 4 * os::second;

PacketCounts count_network_packets() {
  PacketCounts counts;
  get_runtime().for_each_open_vci([&](Vci& vci) { counts += vci.count_network_packets(); });
  return counts;
}

bool has_external_request() {
  bool found = false;
  Request::for_each([&](const Request& request) {
    found |= request.get_state() == Request::State::active &&
             (request.kind == Request::Kind::generalized ||
              request.owner.kind == ErrorHandlerOwner::Kind::file);
  });
  return found;
}

// 0 if that is unknown.
int count_program_threads() {
  const int own_count =
      os::internal_thread_count + boot::get_job().get_placement().launcher_thread_count;
  return std::max(0, os::count_threads() - own_count);
}

// Maintains the WaitRecord of this process.
class WaitPublisher {
 public:
  WaitPublisher()
      : record_(*reinterpret_cast<WaitRecord*>(
            get_runtime().get_heap().allocate_zeroed(sizeof(WaitRecord)))) {
    get_runtime().get_local_self().get_control_block().diagnostics.store(
        get_runtime().get_heap().get_shared_offset(&record_), std::memory_order_release);
  }

  // Returns true if all MPI threads have checked, so that `check_count` was incremented.
  bool record_idle_check(WaitInfo wait_info, os::Nanoseconds idle_since, os::Nanoseconds now) {
    const int thread_count = count_mpi_threads();
    const auto existing = threads_.find(gettid());
    const bool is_new_wait =
        existing == threads_.end() ? has_published_ : existing->second.idle_since != idle_since;
    const bool has_other_threads = count_program_threads() != thread_count;
    const PacketCounts packet_counts =
        get_runtime().uses_network() ? count_network_packets() : PacketCounts{};
    WaitProperties& properties = record_.properties;
    if (is_new_wait || thread_count != thread_count_ ||
        has_other_threads != properties.has_other_threads ||
        packet_counts != properties.packet_counts) {
      begin_episode(thread_count, now);
      properties = {.packet_counts = packet_counts, .has_other_threads = has_other_threads};
    }
    const auto [entry, is_new] = threads_.try_emplace(gettid());
    if (is_new) {
      // Rank 0 has the whole wait-for graph, so it determines which rank a collective waits for.
      const bool should_defer_peer = thread_count == 1 && !wait_info.blocking_peer.is_lock;
      collective_peer_ =
          should_defer_peer ? std::exchange(wait_info.blocking_peer.peer, any_proc) : any_proc;
      entry->second = {idle_since, describe_wait(wait_info)};
      properties.is_polling |= wait_info.is_polling;
      flush_program_output();
    }
    entry->second.has_checked = true;
    const auto is_stuck = [](const auto& thread) {
      return thread.second.has_checked && !thread.second.wait.is_external;
    };
    const bool is_tentative = properties.is_polling || std::ssize(threads_) < thread_count;
    if (thread_count == 0 || !std::ranges::all_of(threads_, is_stuck) ||
        (is_tentative && now - episode_start_time_ < min_tentative_episode_duration)) {
      return false;
    }
    if (!std::exchange(has_published_, true)) {
      properties.is_tentative = is_tentative;
      publish_rows();
      has_external_request_ = has_external_request();
    }
    if (has_external_request_) return false;
    for (auto& [id, thread] : threads_) thread.has_checked = false;
    record_.check_count.fetch_add(1, std::memory_order_release);
    return true;
  }

 private:
  struct ThreadState {
    os::Nanoseconds idle_since = 0;
    WaitDescription wait;
    bool has_checked = false;
  };

  void begin_episode(int thread_count, os::Nanoseconds now) {
    episode_start_time_ = now;
    threads_.clear();
    thread_count_ = thread_count;
    has_published_ = false;
    record_.episode.fetch_add(1, std::memory_order_release);
  }

  void publish_rows() {
    std::string rows;
    record_.properties.peer = any_proc;
    for (const auto& [id, thread] : threads_) {
      if (rows.size() + thread.wait.row.size() < record_.rows.size()) rows += thread.wait.row;
      if (record_.properties.peer == any_proc) record_.properties.peer = thread.wait.peer;
    }
    record_.properties.has_unprinted_peer =
        record_.properties.peer == any_proc && collective_peer_ != any_proc && !rows.empty();
    if (record_.properties.has_unprinted_peer) record_.properties.peer = collective_peer_;
    std::memcpy(record_.rows.data(), rows.c_str(), rows.size() + 1);
  }

  WaitRecord& record_;
  std::map<pid_t, ThreadState> threads_;
  int thread_count_ = 0;
  os::Nanoseconds episode_start_time_ = 0;
  Proc collective_peer_ = any_proc;
  bool has_published_ = false;
  bool has_external_request_ = false;
};

// Whether progress is possible that a check cannot observe, or that a timer triggers.
bool may_progress_asynchronously() {
  Runtime& runtime = get_runtime();
  // Without the barrier of MPI_Finalize, a wave could send to a rank that has exited.
  const bool can_send_waves = is_initialized() && !may_peers_exit && !has_any_failure();
  return (runtime.uses_network() && !can_send_waves) ||
         runtime.get_process_table().has_foreign_processes() || runtime.has_unfinished_work() ||
         runtime.get_progress_service().is_thread_busy() ||
         runtime.get_async_progress().is_thread_busy();
}

void report_deadlock(const std::vector<RankWait>& waits) {
  static constinit bool has_reported_tentatively = false;
  const bool is_tentative = std::ranges::any_of(waits, &RankWait::is_tentative);
  if (is_tentative && std::exchange(has_reported_tentatively, true)) return;
  std::string text = is_tentative
                         ? "dunlin: possible deadlock: all ranks have waited for 5 s, and no "
                           "message is in flight\n"
                         : "dunlin: deadlock: all ranks are blocked, and no message is in flight\n";
  text += format_wait_table(waits);
  const auto may_continue = [](const RankWait& wait) {
    return wait.is_tentative || wait.has_other_threads;
  };
  if (const auto found = std::ranges::find_if(waits, may_continue); found != waits.end()) {
    return print_to_stderr(format_text("{}  the job continues, since rank {} {}\n", text,
                                       found - waits.begin(),
                                       found->is_polling ? "polls" : "has threads outside MPI"));
  }
  if (get_config().deadlock_action == Config::DeadlockAction::print) return print_to_stderr(text);
  boot::get_job().abort(1, text);
}

}  // namespace

int count_mpi_threads() {
  // Below that level, no other thread may call MPI while this one is inside it.
  return get_runtime().get_thread_level() == ThreadLevel::multiple ? count_program_threads() : 1;
}

void check_for_deadlock(const WaitInfo& wait_info, os::Nanoseconds idle_since,
                        os::Nanoseconds now) {
  static constinit thread_local os::Nanoseconds last_check_time = 0;
  if (std::min(now - idle_since, now - last_check_time) < min_check_interval) return;
  last_check_time = now;
  const bool is_long_wait = now - idle_since >= min_idle_duration;
  if (is_long_wait && !wait_info.is_polling && count_program_threads() == 1)
    boot::get_job().report_blocked(now);
  const bool uses_network = get_runtime().uses_network();
  if (get_config().deadlock_action == Config::DeadlockAction::ignore ||
      !(is_long_wait || uses_network) || may_progress_asynchronously())
    return;
  // Neither the failure detector's pings nor the packets of a wave may count as progress.
  if (uses_network)
    get_runtime().get_vci(0).ignore_uncounted_packets(now + 20 * min_check_interval);
  if (!is_long_wait) return;

  static constinit std::mutex mutex;
  // Its holder may be waiting for Python's GIL, which this thread may hold.
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) return;
  static NoDestructor<WaitPublisher> publisher;
  if (!publisher->record_idle_check(wait_info, idle_since, now) ||
      get_runtime().get_placement().local_index != 0)
    return;
  static NoDestructor<DetectionWave> wave;
  if (const auto waits = wave->advance_wave(now)) report_deadlock(*waits);
}

}  // namespace dunlin::tool
