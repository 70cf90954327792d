#include "spawn/leader_socket.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "engine/progress/wait.hpp"
#include "engine/runtime.hpp"

namespace dunlin::spawn {
namespace {

struct Header {
  std::array<char, 8> magic = {'d', 'u', 'n', 'l', 'i', 'n', '/', '2'};
  std::uint64_t length = 0;
};

bool is_broken(ssize_t result) {
  return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace

bool poll_with_progress(std::span<pollfd> sockets) {
  Vci& vci = get_runtime().get_vci(0);
  const bool made_progress = vci.progress() || get_runtime().progress_other_vcis(&vci);
  if (!made_progress) poll_once(vci);  // which lets diagnostics see this wait
  return ::poll(sockets.data(), sockets.size(), made_progress ? 0 : 1) > 0;
}

std::optional<std::string> exchange_handshake(int socket, std::string_view local_data) {
  Header header{.length = local_data.size()};
  const std::string frame =
      std::string(reinterpret_cast<char*>(&header), sizeof header).append(local_data);
  std::string remote_data;
  std::size_t expected_bytes = sizeof header;
  for (std::string_view unsent = frame; !unsent.empty() || remote_data.size() < expected_bytes;) {
    const std::size_t missing_bytes = expected_bytes - remote_data.size();
    pollfd ready{socket,
                 static_cast<short>((unsent.empty() ? 0 : POLLOUT) | (missing_bytes ? POLLIN : 0))};
    if (!poll_with_progress({&ready, 1})) continue;
    if (!unsent.empty()) {
      const ssize_t sent =
          ::send(socket, unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (is_broken(sent)) return std::nullopt;
      unsent.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    if (missing_bytes == 0) continue;
    std::array<char, 16_KiB> chunk;
    const ssize_t received =
        recv(socket, chunk.data(), std::min(missing_bytes, chunk.size()), MSG_DONTWAIT);
    if (is_broken(received)) return std::nullopt;
    remote_data.append(chunk.data(), std::max<ssize_t>(received, 0));
    if (remote_data.size() == sizeof header) {
      std::memcpy(static_cast<void*>(&header), remote_data.data(), sizeof header);
      if (header.magic != Header().magic || header.length > 1_GiB) return std::nullopt;
      expected_bytes = sizeof header + header.length;
    }
  }
  return remote_data.substr(sizeof header);
}

}  // namespace dunlin::spawn
