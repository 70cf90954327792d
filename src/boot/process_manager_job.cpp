#include "boot/process_manager_job.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <unistd.h>

#include <algorithm>

#include <cstdlib>
#include <map>
#include <thread>

#include "base/config.hpp"
#include "base/error.hpp"
#include "boot/host_rank_table.hpp"
#include "boot/launchers.hpp"
#include "os/local_socket.hpp"
#include "os/shared_file.hpp"
#include "os/signal_blocked_thread.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin::boot {
namespace {

using namespace std::chrono_literals;

constinit ProcessManagerJob* joined_job = nullptr;
constinit pid_t joined_pid = 0;
constinit int exit_status = 0;

[[gnu::destructor]] void finalize_at_exit() {
  try {
    if (joined_job && getpid() == joined_pid) joined_job->handle_exit(exit_status);
  } catch (const Error&) {
    // The launcher has terminated, so there is nothing to notify.
  }
}

// Nearest first, and without init.
std::vector<pid_t> list_ancestors(pid_t pid) {
  std::vector<pid_t> chain;
  for (;;) {
    const std::string status = os::read_text_file(format_text("/proc/{}/status", pid)).value_or("");
    const std::size_t field = status.find("\nPPid:");
    pid = field == std::string::npos ? 0 : std::strtol(&status[field + 6], nullptr, 10);
    if (pid <= 1) return chain;
    chain.push_back(pid);
  }
}

// Under Yama, only the process named with PR_SET_PTRACER and its descendants may copy from this
// one.
void allow_cma_from(std::span<const HostRankTable::RankEntry> entries) {
  if (os::read_text_file("/proc/sys/kernel/yama/ptrace_scope") != "1\n") return;
  std::vector<pid_t> common = list_ancestors(getpid());
  for (const HostRankTable::RankEntry& entry : entries) {
    const std::vector<pid_t> peer_ancestors = list_ancestors(entry.pid);
    common.erase(common.begin(), std::find_first_of(common.begin(), common.end(),
                                                    peer_ancestors.begin(), peer_ancestors.end()));
  }
  if (!common.empty()) prctl(PR_SET_PTRACER, common.front());
}

bool has_unread_output(int fd) {
  struct stat file{};
  int unread = 0;
  return fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode) && ioctl(fd, FIONREAD, &unread) == 0 &&
         unread > 0;
}

}  // namespace

bool is_child_of_rank(std::initializer_list<const char*> variables) {
  std::string identity;
  for (const char* name : variables) {
    if (const char* value = std::getenv(name)) identity.append(value).append(",");
  }
  constexpr const char* marker_variable = "DUNLIN_JOB_JOINED";
  const std::string own_marker = format_text("{}@{}", identity, getpid());
  const char* found = std::getenv(marker_variable);
  if (found && found != own_marker && std::string_view(found).starts_with(identity + "@")) {
    return true;
  }
  setenv(marker_variable, own_marker.c_str(), 1);
  return false;
}

void ProcessManagerJob::publish_host_name() {
  put_value("host", os::get_host_name());
  fence();
}

std::vector<int> ProcessManagerJob::read_host_names() {
  std::map<std::string, int> host_ids;
  std::vector<int> host_by_rank(placement_.size);
  for (int rank = 0; rank < placement_.size; ++rank) {
    host_by_rank[rank] = host_ids.try_emplace(get_value(rank, "host"), rank).first->second;
  }
  return host_by_rank;
}

