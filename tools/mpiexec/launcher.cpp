#include "mpiexec/launcher.hpp"

#include "mpiexec/gpus.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <print>

#include "base/version.hpp"
#include "mpiexec/hosts.hpp"
#include "mpiexec/process.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

constexpr double check_interval_seconds = 0.25;
constexpr std::size_t max_client_count = 4;

// Blocks the signals that the launcher handles, and returns a signalfd for them.
os::Fd create_signal_fd(sigset_t& original_mask) {
  sigset_t handled_signals;
  sigemptyset(&handled_signals);
  for (const int number :
       {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGTSTP, SIGCONT}) {
    sigaddset(&handled_signals, number);
  }
  struct sigaction hangup_action{};
  sigaction(SIGHUP, nullptr, &hangup_action);
  if (hangup_action.sa_handler != SIG_IGN) sigaddset(&handled_signals, SIGHUP);  // not under nohup
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &handled_signals, &original_mask);
  const int fd = signalfd(-1, &handled_signals, SFD_CLOEXEC | SFD_NONBLOCK);
  if (fd < 0) fail_with_errno(ErrorClass::other, "signalfd");
  return os::Fd(fd);
}

}  // namespace

int get_exit_status(const Error& error) {
  if (error.error_class == ErrorClass::no_such_file) return 127;
  return error.error_class == ErrorClass::spawn ? 126 : 2;
}

Launcher::Launcher(Options options, ArgumentList cores_by_rank)
    : options_(std::move(options)),
      cores_by_rank_(std::move(cores_by_rank)),
      signal_fd_(create_signal_fd(original_mask_)),
      cpu_count_(
          std::min(static_cast<int>(topo::get_allowed_cpus().count()), topo::get_cpu_quota())),
      next_check_time_(make_deadline(check_interval_seconds)) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // reparents the ranks' orphans, so that they can be found
  if (options_.timeout_seconds > 0) timeout_deadline_ = make_deadline(options_.timeout_seconds);
}

void Launcher::start_job(const std::vector<Program>& programs, const std::string& parent_port) {
  std::vector<Executable> executables;
  int size = 0;
  for (const Program& program : programs) size += program.rank_count;
  for (Program program : programs) {
    if (size > 1) foreign_mpi_.add_variables(program);
    executables.emplace_back(program);
  }
  // Spawned ranks are unbound, since all CPUs are assigned.
  const std::vector<topo::CpuSet> plan =
      parent_port.empty()
          ? plan_cpus(options_, size, cores_by_rank_, &cpu_claims_)
          : plan_cpus({.programs = programs, .binding = {.bind_to = topo::ObjectType::machine}},
                      size, {}, nullptr);
  bool has_warned = topo::is_topology_synthetic();
  const topo::CpuSet allowed = topo::get_allowed_cpus();
  const ArgumentList gpus =
      options_.gpus_per_rank > 0 ? assign_gpus(plan, options_.gpus_per_rank) : ArgumentList();
  const int total_process_count =
      static_cast<int>(running_slots_.size()) + (singleton_socket_ ? 1 : 0) + size;
  Job& job = jobs_.emplace_back(
      Job{static_cast<int>(jobs_.size()), size, total_process_count, plan, parent_port, programs});
  const os::Fd null_input(open("/dev/null", O_RDONLY | O_CLOEXEC));

  for (int appnum = 0, rank = 0; appnum < std::ssize(programs); ++appnum) {
    for (const int end = rank + programs[appnum].rank_count; rank < end; ++rank) {
      const RankIdentity identity{job.index, rank, size, rank, size};
      const std::array<os::Fd, 2> output = output_.add_rank(options_.output, identity);
      const bool reads_input = std::cmp_equal(slots_.size(), options_.stdin_rank);
      Executable::LaunchParams launch_params{
          .variables = make_rank_variables(identity),
          .streams = {reads_input ? STDIN_FILENO : null_input.get(), output[0].get(),
                      output[1].get()},
          .signal_mask = original_mask_};
      launch_params.variables.append_range(
          ArgumentList{format_text("{}={}", boot::socket_variable, listener_.get_name()),
                       format_text("{}={}", boot::slot_variable, slots_.size()),
                       format_text("OMPI_UNIVERSE_SIZE={}", get_universe_size(job))});
      has_warned = has_warned || warn_of_oversubscribed_threads(programs[appnum], rank, plan[rank]);
      if (!topo::is_topology_synthetic() && plan[rank] != allowed) launch_params.cpus = plan[rank];
      if (options_.should_report_bindings) {
        std::print(stderr, "mpiexec: rank {} runs on CPUs {}{}\n", rank,
                   topo::to_string(plan[rank]), gpus.empty() ? "" : " and GPUs " + gpus[rank]);
      }
      if (!gpus.empty())
        launch_params.variables.push_back(format_text("{}={}", visible_gpus_variable, gpus[rank]));
      const pid_t child = executables[appnum].launch(launch_params);
      running_slots_[child] = &slots_.emplace_back(RankSlot{&job, rank, appnum, child});
      ++job.running_count;
    }
  }
  output_.start_relay();
}

