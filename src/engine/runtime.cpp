#include "engine/runtime.hpp"

#include <algorithm>
#include <system_error>

#include "base/config.hpp"
#include "base/no_destructor.hpp"
#include "base/path_decisions.hpp"
#include "base/settings.hpp"
#include "boot/job.hpp"
#include "device/detection.hpp"
#include "engine/fault/fault_protocol.hpp"
#include "engine/fault/process_monitor.hpp"
#include "engine/progress/wait.hpp"
#include "engine/protocol/diagnostic_queue.hpp"
#include "engine/segment_directory.hpp"

namespace dunlin {
namespace {

constinit std::mutex start_mutex;
constinit int start_count = 0;
NoDestructor<std::optional<ProcessMonitor>> process_monitor;

void create_process_runtime() {
  check_settings();
  const boot::Placement& placement = boot::get_job().get_placement();
  if (device::is_supported()) {
    const std::string pci_address = device::get_driver().try_get_current_pci_address();
    if (!pci_address.empty()) boot::get_job().register_gpu(pci_address);
  }
  process_runtime = new Runtime(placement, get_config().is_fault_tolerant
                                               ? FailureState::tolerate_process_failures
                                               : FailureState::abort_job);
  Vci& first_vci = get_runtime().get_vci(0);
  Request::create_completed(first_vci);
  if (placement.node_count > 1) {
    publish_segment_address(placement, get_runtime().get_local_self().get_segment());
    get_runtime().get_network().publish_address();
    const std::scoped_lock lock(first_vci);
    first_vci.get_network_endpoint();
  }
}

// The thread replies to local peers that cancel a send. If it cannot be created, they wait for an
// MPI call.
void try_start_progress_thread(ProgressService& service) try {
  service.start_thread();
} catch (const std::system_error& error) {
  record_path_decision("progress thread", "none", error.what());
}

}  // namespace

Runtime::Runtime(const boot::Placement& placement, FailureState::Policy failure_policy)
    : placement_(placement),
      self_(static_cast<Proc>(placement.rank)),
      is_oversubscribed_(placement.is_oversubscribed),
      failure_state_(placement.rank, failure_policy,
                     [this] {
                       wake_waiters();
                       progress_service_.wake_thread();
                     }),
      network_(transport::create_network(placement, *this)),
      segment_(placement.node_memory, static_cast<int>(placement.local_ranks.size())),
      heap_(segment_),
      user_heap_(segment_),
      process_table_(placement, segment_, *network_),
      local_self_(*process_table_.find_local_peer(self_)) {
  shm::publish_control_block(local_self_.get_control_block(), segment_.get_fd(), placement.cpus);
}

Runtime::~Runtime() {
  async_progress_.stop_thread();
  progress_service_.stop_thread();
  for (std::atomic<Vci*>& slot : vcis_) delete slot.exchange(nullptr);
}

void Runtime::raise_thread_level(ThreadLevel level) {
  thread_level_.store(std::max(level, get_thread_level()), std::memory_order_relaxed);
}

void Runtime::release_terminated_jobs() {
  process_table_.release_terminated_jobs([&](Proc proc) {
    return !test_open_vcis([&](Vci& vci) { return !vci.try_close_connection(proc); });
  });
}

std::unique_ptr<transport::NetworkEndpoint> Runtime::open_network_endpoint(int vci_index) {
  static_assert(shm::vci_count <= transport::max_vci_count);
  const std::scoped_lock lock(get_vci(0));
  std::unique_ptr<transport::NetworkEndpoint> endpoint = network_->open_endpoint(vci_index);
  has_network_endpoint_[vci_index].store(true, std::memory_order_relaxed);
  uses_network_.store(true, std::memory_order_relaxed);
  if (vci_index == 0) network_progress_.emplace(progress_service_);
  return endpoint;
}

bool Runtime::disconnect_peer(Proc proc) {
  return !test_open_vcis([&](Vci& vci) {
    if (!has_network_endpoint_[vci.get_index()].load(std::memory_order_relaxed)) return false;
    const std::scoped_lock lock(vci);
    return !vci.get_network_endpoint().disconnect_peer(proc);
  });
}

Vci& Runtime::open_vci(int index) {
  const std::scoped_lock lock(vcis_mutex_);
  if (!find_open_vci(index)) {
    auto* vci = new Vci(*this, index);
    if (index == 0) {
      vci->get_handler<FaultProtocol>().attach_vci(*vci);
      vci->get_handler<DiagnosticQueue>();
    }
    vcis_[index].store(vci, std::memory_order_release);
  }
  return *find_open_vci(index);
}

bool Runtime::progress_other_vcis(const Vci* excluded_vci) const {
  return test_open_vcis([&](Vci& vci) { return &vci != excluded_vci && vci.try_progress(); });
}

bool Runtime::has_unfinished_work() const {
  return test_open_vcis([](Vci& vci) { return vci.has_unfinished_work(); });
}

void start_runtime(ThreadLevel level) {
  const std::scoped_lock lock(start_mutex);
  if (!process_runtime) create_process_runtime();
  Runtime& runtime = get_runtime();
  runtime.raise_thread_level(level);
  if (start_count++ > 0) return;
  const shm::LocalPeer& local_self = runtime.get_local_self();
  local_self.get_control_block().is_finalized.store(false, std::memory_order_relaxed);
  boot::get_job().set_active(true);
  if (get_config().is_fault_tolerant) process_monitor->emplace(runtime);
  if (runtime.uses_network()) {
    runtime.get_progress_service().start_thread();
  } else if (local_self.get_segment().get_rank_count() > 1 ||
             runtime.get_process_table().has_foreign_processes()) {
    try_start_progress_thread(runtime.get_progress_service());
  }
}

void stop_runtime() {
  Runtime& runtime = get_runtime();
  std::unique_lock lock(start_mutex);
  if (start_count > 1) {
    lock.unlock();
    wait_until(runtime.get_vci(0),
               [&] { return !runtime.test_open_vcis([](Vci& vci) { return !vci.is_drained(); }); });
    lock.lock();
  }
  if (--start_count > 0) return;
  wait_until(runtime.get_vci(0), [&] {
    return !Request::sweep_abandoned() &&
           !runtime.test_open_vcis([](Vci& vci) { return !vci.disconnect_peers(); });
  });
  process_monitor->reset();
  runtime.get_async_progress().stop_thread();
  runtime.get_progress_service().stop_thread();
  if (device::is_driver_loaded) device::release_resources();
  // A connected job keeps this node's segment file open after this process has terminated.
  if (runtime.get_process_table().has_foreign_processes()) runtime.get_user_heap().trim();
  runtime.get_local_self().get_control_block().is_finalized.store(true, std::memory_order_release);
  boot::get_job().set_active(false);
}

}  // namespace dunlin