// The host's first rank creates the HostRankTable and each node's memory, and sends their
// descriptors to the other ranks.
void ProcessManagerJob::exchange_shared_memory(std::span<const int> host_ranks) {
  const int rank_count = static_cast<int>(host_ranks.size());
  const int host_rank = std::ranges::find(host_ranks, placement_.rank) - host_ranks.begin();
  const std::string own_node = std::to_string(placement_.node_by_rank[placement_.rank]);
  std::optional<os::LocalListener> listener;
  if (host_rank == 0 && rank_count > 1) put_value("socket", listener.emplace().get_name());
  if (placement_.rank == 0) put_value("key", std::to_string(os::generate_random_bits()));
  fence();
  placement_.key = std::stoull(get_value(0, "key"));

  if (host_rank > 0) {
    const auto leader_socket = os::LocalSocket::connect(get_value(host_ranks[0], "socket"));
    auto reply = leader_socket && leader_socket->send_message({own_node})
                     ? leader_socket->receive_message()
                     : std::nullopt;
    if (!reply) {
      fail(
          ErrorClass::other,
          "cannot reach rank {}, which the launcher also put on {}; the ranks of a host must share "
          "a user and a network namespace",
          host_ranks[0], os::get_host_name());
    }
    register_host_rank(reply->descriptors.at(0).release(), host_rank, rank_count);
    placement_.node_memory = reply->descriptors.at(1).release();
    return;
  }

  register_host_rank(os::make_shared_file("dunlin-ranks").release(), host_rank, rank_count);
  std::map<std::string, os::Fd> memory;  // by node
  memory[own_node] = os::make_shared_file("dunlin-node");
  for (int served_count = 1; served_count < rank_count;) {
    pollfd listener_poll{listener->get_fd(), POLLIN, 0};
    poll(&listener_poll, 1, -1);
    const std::optional<os::LocalSocket> client = listener->accept();
    const auto request = client ? client->receive_message() : std::nullopt;
    if (!request || request->fields.size() != 1) continue;
    os::Fd& file = memory[request->fields[0]];
    if (!file) file = os::make_shared_file("dunlin-node");
    client->send_message({}, std::array{table_->get_fd(), file.get()});
    ++served_count;
  }
  placement_.node_memory = memory[own_node].release();
}

void ProcessManagerJob::set_up_local_peers(std::span<const int> host_by_rank) {
  enable_line_buffering();
  assign_nodes(placement_, host_by_rank);
  std::vector<int> host_ranks;
  for (int rank = 0; rank < placement_.size; ++rank) {
    if (host_by_rank[rank] == host_by_rank[placement_.rank]) host_ranks.push_back(rank);
  }
  exchange_shared_memory(host_ranks);
  table_->wait_at_barrier();

  topo::CpuSet cpus;
  for (const HostRankTable::RankEntry& entry : table_->get_entries()) cpus |= entry.cpus;
  if (topo::is_topology_synthetic()) cpus = topo::get_allowed_cpus();
  const int rank_count = static_cast<int>(host_ranks.size());
  placement_.is_oversubscribed =
      rank_count > std::min(static_cast<int>(cpus.count()), topo::get_cpu_quota());
  placement_.universe_size = std::max(placement_.universe_size, placement_.size);

  placement_.has_process_manager = true;
  joined_job = this;
  joined_pid = getpid();
  on_exit([](int status, void* /*unused*/) { exit_status = status; }, nullptr);
  if (rank_count == 1) return;
  allow_cma_from(table_->get_entries());
  if (get_config().is_fault_tolerant) return;
  const int next = (host_rank_ + 1) % rank_count;
  os::start_signal_blocked_thread([this, next, rank = host_ranks[next]] {
    monitor_rank(next, rank);
  }).detach();
}

// Plain srun keeps a job running after a rank is killed, so each rank monitors the next on its
// host. The delay lets a launcher that does detect it act first.
void ProcessManagerJob::monitor_rank(int host_rank, int rank) {
  while (!table_->has_terminated(host_rank)) std::this_thread::sleep_for(500ms);
  if (!table_->get_entries()[host_rank].is_active.load(std::memory_order_relaxed)) return;
  std::this_thread::sleep_for(500ms);
  abort(1, format_text("dunlin: rank {} on {} was killed or crashed", rank, os::get_host_name()));
}

void ProcessManagerJob::handle_exit(int exit_status) {
  if (!is_active()) return finalize_client();
  if (get_config().is_fault_tolerant) return;
  abort(std::max(exit_status & 255, 1),
        format_text("dunlin: rank {} on {} exited with status {} without calling MPI_Finalize",
                    placement_.rank, os::get_host_name(), exit_status));
}

void ProcessManagerJob::terminate_job(int status) {
  // Launchers drop the output that they have not passed on when an abort arrives.
  for (int attempt = 0; attempt < 100 && (has_unread_output(1) || has_unread_output(2));
       ++attempt) {
    std::this_thread::sleep_for(5ms);
  }
  std::this_thread::sleep_for(20ms);
  try {
    request_abort(status);
  } catch (const Error&) {
    return;  // the launcher has terminated
  }
  // Otherwise the launcher could see this process exit first, and report that as the cause.
  std::this_thread::sleep_for(1s);
}

}  // namespace dunlin::boot