void Launcher::adopt_singleton(const char* socket) {
  singleton_socket_ = os::LocalSocket::connect(socket);
  auto reply = singleton_socket_ && singleton_socket_->send_message({listener_.get_name()})
                   ? singleton_socket_->receive_message()
                   : std::nullopt;
  if (!reply) fail(ErrorClass::other, "cannot reach the program that started mpiexec");
  ancestor_pid_ = singleton_socket_->get_peer_pid();
  Job& job = jobs_.emplace_back(Job{.size = 1, .programs = {{.command = {"the parent"}}}});
  job.worlds.emplace_back(std::move(reply->descriptors.at(0)));
  slots_.push_back({.job = &job, .mpi_pid = ancestor_pid_, .join_count = 1});
}

// The children inherit their parent's variables.
void Launcher::spawn_job(const RankSlot& parent, const os::Fields& request) {
  if (kill_deadline_ || parent.job->kill_deadline) {
    fail(ErrorClass::spawn, "the job is terminating");
  }
  std::vector<Program> programs;
  for (std::size_t i = 4; i < request.size(); ++i) {
    const os::Fields fields = os::unpack_fields(request[i]).value_or(os::Fields());
    Program& program = programs.emplace_back(parent.job->programs[parent.appnum]);
    program.command = {fields.at(4)};
    program.command.insert(program.command.end(), fields.begin() + 5, fields.end());
    program.rank_count = std::stoi(fields[0]);
    program.directory = fields[1];
    if (!fields[2].empty() && !is_local_host(fields[2])) {
      fail(ErrorClass::spawn, "mpiexec cannot spawn on {}; start the job with --hosts", fields[2]);
    }
    for (const std::string& variable : os::unpack_fields(fields[3]).value_or(os::Fields())) {
      program.variables.push_back(variable);
    }
  }
  const std::size_t first_slot_index = slots_.size();
  try {
    start_job(programs, request.at(3));
  } catch (const Error&) {
    // The parent may continue, so kill the started children without reporting a failure.
    for (; slots_.size() > first_slot_index; slots_.pop_back()) {
      kill(slots_.back().child_pid, SIGKILL);
      running_slots_.erase(slots_.back().child_pid);
      --slots_.back().job->running_count;
    }
    output_.start_relay();
    throw;
  }
}

int Launcher::get_universe_size(const Job& job) const {
  return std::max(options_.universe_size > 0 ? options_.universe_size : cpu_count_,
                  job.total_process_count);
}

void Launcher::handle_join(const os::LocalSocket& client, RankSlot& slot, int ranks_per_node) {
  if (slot.join_count > 0 && !slot.get_world().has_exited(slot.rank)) {
    client.send_message({"alone"});
    return;
  }
  if (slot.is_active()) {
    fail_job(*slot.job, 1, slot.describe() + " terminated without calling MPI_Finalize");
  }
  Job& job = *slot.job;
  if (slot.join_count == job.worlds.size()) job.worlds.emplace_back(job.cpus);
  ++slot.join_count;
  slot.mpi_pid = client.get_peer_pid();
  slot.get_world().admit_rank(
      client,
      {.rank = slot.rank,
       .size = job.size,
       .appnum = slot.appnum,
       .universe_size = get_universe_size(job),
       .ancestor = ancestor_pid_,
       .is_oversubscribed = job.total_process_count > cpu_count_},
      ranks_per_node, {liveness_listener_.get_name(), slot.join_count == 1 ? job.parent_port : ""});
}

