#include "os/tcp.hpp"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <cerrno>
#include <memory>

namespace dunlin::os {

Fd connect_tcp(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &addresses) != 0) {
    errno = EHOSTUNREACH;
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(addresses, freeaddrinfo);
  for (const addrinfo* address = addresses; address; address = address->ai_next) {
    Fd fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval timeout{.tv_sec = 3};
    setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (TEMP_FAILURE_RETRY(connect(fd.get(), address->ai_addr, address->ai_addrlen)) == 0) {
      return fd;
    }
    if (errno == EINPROGRESS) errno = ETIMEDOUT;
  }
  return {};
}

std::string get_host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace dunlin::os
