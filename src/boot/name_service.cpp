// The host's name service has no server. A publisher listens on a socket that is named after the
// service, so the kernel rejects a second one, and a thread sends the port name to each client.
#include "boot/name_service.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "os/local_socket.hpp"
#include "os/signal_blocked_thread.hpp"

namespace dunlin::boot {
namespace {

std::string make_socket_name(const std::string& name) {
  return format_text("dunlin-name-{}-{:016x}", geteuid(), std::hash<std::string>()(name));
}

class Publication {
 public:
  Publication(const std::string& name, const std::string& port)
      : listener_(make_socket_name(name)),
        server_(
            os::start_signal_blocked_thread([this, name, port] { serve_lookups({name, port}); })) {}
  ~Publication() {
    shutdown(listener_.get_fd(), SHUT_RDWR);
    server_.join();
  }

 private:
  void serve_lookups(const os::Fields& reply) const {
    for (pollfd listener_poll{listener_.get_fd(), POLLIN, 0};
         (listener_poll.revents & POLLHUP) == 0;) {
      try {
        if (const auto client = listener_.accept()) client->send_message(reply);
      } catch (const Error&) {
        usleep(10'000);  // out of descriptors; the client waits
      }
      poll(&listener_poll, 1, -1);
    }
  }

  os::LocalListener listener_;
  std::thread server_;
};

class HostNameService final : public NameService {
 public:
  bool publish_name(const std::string& name, const std::string& port) override {
    const std::scoped_lock lock(mutex_);
    if (lookup_name(name)) return false;
    return published_.try_emplace(name, name, port).second;
  }

  bool unpublish_name(const std::string& name) override {
    const std::scoped_lock lock(mutex_);
    return published_.erase(name) > 0;
  }

  std::optional<std::string> lookup_name(const std::string& name) override {
    const auto publisher = os::LocalSocket::connect(make_socket_name(name));
    const auto reply = publisher ? publisher->receive_message() : std::nullopt;
    if (!reply || reply->fields.size() != 2 || reply->fields[0] != name) return std::nullopt;
    return reply->fields[1];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Publication> published_;
};

}  // namespace

NameService& get_host_name_service() {
  static NoDestructor<HostNameService> names;
  return *names;
}

}  // namespace dunlin::boot