void Launcher::handle_request(const os::LocalSocket& client) try {
  const std::optional<os::LocalSocket::Message> message = client.receive_message();
  if (!message) return;
  const os::Fields& request = message->fields;
  if (request.at(0) != get_version()) {
    fail(ErrorClass::other, "the program runs on Dunlin {}, but mpiexec is from Dunlin {}",
         request[0], get_version());
  }
  RankSlot& slot = slots_.at(std::stoi(request.at(1)));
  const std::string& command = request.at(2);
  if (command == "join") return handle_join(client, slot, std::stoi(request.at(3)));

  os::Fields reply{"ok"};
  if (command == "put") {
    slot.get_world().put_value(slot.rank, request.at(3), request.at(4));
  } else if (command == "get") {
    reply.push_back(slot.get_world().get_value(std::stoi(request.at(3)), request.at(4)));
  } else if (command == "spawn") {
    spawn_job(slot, request);
  } else if (command == "temporary") {
    temporary_files_.add(request.at(3));
  } else if (command == "profile") {
    profiles_.try_emplace(slot.job->index, request.at(3), request.at(4))
        .first->second.add_rank(slot.rank, request.at(5), request.at(6));
  } else if (command == "abort") {
    if (singleton_socket_ && slot.job->index == 0) singleton_socket_.reset();  // it exits by itself
    fail_job(*slot.job, std::stoi(request.at(3)),
             format_text("{} aborted the job with status {}", slot.describe(), request[3]));
  } else {
    fail(ErrorClass::intern, "mpiexec received the unknown request \"{}\"", command);
  }
  client.send_message(reply);
} catch (const Error& error) {
  client.send_message({"error", error.message});
} catch (const std::logic_error&) {
  client.send_message(
      {"error", "mpiexec received a malformed request; are DUNLIN_JOB_ variables set manually?"});
}

void Launcher::wait_for_events() {
  std::vector<pollfd> poll_fds;
  for (const os::LocalSocket& client : clients_) poll_fds.push_back({client.get_fd(), POLLIN, 0});
  poll_fds.push_back({clients_.size() < max_client_count ? listener_.get_fd() : -1, POLLIN, 0});
  poll_fds.push_back({singleton_socket_ ? singleton_socket_->get_fd() : -1, POLLIN, 0});
  poll_fds.push_back({foreign_mpi_.get_launcher_fd(), POLLIN, 0});
  poll_fds.push_back({signal_fd_.get(), POLLIN, 0});
  const Clock::duration timeout =
      std::min({next_check_time_, timeout_deadline_, kill_deadline_.value_or(next_check_time_)}) -
      Clock::now();
  poll(poll_fds.data(), poll_fds.size(),
       std::clamp<long>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), 0, 1000));

  if (poll_fds[clients_.size() + 1].revents != 0) handle_singleton_exit();
  if (poll_fds[clients_.size() + 2].revents != 0) {
    terminate_all_jobs(1, foreign_mpi_.describe_foreign_process());
  }
  const bool has_new_client = poll_fds[clients_.size()].revents != 0;
  for (std::size_t i = clients_.size(); i-- > 0;) {
    if (poll_fds[i].revents == 0) continue;
    handle_request(clients_[i]);
    clients_.erase(clients_.begin() + i);
  }
  if (has_new_client) {
    if (std::optional<os::LocalSocket> client = listener_.accept()) {
      clients_.push_back(std::move(*client));
    }
  }
  if (poll_fds.back().revents != 0) handle_signals();
}

int Launcher::run() {
  try {
    if (const char* socket = std::getenv(boot::adopt_variable)) {
      adopt_singleton(socket);
    } else {
      start_job(options_.programs);
    }
    // Background processes survive a successful job, and are killed after a failed one.
    const auto should_continue = [&] {
      const bool has_children = reap_children();
      return kill_deadline_ ? has_children && Clock::now() < *kill_deadline_
                            : singleton_socket_ || !running_slots_.empty();
    };
    while (should_continue()) {
      wait_for_events();
      if (Clock::now() >= timeout_deadline_) {
        terminate_all_jobs(
            124, format_text("the job exceeded its timeout of {} s", options_.timeout_seconds));
        timeout_deadline_ = Clock::time_point::max();
      }
      if (Clock::now() >= next_check_time_) {
        check_ranks();
        next_check_time_ = make_deadline(check_interval_seconds);
      }
    }
  } catch (const Error& error) {
    terminate_all_jobs(get_exit_status(error), error.message);
  } catch (const std::exception& error) {
    terminate_all_jobs(1, error.what());
  }
  if (kill_deadline_) kill_descendants();
  if (exit_status_ == 0 && first_tolerated_status_ != 0 && !has_survivor_)
    record_failure(first_tolerated_status_, "every rank has failed");
  temporary_files_.remove_all();

  // Only the reader of the output can still block the launcher; a signal may interrupt that.
  handle_signals();
  sigaddset(&original_mask_, SIGPIPE);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  for (auto& [job_index, profile] : profiles_) exit_message_.insert(0, profile.finish());
  if (const int error = output_.finish(exit_message_)) {
    std::print(stderr, "mpiexec: the job's output is incomplete: {}\n", std::strerror(error));
    if (exit_status_ == 0) exit_status_ = 1;
  }
  if (singleton_socket_ && kill_deadline_) kill(singleton_socket_->get_peer_pid(), SIGKILL);
  return exit_status_;
}

}  // namespace dunlin::mpiexec
