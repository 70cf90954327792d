#pragma once

#include <sys/epoll.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/error.hpp"
#include "os/fd.hpp"

namespace dunlin::os {

// Descriptors that are polled together, level-triggered. Remove one before closing it: a forked
// child's copy would keep it in the set.
class EpollSet {
 public:
  EpollSet() : fd_(epoll_create1(EPOLL_CLOEXEC)) {
    if (!fd_) fail_with_errno(ErrorClass::other, "epoll_create1");
  }

  // Readable while any member is ready.
  int get_fd() const { return fd_.get(); }

  void add(int fd, std::uint32_t events, void* owner) { control(EPOLL_CTL_ADD, fd, events, owner); }
  void modify(int fd, std::uint32_t events, void* owner) {
    control(EPOLL_CTL_MOD, fd, events, owner);
  }
  void remove(int fd) { control(EPOLL_CTL_DEL, fd, 0, nullptr); }

  // Returns the filled prefix of `events`, without blocking.
  std::span<epoll_event> poll(std::span<epoll_event> events) {
    return events.first(std::max(epoll_wait(fd_.get(), events.data(), events.size(), 0), 0));
  }

 private:
  void control(int operation, int fd, std::uint32_t events, void* owner) {
    epoll_event event{.events = events, .data = {.ptr = owner}};
    if (epoll_ctl(fd_.get(), operation, fd, &event) != 0) {
      fail_with_errno(ErrorClass::other, "epoll_ctl");
    }
  }

  Fd fd_;
};

}  // namespace dunlin::os
