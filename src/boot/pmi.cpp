// A rank under Hydra or srun --mpi=pmi2.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "base/error.hpp"
#include "boot/launcher_protocol.hpp"
#include "boot/launchers.hpp"
#include "boot/pmi_wire.hpp"
#include "boot/process_manager_job.hpp"
#include "os/environment.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin::boot {
namespace {

// Slurm takes a request from one read of 1,024 bytes, so a long value is sent in chunks.
constexpr std::size_t max_request_bytes = 1023;
constexpr std::size_t max_chunk_bytes = 640;
constexpr const char* parent_key = "dunlin-parent";
constexpr const char* appnum_variable = "DUNLIN_JOB_APPNUM";

int parse_variable(const char* variable) {
  const std::string value = os::get_environment_variable(variable);
  const std::optional<int> number = os::parse_int(value);
  if (!number || *number < 0) {
    fail(ErrorClass::other, "{} is \"{}\"; expected the launcher to set a number", variable, value);
  }
  return *number;
}

bool is_socket(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode);
}

std::string decode_value(std::string_view text) {
  if (std::optional<std::string> bytes = pmi::unescape(text)) return *bytes;
  fail(ErrorClass::other, "the launcher returned the malformed PMI value \"{}\"", text);
}

// Hydra hangs on a request that overfills its buffer, and aborts on too many fields.
void check_fits_hydra(const std::string& request) {
  constexpr std::size_t max_bytes = 64 * 1024 - 1;
  constexpr int max_field_count = 999;
  const auto fields = std::count(request.begin(), request.end(), '\n');
  if (!std::getenv("MPI_LOCALRANKID") || (request.size() < max_bytes && fields < max_field_count)) {
    return;
  }
  fail(ErrorClass::spawn,
       "the commands take {} bytes in {} fields, but Hydra accepts only {} bytes in {} fields",
       request.size(), fields, max_bytes, max_field_count);
}

class PmiJob final : public ProcessManagerJob {
 public:
  PmiJob() {
    if (std::getenv("PMI_FD")) {
      use_inherited_socket();
    } else {
      connect_to_port(std::getenv("PMI_PORT"));
    }
    if (placement_.rank >= placement_.size) {
      fail(ErrorClass::other, "the launcher calls this rank {} of {}", placement_.rank,
           placement_.size);
    }
    send_checked_request("cmd=init pmi_version=1 pmi_subversion=1");
    kvs_name_ = send_checked_request("cmd=get_my_kvsname").get_text("kvsname");
    placement_.appnum = std::max(send_checked_request("cmd=get_appnum").get_number("appnum"), 0);
    placement_.universe_size = send_checked_request("cmd=get_universe_size").get_number("size");
    if (os::get_environment_variable("PMI_SPAWNED") == "1") {
      if (std::getenv(appnum_variable)) placement_.appnum = parse_variable(appnum_variable);
      placement_.parent_port = decode_value(try_get_value(parent_key).value_or(""));
    }
    std::vector<int> host_by_rank =
        pmi::parse_mapping(try_get_value("PMI_process_mapping").value_or(""), placement_.size);
    // In the mapping of a spawned job, Hydra repeats a host for each command that names it.
    if (host_by_rank.empty() || !placement_.parent_port.empty()) {
      publish_host_name();
      host_by_rank = read_host_names();
    }
    set_up_local_peers(host_by_rank);
  }

  // Each chunk starts with "+" if another follows, and else with "-".
  void put_value(std::string_view key, std::string_view value) override {
    const std::string text = pmi::escape(value);
    for (std::size_t start = 0; start <= text.size(); start += max_chunk_bytes) {
      send_checked_request(format_text("cmd=put kvsname={} key={} value={}{}", kvs_name_,
                                       make_chunk_key(placement_.rank, key, start),
                                       start + max_chunk_bytes <= text.size() ? '+' : '-',
                                       text.substr(start, max_chunk_bytes)));
    }
  }

  void fence() override { send_checked_request("cmd=barrier_in"); }

  std::string get_value(int rank, std::string_view key) override {
    for (std::string text;;) {
      const std::string chunk = try_get_value(make_chunk_key(rank, key, text.size())).value_or("");
      if (chunk.empty()) fail(ErrorClass::other, "rank {} has not published {}", rank, key);
      text += chunk.substr(1);
      if (chunk[0] != '+' || chunk.size() == 1) return decode_value(text);
    }
  }

  void spawn_job(std::span<const Command> commands, const std::string& port) override {
    const std::scoped_lock lock(mutex_);
    std::string request;
    for (std::size_t i = 0; i < commands.size(); ++i) {
      request +=
          (i > 0 ? "\n" : "") + format_spawn_request(commands[i], port, i + 1, commands.size());
    }
    check_fits_hydra(request);
    send_line(request);
    if (!read_reply().is_success()) {
      fail(ErrorClass::spawn, "the launcher refused to start {}", commands[0].arguments[0]);
    }
  }

  bool publish_name(const std::string& name, const std::string& port) override {
    return send_request(format_text("cmd=publish_name service={} port={}", pmi::escape(name),
                                    pmi::escape(port)))
        .is_success();
  }
  bool unpublish_name(const std::string& name) override {
    return send_request("cmd=unpublish_name service=" + pmi::escape(name)).is_success();
  }
  std::optional<std::string> lookup_name(const std::string& name) override {
    const pmi::Reply reply = send_request("cmd=lookup_name service=" + pmi::escape(name));
    return reply.is_success() ? pmi::unescape(reply.get_text("port")) : std::nullopt;
  }

