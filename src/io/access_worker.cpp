#include "io/access_worker.hpp"

#include <sched.h>

#include <condition_variable>
#include <mutex>

#include "base/no_destructor.hpp"
#include "comm/init.hpp"
#include "engine/async/tuning.hpp"
#include "engine/runtime.hpp"
#include "os/timer_thread.hpp"

namespace dunlin::io {
namespace {

struct AccessJob final : RequestOperation, ListNode<AccessJob> {
  void prepare_wait() override;

  std::move_only_function<Bytes()> transfer;
  Request* request = nullptr;
  os::Nanoseconds start_time = os::get_monotonic_time();
  bool is_queued = true;  // under the worker's mutex
};

class AccessWorker {
 public:
  void enqueue_job(AccessJob& job) {
    std::unique_lock lock(mutex_);
    queue_.push_back(job);
    if (!thread_.try_start_thread()) return run_job(job, lock);
    if (expects_overlap_) {
      thread_.arm_timer(job.start_time, async_tuning::short_delay);
    } else {
      thread_.renew_timer(job.start_time, async_tuning::long_delay);
    }
  }

  void claim_job(AccessJob& job) {
    std::unique_lock lock(mutex_);
    const os::Nanoseconds now = os::get_monotonic_time();
    expects_overlap_ = now - job.start_time > 2 * async_tuning::wakeup_cost;
    if (!job.is_queued) return;
    if (queue_.front() == &job && !job.next) thread_.disarm_timer(now);
    run_job(job, lock);
  }

  void drain_queue() {
    std::unique_lock lock(mutex_);
    while (!queue_.empty()) run_job(*queue_.front(), lock);
    job_finished_.wait(lock, [&] { return running_count_ == 0; });
  }

  void stop_thread() {
    drain_queue();
    thread_.stop_thread();
  }

 private:
  void run_job(AccessJob& job, std::unique_lock<std::mutex>& lock) {
    queue_.remove(job);
    job.is_queued = false;
    ++running_count_;
    lock.unlock();
    Request& request = *job.request;
    request.capture_error([&] { request.status.bytes = job.transfer(); });
    request.complete();
    get_runtime().wake_waiters();
    lock.lock();
    if (--running_count_ == 0) job_finished_.notify_all();
  }

  void handle_timer() {
    if (!std::exchange(is_progress_thread, true)) add_spare_cpus();
    std::unique_lock lock(mutex_);
    const os::Nanoseconds start_time = os::get_monotonic_time();
    if (queue_.empty()) return;
    expects_overlap_ = true;
    while (!queue_.empty()) run_job(*queue_.front(), lock);
    get_runtime().get_async_progress().add_hidden_time(os::get_monotonic_time() - start_time);
  }

  // The kernel then wakes this thread on an idle one.
  static void add_spare_cpus() {
    cpu_set_t cpus = boot::get_job().find_spare_cpus();
    if (CPU_COUNT(&cpus) == 0) return;
    CPU_OR(&cpus, &cpus, &get_runtime().get_placement().cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
  }

  std::mutex mutex_;
  std::condition_variable job_finished_;
  IntrusiveList<AccessJob> queue_;
  int running_count_ = 0;
  bool expects_overlap_ = false;  // the program did not wait at once for its last access
  os::TimerThread thread_{"dunlin-io", [this] { handle_timer(); }};
};

AccessWorker& get_access_worker() {
  static NoDestructor<AccessWorker> worker;
  return *worker;
}

void AccessJob::prepare_wait() { get_access_worker().claim_job(*this); }

}  // namespace

Request& start_background_access(Vci& vci, ErrorHandlerOwner owner,
                                 std::move_only_function<Bytes()> transfer) {
  register_finalize_callback(FinalizeStage::sends, [] { get_access_worker().stop_thread(); });
  Request& request = Request::create(std::make_unique<AccessJob>(), vci, owner);
  auto& job = static_cast<AccessJob&>(*request.operation);
  job.transfer = std::move(transfer);
  job.request = &request;
  get_access_worker().enqueue_job(job);
  return request;
}

void finish_background_accesses() { get_access_worker().drain_queue(); }

}  // namespace dunlin::io
