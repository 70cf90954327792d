#include "spawn/connections.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <map>
#include <memory>

#include "base/config.hpp"
#include "base/no_destructor.hpp"
#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "comm/fault_tolerance.hpp"
#include "comm/init.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "os/text_file.hpp"
#include "spawn/connect_accept.hpp"
#include "spawn/port.hpp"

namespace dunlin::spawn {
namespace {

using PortMap = std::map<std::string, std::shared_ptr<Port>, std::less<>>;

constinit std::mutex ports_mutex;

PortMap& get_open_ports() {
  static NoDestructor<PortMap> open_ports;
  return *open_ports;
}

std::shared_ptr<Port> get_open_port(std::string_view name) {
  const std::scoped_lock lock(ports_mutex);
  const auto found = get_open_ports().find(name);
  if (found == get_open_ports().end()) {
    fail(ErrorClass::port, "port_name is \"{}\"; expected a port that this process has open", name);
  }
  return found->second;
}

// Clients that are still waiting get an error.
void close_all_ports() {
  const std::scoped_lock lock(ports_mutex);
  get_open_ports().clear();
}

std::string_view require_port_name(const char* port) {
  if (!port) fail(ErrorClass::port, "port_name is null at the root");
  return port;
}

std::optional<int> parse_info_number(const Info* info, const char* key, int max_value) {
  const std::optional<std::string> text = get_info_value(info, key);
  if (!text) return std::nullopt;
  const int number = os::parse_int(*text).value_or(-1);
  if (number < 0 || number > max_value) {
    fail(ErrorClass::info_value, "{} is \"{}\"; expected a number from 0 to {}", key, *text,
         max_value);
  }
  return number;
}

}  // namespace

std::string open_port(const Info* info) {
  const std::optional<std::string> address = get_info_value(info, "ip_address");
  const std::optional<int> number = parse_info_number(info, "ip_port", 65535);
  std::optional<Port::Network> network;
  if (address || number || boot::get_job().get_placement().node_count > 1 ||
      get_config().allows_network_ports) {
    network = {address.value_or(""), number.value_or(0)};
  }
  const auto port = std::make_shared<Port>(network);
  register_finalize_callback(FinalizeStage::connections, close_all_ports);
  const std::scoped_lock lock(ports_mutex);
  get_open_ports()[port->get_name()] = port;
  return port->get_name();
}

void close_port(std::string_view name) {
  const std::shared_ptr<Port> port = get_open_port(name);
  port->close();
  const std::scoped_lock lock(ports_mutex);
  get_open_ports().erase(port->get_name());
}

Ref<Comm> accept_group(const char* port, Rank root, Comm& comm) {
  return connect_accept(comm, root, [&](std::string_view local_data) {
    return get_open_port(require_port_name(port))->accept_client(local_data);
  });
}

Ref<Comm> connect_group(const char* port, const Info* info, Rank root, Comm& comm) {
  return connect_accept(comm, root, [&](std::string_view local_data) {
    const int default_timeout = get_config().connect_timeout_seconds;
    return connect_to_port(require_port_name(port), local_data,
                           parse_info_number(info, "timeout", INT32_MAX).value_or(default_timeout));
  });
}

Ref<Comm> join_socket(int socket) {
  sockaddr_storage peer{};
  socklen_t length = sizeof peer;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &length) != 0) {
    fail_with_errno(ErrorClass::arg, format_text("fd is {}; expected a connected socket", socket));
  }
  return connect_accept(get_self_comm(), 0, [&](std::string_view local_data) {
    os::Fd own_socket(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    if (!own_socket) fail_with_errno(ErrorClass::other, "cannot duplicate fd");
    if (const auto remote_data = exchange_handshake(socket, local_data)) {
      return LeaderSocket{std::move(own_socket), *remote_data};
    }
    fail(ErrorClass::other, "the other end of fd {} closed it, or did not call MPI_Comm_join",
         socket);
  });
}

// After the barrier, every member has finished its receives. This process's pending packets, such
// as acknowledgments, must then be sent, since it may never make progress again.
void disconnect_comm(Comm& comm) {
  comm.prepare_free();
  Vci& vci = comm.get_vci();
  synchronize_survivors(comm);
  wait_until(vci, [&] { return vci.is_drained(); });
  for (const RankMap* group : {&comm.get_members(), &comm.get_peers()}) {
    for (Rank rank = 0; rank < group->size(); ++rank) {
      const Proc proc = (*group)[rank];
      if (get_runtime().get_process_table().is_in_own_job(proc)) continue;
      wait_until(vci, [&] { return get_runtime().disconnect_peer(proc); });
    }
  }
  comm.release_job_connection();
  get_runtime().release_terminated_jobs();
}

}  // namespace dunlin::spawn
