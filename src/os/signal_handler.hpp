#pragma once

#include <csignal>

namespace dunlin::os {

// Only if `signal` has its default disposition, so that no handler of the program is replaced.
inline bool try_install_signal_handler(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return false;
  action.sa_handler = handler;
  action.sa_flags = flags;
  return sigaction(signal, &action, nullptr) == 0;
}

}  // namespace dunlin::os
