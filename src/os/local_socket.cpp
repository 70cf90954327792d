#include "os/local_socket.hpp"

#include <sched.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "base/error.hpp"

namespace dunlin::os {
namespace {

using Length = std::uint32_t;
constexpr std::size_t max_descriptor_count = 4;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(max_descriptor_count * sizeof(int))> bytes{};
};

struct Address {
  explicit Address(std::string_view name) {
    const std::size_t copied = name.copy(&local.sun_path[1], sizeof local.sun_path - 1);
    length = offsetof(sockaddr_un, sun_path) + 1 + copied;
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&local); }

  sockaddr_un local{.sun_family = AF_UNIX};
  socklen_t length;
};

Fd create_socket(int flags) {
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
  if (fd < 0) fail_with_errno(ErrorClass::other, "cannot create a Unix socket");
  return Fd(fd);
}

std::optional<pid_t> get_trusted_peer_pid(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid == geteuid() || peer.uid == 0) return peer.pid;
  errno = EACCES;
  return std::nullopt;
}

bool receive_exactly(int fd, void* data, std::size_t size, std::vector<Fd>& descriptors) {
  for (iovec remaining{data, size}; remaining.iov_len > 0;) {
    ControlBuffer control;
    msghdr message{.msg_iov = &remaining,
                   .msg_iovlen = 1,
                   .msg_control = &control,
                   .msg_controllen = sizeof control};
    const ssize_t received = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return false;
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
      std::array<int, max_descriptor_count> fds{};
      const std::size_t bytes = header->cmsg_len - CMSG_LEN(0);
      std::memcpy(fds.data(), CMSG_DATA(header), bytes);
      for (std::size_t i = 0; i < bytes / sizeof(int); ++i) descriptors.emplace_back(fds[i]);
    }
    if (message.msg_flags & MSG_CTRUNC) {
      fail(ErrorClass::other,
           "cannot receive a file descriptor: too many are open; raise ulimit -n");
    }
    remaining = {static_cast<char*>(remaining.iov_base) + received, remaining.iov_len - received};
  }
  return true;
}

}  // namespace

std::uint64_t generate_random_bits() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) fail_with_errno(ErrorClass::other, "getentropy");
  return bits;
}

std::string pack_fields(const Fields& fields) {
  std::string packed;
  for (const std::string& field : fields) {
    const auto length = static_cast<Length>(field.size());
    packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(field);
  }
  return packed;
}

std::optional<Fields> unpack_fields(std::string_view packed) {
  Fields fields;
  while (!packed.empty()) {
    Length length = 0;
    if (packed.size() < sizeof length) return std::nullopt;
    std::memcpy(&length, packed.data(), sizeof length);
    packed.remove_prefix(sizeof length);
    if (packed.size() < length) return std::nullopt;
    fields.emplace_back(packed.substr(0, length));
    packed.remove_prefix(length);
  }
  return fields;
}

std::optional<LocalSocket> LocalSocket::connect(std::string_view name, int flags) {
  Fd fd = create_socket(flags);
  const Address address(name);
  if (TEMP_FAILURE_RETRY(::connect(fd.get(), address.get(), address.length)) != 0) {
    return std::nullopt;
  }
  const std::optional<pid_t> peer = get_trusted_peer_pid(fd.get());
  if (!peer) return std::nullopt;
  return LocalSocket(std::move(fd), *peer);
}

bool LocalSocket::send_message(const Fields& fields, std::span<const int> descriptors) const {
  std::string frame = pack_fields({pack_fields(fields)});
  iovec remaining{frame.data(), frame.size()};
  msghdr message{.msg_iov = &remaining, .msg_iovlen = 1};
  ControlBuffer control;
  if (!descriptors.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  while (remaining.iov_len > 0) {
    const ssize_t sent = sendmsg(get_fd(), &message, MSG_NOSIGNAL);
    if (sent >= 0) {
      remaining = {static_cast<char*>(remaining.iov_base) + sent, remaining.iov_len - sent};
      message.msg_controllen = 0;
    } else if (errno == ETOOMANYREFS) {
      sched_yield();  // descriptors in flight count against ulimit -n, until they are received
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::optional<LocalSocket::Message> LocalSocket::receive_message() const {
  constexpr Length max_message_bytes = 64 << 20;
  Message message;
  Length length = 0;
  if (!receive_exactly(get_fd(), &length, sizeof length, message.descriptors) ||
      length > max_message_bytes) {
    return std::nullopt;
  }
  std::string packed(length, '\0');
  if (!receive_exactly(get_fd(), packed.data(), length, message.descriptors)) return std::nullopt;
  std::optional<Fields> fields = unpack_fields(packed);
  if (!fields) return std::nullopt;
  message.fields = std::move(*fields);
  return message;
}

LocalListener::LocalListener()
    : LocalListener(format_text("dunlin-{:016x}", generate_random_bits())) {}

LocalListener::LocalListener(std::string name)
    : name_(std::move(name)), fd_(create_socket(SOCK_NONBLOCK)) {
  const Address address(name_);
  if (bind(get_fd(), address.get(), address.length) != 0 || listen(get_fd(), SOMAXCONN) != 0) {
    fail_with_errno(ErrorClass::other, format_text("cannot listen on the Unix socket {}", name_));
  }
}

std::optional<LocalSocket> LocalListener::accept() const {
  for (;;) {
    const int accepted = accept4(get_fd(), nullptr, nullptr, SOCK_CLOEXEC);
    if (accepted < 0) {
      if (errno == EAGAIN) return std::nullopt;
      if (errno == EINTR || errno == ECONNABORTED) continue;
      fail_with_errno(ErrorClass::other, "cannot accept a local connection");
    }
    Fd connection(accepted);
    if (const auto peer = get_trusted_peer_pid(accepted)) {
      return LocalSocket(std::move(connection), *peer);
    }
  }
}

}  // namespace dunlin::os
