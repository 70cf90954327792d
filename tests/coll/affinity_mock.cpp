// Preloaded, it makes mpiexec count 32 CPUs, so that ranks on a small host take the paths for one
// core each. The ranks themselves see the real affinity.
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
extern "C" [[gnu::visibility("default")]] int sched_getaffinity(pid_t pid, std::size_t size,
                                                                cpu_set_t* mask) noexcept {
  constexpr std::size_t mock_cpu_count = 32;
  std::memset(mask, 0, size);
  if (std::string_view(program_invocation_short_name) != "mpiexec") {
    return syscall(SYS_sched_getaffinity, pid, size, mask) < 0 ? -1 : 0;
  }
  std::memset(mask, 0xff, mock_cpu_count / 8);
  return 0;
}
