#include "os/descriptor_relay.hpp"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <system_error>

#include "os/signal_blocked_thread.hpp"

namespace dunlin::os {

bool DescriptorRelay::try_watch_once(int fd) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable() && !try_start_thread()) return false;
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = fd}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) == 0 ||
         epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

bool DescriptorRelay::try_start_thread() try {
  epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  stop_event_ = Fd(eventfd(0, EFD_CLOEXEC));
  epoll_event event{.events = EPOLLIN, .data = {.fd = stop_event_.get()}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_event_.get(), &event) != 0) return false;
  thread_ = start_signal_blocked_thread([this] { run_loop(); });
  return true;
} catch (const std::system_error&) {
  return false;
}

void DescriptorRelay::stop_thread() {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) return;
  eventfd_write(stop_event_.get(), 1);
  thread_.join();
  epoll_ = {};
  stop_event_ = {};
}

void DescriptorRelay::run_loop() const {
  pthread_setname_np(pthread_self(), name_);
  for (epoll_event event{};;) {
    if (epoll_wait(epoll_.get(), &event, 1, -1) <= 0) continue;
    if (event.data.fd == stop_event_.get()) return;
    handle_event_();
  }
}

}  // namespace dunlin::os
