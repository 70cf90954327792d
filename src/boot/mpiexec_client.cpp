// Jobs that Dunlin's mpiexec serves: those that it started, and singletons, which start it if they
// spawn.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/version.hpp"
#include "boot/host_rank_table.hpp"
#include "boot/launcher_protocol.hpp"
#include "boot/launchers.hpp"
#include "os/local_socket.hpp"
#include "os/shared_file.hpp"

namespace dunlin::boot {
namespace {

struct MpiexecClient {
  std::string socket;
  std::string slot;

  os::LocalSocket::Message send_request(os::Fields request,
                                        ErrorClass error_class = ErrorClass::other) const {
    const std::optional<os::LocalSocket> connection = os::LocalSocket::connect(socket);
    if (!connection) {
      fail_with_errno(error_class,
                      "cannot reach mpiexec, whose user and network namespace a rank must keep");
    }
    request.insert(request.begin(), {get_version(), slot});
    connection->send_message(request);
    std::optional<os::LocalSocket::Message> reply = connection->receive_message();
    if (!reply) fail(error_class, "mpiexec has terminated");
    if (reply->fields.at(0) == "error") fail(error_class, "{}", reply->fields.at(1));
    return std::move(*reply);
  }

  void spawn_job(std::span<const Command> commands, const std::string& port) const {
    os::Fields request{"spawn", port};
    for (const Command& command : commands) {
      os::Fields fields{std::to_string(command.rank_count), command.directory, command.host,
                        os::pack_fields(command.variables)};
      fields.insert(fields.end(), command.arguments.begin(), command.arguments.end());
      request.push_back(os::pack_fields(fields));
    }
    send_request(request, ErrorClass::spawn);
  }

  void abort_job(int status) const try {
    send_request({"abort", std::to_string(status)});
  } catch (const Error&) {
    // If mpiexec is still running, it also detects this process's exit.
  }
};

// The kernel kills mpiexec's own children when it dies, but not theirs. So a rank under a wrapper
// makes a connection that mpiexec never accepts, and asks for SIGKILL when that breaks.
std::optional<os::LocalSocket> open_liveness_socket(std::string_view name) {
  std::optional<os::LocalSocket> liveness_socket = os::LocalSocket::connect(name, SOCK_NONBLOCK);
  if (liveness_socket) {
    fcntl(liveness_socket->get_fd(), F_SETOWN, getpid());
    fcntl(liveness_socket->get_fd(), F_SETSIG, SIGKILL);
    fcntl(liveness_socket->get_fd(), F_SETFL, O_ASYNC);
  }
  return liveness_socket;
}

class MpiexecJob final : public Job {
 public:
  MpiexecJob(MpiexecClient launcher, os::LocalSocket::Message& reply)
      : launcher_(std::move(launcher)) {
    JoinReply join_reply{};
    reply.fields.at(1).copy(reinterpret_cast<char*>(&join_reply), sizeof join_reply);
    placement_ = {.rank = join_reply.rank,
                  .size = join_reply.size,
                  .appnum = join_reply.appnum,
                  .universe_size = join_reply.universe_size,
                  .key = join_reply.key,
                  .node_memory = reply.descriptors.at(1).release(),
                  .is_oversubscribed = join_reply.is_oversubscribed,
                  .parent_port = reply.fields.at(3)};
    register_host_rank(reply.descriptors.at(0).release(), join_reply.rank, join_reply.size);
    assign_nodes(placement_, std::vector<int>(join_reply.size));

    // Under Yama, this lets the job's processes copy from this one, and no others.
    prctl(PR_SET_PTRACER, join_reply.ancestor);
    if (getppid() != join_reply.ancestor) {
      liveness_socket_ = open_liveness_socket(reply.fields.at(2));
    }
    enable_line_buffering();
  }

  void put_value(std::string_view key, std::string_view value) override {
    launcher_.send_request({"put", std::string(key), std::string(value)});
  }
  void fence() override { table_->wait_at_barrier(); }
  std::string get_value(int rank, std::string_view key) override {
    return launcher_.send_request({"get", std::to_string(rank), std::string(key)}).fields.at(1);
  }

  void spawn_job(std::span<const Command> commands, const std::string& port) override {
    launcher_.spawn_job(commands, port);
  }

