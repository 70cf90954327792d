#include "mpiexec/foreign_mpi.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "boot/launcher_protocol.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

// If a wrapper closes the socket, the program is unlikely to reuse a descriptor this high.
constexpr rlim_t preferred_fd = 900;

}  // namespace

ForeignMpiDetector::ForeignMpiDetector() {
  std::array<int, 2> socket_fds{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_fds.data()) != 0) {
    fail_with_errno(ErrorClass::other, "socketpair");
  }
  launcher_socket_ = os::Fd(socket_fds[0]);
  const os::Fd original(socket_fds[1]);
  const int enabled = 1;
  setsockopt(launcher_socket_.get(), SOL_SOCKET, SO_PASSCRED, &enabled, sizeof enabled);
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  rank_socket_ =
      os::Fd(fcntl(original.get(), F_DUPFD, std::min(preferred_fd, file_limit.rlim_cur - 1)));
  if (rank_socket_.get() < 0) fail_with_errno(ErrorClass::other, "F_DUPFD (see ulimit -n)");
}

void ForeignMpiDetector::add_variables(Program& program) const {
  if (is_setting_enabled(program, "DUNLIN_TASK_FARM")) return;
  ArgumentList& variables = program.variables;
  // With the leading zero, no PMI_FD of a launcher that a rank starts has the same text.
  variables.push_back(format_text("PMI_FD=0{}", rank_socket_.get()));
  variables.push_back(format_text("{}=0{}", boot::detector_variable, rank_socket_.get()));
  // Open MPI does not use PMI. It aborts on an unknown component, and prints the component's name.
  variables.emplace_back("OMPI_MCA_pml=this-program-has-loaded-Open-MPI-instead-of-Dunlin");
}

std::string ForeignMpiDetector::describe_foreign_process() const {
  std::array<char, 4096> request;
  iovec data{request.data(), request.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  ucred credentials{};
  if (recvmsg(launcher_socket_.get(), &message, MSG_DONTWAIT) > 0 && CMSG_FIRSTHDR(&message)) {
    std::memcpy(&credentials, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof credentials);
  }
  std::string name =
      os::read_text_file(format_text("/proc/{}/comm", credentials.pid)).value_or("a rank\n");
  name.pop_back();
  return format_text(
      "{} (process {}) has loaded another MPI library than Dunlin, so its ranks cannot find each "
      "other. It is linked statically, DUNLIN_REDIRECT is 0, or a wrapper drops LD_AUDIT. Correct "
      "that, use that library's mpiexec, or set DUNLIN_TASK_FARM=1 to run jobs of one rank",
      name, credentials.pid);
}

}  // namespace dunlin::mpiexec
