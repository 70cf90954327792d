// Unix sockets between processes of one user on one host. They use the abstract namespace, so they
// create no file.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.hpp"

namespace dunlin::os {

// Cryptographically secure random bits from the kernel.
std::uint64_t generate_random_bits();

using Fields = std::vector<std::string>;

// Length-prefixed encoding of binary fields. `unpack_fields` returns nullopt for malformed input.
std::string pack_fields(const Fields& fields);
std::optional<Fields> unpack_fields(std::string_view packed);

class LocalSocket {
 public:
  struct Message {
    Fields fields;
    std::vector<Fd> descriptors;
  };

  // Returns nullopt, with errno set, if no process of this user or of root listens under `name`.
  // `flags` may contain SOCK_NONBLOCK.
  static std::optional<LocalSocket> connect(std::string_view name, int flags = 0);

  // Both block, and return false or nullopt if the peer has closed the connection.
  bool send_message(const Fields& fields, std::span<const int> descriptors = {}) const;
  std::optional<Message> receive_message() const;

  int get_fd() const { return fd_.get(); }
  Fd release() && { return std::move(fd_); }
  pid_t get_peer_pid() const { return peer_pid_; }

 private:
  friend class LocalListener;
  LocalSocket(Fd fd, pid_t peer) : fd_(std::move(fd)), peer_pid_(peer) {}

  Fd fd_;
  pid_t peer_pid_;
};

class LocalListener {
 public:
  // Listens on a new random name, or on `name`.
  LocalListener();
  explicit LocalListener(std::string name);

  // The next pending connection, if any. Connections from other users are closed.
  std::optional<LocalSocket> accept() const;

  const std::string& get_name() const { return name_; }
  int get_fd() const { return fd_.get(); }

 private:
  std::string name_;
  Fd fd_;
};

}  // namespace dunlin::os
