#include "os/event_count.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace dunlin::os {

void EventCount::commit_wait(std::uint32_t wait_key, Nanoseconds timeout) {
  const timespec relative_timeout{timeout / second, timeout % second};
  syscall(SYS_futex, &word_, FUTEX_WAIT, wait_key, &relative_timeout, nullptr, 0);
}

void EventCount::wake_waiters(std::uint32_t word) {
  if (word_.compare_exchange_strong(word, word + 1, std::memory_order_release)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace dunlin::os
