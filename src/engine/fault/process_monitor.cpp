#include "engine/fault/process_monitor.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <map>
#include <set>

#include "engine/runtime.hpp"
#include "os/descriptor_limit.hpp"
#include "os/signal_blocked_thread.hpp"

namespace dunlin {
namespace {

// How often it looks for processes that have started or connected since.
constexpr int scan_interval_milliseconds = 25;

}  // namespace

ProcessMonitor::ProcessMonitor(Runtime& runtime)
    : runtime_(runtime), stop_event_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_event_) fail_with_errno(ErrorClass::other, "eventfd");
  os::reserve_descriptors(static_cast<int>(runtime.get_placement().local_ranks.size()));
  thread_ = os::start_signal_blocked_thread([this] {
    pthread_setname_np(pthread_self(), "dunlin-monitor");
    run_loop();
  });
}

ProcessMonitor::~ProcessMonitor() {
  eventfd_write(stop_event_.get(), 1);
  thread_.join();
}

void ProcessMonitor::run_loop() {
  ProcessTable& processes = runtime_.get_process_table();
  std::map<Proc, os::Fd> pidfds;
  std::set<Proc> finished{runtime_.get_self()};
  const auto check_process = [&](Proc proc, bool has_exited) {
    const auto retained_segment = processes.retain_segment(proc);
    const shm::LocalPeer* peer = retained_segment || processes.is_in_own_job(proc)
                                     ? processes.find_local_peer(proc)
                                     : nullptr;
    if (peer && !has_exited) {
      const pid_t pid = peer->get_control_block().pid.load(std::memory_order_acquire);
      os::Fd pidfd(pid == 0 ? -1 : static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
      if (pidfd) return void(pidfds.emplace(proc, std::move(pidfd)));
      if (!peer->get_control_block().has_terminated()) return;
    }
    finished.insert(proc);
    if (peer && !peer->is_finalized()) {
      runtime_.get_failure_state().record_process_failure(proc,
                                                          make_failure_error(processes, proc));
    }
  };
  for (std::vector<pollfd> events; events.empty() || events.back().revents == 0;) {
    for (const Proc proc : processes.list_local_processes()) {
      if (!pidfds.contains(proc) && !finished.contains(proc)) check_process(proc, false);
    }
    events.clear();
    for (const auto& [proc, pidfd] : pidfds) events.push_back({pidfd.get(), POLLIN, 0});
    events.push_back({stop_event_.get(), POLLIN, 0});
    poll(events.data(), events.size(), scan_interval_milliseconds);
    auto event = events.begin();
    std::erase_if(pidfds, [&](const auto& entry) {
      const bool has_exited = (event++)->revents != 0;
      if (has_exited) check_process(entry.first, true);
      return has_exited;
    });
  }
}

}  // namespace dunlin
