#include "tool/failure_report.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>

#include "base/call_site.hpp"
#include "base/config.hpp"
#include "boot/host_rank_table.hpp"
#include "boot/job.hpp"
#include "os/signal_blocked_thread.hpp"
#include "os/signal_handler.hpp"
#include "tool/deadlock/wait_table.hpp"
#include "tool/profile.hpp"
#include "tool/source/call_stack.hpp"

namespace dunlin::tool {
namespace {

constexpr std::time_t crash_report_timeout_seconds = 5;

constinit pid_t rank_pid = 0;  // a forked child inherits the handlers
constinit std::atomic<pid_t> reporting_thread = 0;
constinit std::atomic<int> termination_signal = 0;
sem_t termination_event;

// Returns false on reentry. A second thread waits here, while the first one ends the process.
bool try_begin_report() {
  pid_t owner = 0;
  if (getpid() != rank_pid) return false;
  if (reporting_thread.compare_exchange_strong(owner, gettid())) return true;
  if (owner != gettid()) sleep(crash_report_timeout_seconds);
  return false;
}

// "rank 3", or "ranks 0 to 2, 5". `ranks` is ascending.
std::string format_rank_list(std::span<const int> ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += format_text("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += format_text(" to {}", ranks[last]);
  }
  return text;
}

void print_stack(const std::string& event, const std::vector<std::string>& locations) {
  std::signal(SIGTERM, SIG_IGN);  // another rank's failure must not cut this short
  std::string key = event;
  for (const std::string& location : locations) key += location;
  const auto print_failure = [&](std::span<const int> ranks) {
    Symbolizer symbolizer(2 * os::second);
    std::string text = format_text("dunlin: {} {}\n", format_rank_list(ranks), event);
    for (const std::string& location : locations) {
      const std::string& description = symbolizer.describe(location);
      text += format_text("      at {}\n", description);
      if (description.starts_with("main (") && !location.starts_with('=')) break;
    }
    print_to_stderr(text);
  };
  boot::Job& job = boot::get_job();
  job.get_host_rank_table().print_failure_once(job.get_placement().rank,
                                               std::hash<std::string>()(key), print_failure);
}

void handle_abort(boot::AbortCause cause) {
  if (!try_begin_report()) return;
  if (cause == boot::AbortCause::current_call && current_call.return_address) {
    print_stack(format_text("called {}", current_call.name),
                list_call_stack(current_call.return_address));
  }
  save_unfinished_profile();
}

// The crash may have left a lock held that this needs, so a timer repeats the signal, which now has
// its default disposition.
void handle_crash(int signal) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  const itimerspec timeout{.it_interval = {}, .it_value = {crash_report_timeout_seconds, 0}};
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
      timer_settime(timer, 0, &timeout, nullptr) == 0 && try_begin_report()) {
    const std::string call =
        current_call.return_address ? format_text(" in {}", current_call.name) : "";
    print_stack(format_text("received SIG{}{}", sigabbrev_np(signal), call),
                list_interrupted_stack());
    if (!get_config().is_fault_tolerant) save_unfinished_profile();
  }
  raise(signal);
}

// So that the handler also runs after this thread has overflowed its stack.
void install_signal_stack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return;
  alignas(16) static constinit std::array<std::byte, 128_KiB> memory{};
  stack = {.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);
}

// The interrupted code may hold any lock, so another thread saves the profile.
void handle_termination(int signal) {
  if (getpid() != rank_pid) {
    std::signal(signal, SIG_DFL);
    raise(signal);
  }
  termination_signal = signal;
  sem_post(&termination_event);
}

void save_profile_on_termination() {
  sem_init(&termination_event, 0, 0);
  os::start_signal_blocked_thread([] {
    pthread_setname_np(pthread_self(), "dunlin-profile");
    while (sem_wait(&termination_event) != 0) {
    }
    if (try_begin_report()) save_unfinished_profile();
    std::signal(termination_signal, SIG_DFL);
    kill(rank_pid, termination_signal);
  }).detach();
  for (const int signal : {SIGTERM, SIGINT}) {
    os::try_install_signal_handler(signal, handle_termination, SA_RESTART);
  }
  std::atexit([] {
    if (getpid() == rank_pid && !get_config().is_fault_tolerant) save_unfinished_profile();
  });
}

}  // namespace

void install_failure_handlers() {
  rank_pid = getpid();
  boot::abort_observer = handle_abort;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    const bool is_installed = os::try_install_signal_handler(
        signal, handle_crash, SA_ONSTACK | SA_RESETHAND | SA_NODEFER);
    if (is_installed && signal == SIGSEGV) install_signal_stack();
  }
  if (is_profile_enabled()) save_profile_on_termination();
}

}  // namespace dunlin::tool