  bool try_send_to_mpiexec(const os::Fields& request) override try {
    launcher_.send_request(request);
    return true;
  } catch (const Error&) {
    return false;
  }

 private:
  void terminate_job(int status) override { launcher_.abort_job(status); }
  void report_temporary_file(const std::string& path) override {
    launcher_.send_request({"temporary", path});
  }

  const MpiexecClient launcher_;
  std::optional<os::LocalSocket> liveness_socket_;
};

class SingletonJob final : public Job {
 public:
  SingletonJob() {
    placement_.universe_size = static_cast<int>(topo::get_allowed_cpus().count());
    placement_.key = os::generate_random_bits();
    placement_.node_by_rank = placement_.local_ranks = {0};
    placement_.node_memory = os::make_shared_file("dunlin-node").release();
    register_host_rank(os::make_shared_file("dunlin-ranks").release(), 0, 1);
  }

  void put_value(std::string_view key, std::string_view value) override {
    values_[std::string(key)] = value;
  }
  void fence() override {}
  std::string get_value(int /*rank*/, std::string_view key) override {
    const auto found = values_.find(std::string(key));
    if (found == values_.end()) fail(ErrorClass::intern, "rank 0 has not published {}", key);
    return found->second;
  }

  void spawn_job(std::span<const Command> commands, const std::string& port) override {
    {
      const std::scoped_lock lock(mpiexec_mutex_);
      if (!mpiexec_socket_) start_mpiexec();
    }
    launcher_.spawn_job(commands, port);
  }

 private:
  void start_mpiexec() {
    const os::LocalListener listener;
    std::string path = get_mpiexec_path();
    std::string variable = format_text("{}={}", adopt_variable, listener.get_name());
    std::vector<char*> environment{variable.data()};
    for (char** entry = environ; entry && *entry; ++entry) environment.push_back(*entry);
    environment.push_back(nullptr);
    const std::array<char*, 2> arguments{path.data(), nullptr};
    pid_t pid = 0;
    errno = posix_spawn(&pid, path.c_str(), nullptr, nullptr, arguments.data(), environment.data());
    if (errno != 0) fail_with_errno(ErrorClass::spawn, format_text("cannot run {}", path));

    std::optional<os::LocalSocket> client;
    while (!(client = listener.accept())) {
      pollfd listener_poll{listener.get_fd(), POLLIN, 0};
      if (poll(&listener_poll, 1, 100) == 0 && waitpid(pid, nullptr, WNOHANG) != 0) break;
    }
    const auto handshake = client ? client->receive_message() : std::nullopt;
    if (!handshake) fail(ErrorClass::spawn, "{} terminated before it could start a process", path);
    client->send_message({}, std::array{table_->get_fd()});
    prctl(PR_SET_PTRACER, getpid());
    launcher_ = {handshake->fields.at(0), "0"};
    mpiexec_socket_ = std::move(client);
  }

  void terminate_job(int status) override {
    if (mpiexec_socket_) launcher_.abort_job(status);
  }

  std::map<std::string, std::string> values_;
  std::mutex mpiexec_mutex_;
  std::optional<os::LocalSocket>
      mpiexec_socket_;  // mpiexec detects this process's exit when it closes
  MpiexecClient launcher_;
};

}  // namespace

std::string get_mpiexec_path() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&get_mpiexec_path), &self);
  const std::unique_ptr<char, void (*)(void*)> real(realpath(self.dli_fname, nullptr), std::free);
  const std::string library = real ? real.get() : self.dli_fname;
  return library.substr(0, library.rfind("/lib/")) + "/bin/mpiexec";
}

std::unique_ptr<Job> create_singleton_job() { return std::make_unique<SingletonJob>(); }

std::unique_ptr<Job> join_mpiexec() {
  const char* socket = std::getenv(socket_variable);
  const char* slot = std::getenv(slot_variable);
  if (!socket || !slot) return nullptr;
  MpiexecClient launcher{socket, slot};
  os::LocalSocket::Message reply =
      launcher.send_request({"join", std::to_string(get_config().ranks_per_node)});
  if (reply.fields[0] == "alone") return create_singleton_job();
  return std::make_unique<MpiexecJob>(std::move(launcher), reply);
}

}  // namespace dunlin::boot