 private:
  static std::string make_chunk_key(int rank, std::string_view key, std::size_t start) {
    return format_text("{}-{}-{}", rank, pmi::escape(key), start / max_chunk_bytes);
  }

  static std::string format_spawn_request(const Command& command, const std::string& port,
                                          std::size_t position, std::size_t total) {
    std::string request = "mcmd=spawn\n";
    const auto add = [&](const std::string& name, const auto& value) {
      request += format_text("{}={}\n", name, value);
    };
    std::vector<std::string> words{command.directory,
                                   format_text("{}={}", appnum_variable, position - 1)};
    words.insert(words.end(), command.variables.begin(), command.variables.end());
    words.emplace_back("--");
    words.insert(words.end(), command.arguments.begin(), command.arguments.end());
    add("nprocs", command.rank_count);
    add("execname", get_mpiexec_path());
    add("totspawns", total);
    add("spawnssofar", position);
    add("argcnt", 2);
    add("arg1", become_option);
    add("arg2", pmi::join_words(words));
    add("preput_num", 1);
    add("preput_key_0", parent_key);
    add("preput_val_0", pmi::escape(port));
    add("info_num", command.host.empty() ? 0 : 1);
    if (!command.host.empty()) {
      add("info_key_0", "host");
      add("info_val_0", command.host);
    }
    return request + "endcmd";
  }

  void use_inherited_socket() {
    const int fd = parse_variable("PMI_FD");
    if (!is_socket(fd)) {
      fail(ErrorClass::other,
           "the launcher's socket (PMI_FD={}) is closed; a wrapper must leave it open", fd);
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    socket_ = os::Fd(fd);
    placement_.rank = parse_variable("PMI_RANK");
    placement_.size = parse_variable("PMI_SIZE");
  }

  // Hydra's -pmi-port.
  void connect_to_port(const std::string& address) {
    const std::size_t colon = address.rfind(':');
    socket_ = os::connect_tcp(address.substr(0, colon), address.substr(colon + 1));
    if (!socket_) {
      fail_with_errno(ErrorClass::other, "cannot reach the launcher at PMI_PORT=" + address);
    }
    send_checked_request(format_text("cmd=initack pmiid={}", parse_variable("PMI_ID")));
    placement_.size = read_reply().get_number("size");
    placement_.rank = read_reply().get_number("rank");
    read_reply().get_number("debug");
  }

  void send_line(const std::string& request) const {
    const std::string line = request + "\n";
    for (std::string_view unsent = line; !unsent.empty();) {
      const ssize_t sent =
          TEMP_FAILURE_RETRY(send(socket_.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL));
      if (sent < 0) fail_with_errno(ErrorClass::other, "cannot write to the launcher");
      unsent.remove_prefix(sent);
    }
  }

  pmi::Reply read_reply() {
    constexpr std::size_t max_reply_bytes = 1 << 20;
    std::size_t end = 0;
    while ((end = pmi::get_reply_length(unread_)) == 0) {
      std::array<char, 2048> chunk;
      const ssize_t length = TEMP_FAILURE_RETRY(read(socket_.get(), chunk.data(), chunk.size()));
      if (length <= 0) fail(ErrorClass::other, "the launcher closed its PMI connection");
      unread_.append(chunk.data(), length);
      if (unread_.size() > max_reply_bytes) {
        fail(ErrorClass::other, "the launcher's PMI reply has no end");
      }
    }
    pmi::Reply reply(std::string_view(unread_).substr(0, end - 1));
    unread_.erase(0, end);
    return reply;
  }

  pmi::Reply send_request(const std::string& request) {
    if (request.size() > max_request_bytes) {
      fail(ErrorClass::arg, "a name or port is too long: the launcher takes {} bytes, not {}",
           max_request_bytes, request.size());
    }
    const std::scoped_lock lock(mutex_);
    send_line(request);
    return read_reply();
  }

  pmi::Reply send_checked_request(const std::string& request) {
    pmi::Reply reply = send_request(request);
    if (!reply.is_success()) {
      fail(ErrorClass::other, "the launcher refused the PMI request {}",
           os::split_text(request, " ")[0]);
    }
    return reply;
  }

  std::optional<std::string> try_get_value(const std::string& key) {
    const pmi::Reply reply = send_request(format_text("cmd=get kvsname={} key={}", kvs_name_, key));
    return reply.is_success() ? std::optional(reply.get_text("value")) : std::nullopt;
  }

  void finalize_client() override { send_request("cmd=finalize"); }

  // Without the lock, which a thread in a fence may hold for ever. No reply comes.
  void request_abort(int status) override {
    send_line(format_text("cmd=abort exitcode={}", status));
  }

  std::mutex mutex_;
  os::Fd socket_;
  std::string unread_;
  std::string kvs_name_;
};

}  // namespace

std::unique_ptr<Job> join_pmi() {
  if (!std::getenv("PMI_FD") && !std::getenv("PMI_PORT")) return nullptr;
  const bool is_inherited = is_child_of_rank({"PMI_FD", "PMI_RANK", "PMI_PORT", "PMI_ID"});
  // A rank closes its socket on exec, so an open one comes from a launcher that the rank started.
  if (is_inherited && !(std::getenv("PMI_FD") && is_socket(parse_variable("PMI_FD")))) {
    return create_singleton_job();
  }
  return std::make_unique<PmiJob>();
}

}  // namespace dunlin::boot
