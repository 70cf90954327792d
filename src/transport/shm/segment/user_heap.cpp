#include "transport/shm/segment/user_heap.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "os/shared_file.hpp"

namespace dunlin::shm {

UserHeap::UserHeap(SharedSegment& segment)
    : segment_(segment),
      heap_(segment, Heap::CoreDump::include),
      shared_window_heap_(segment, Heap::CoreDump::include) {
  static UserHeap* const instance = this;
  pthread_atfork([] { instance->prepare_fork(); }, [] { instance->finish_fork_in_parent(); },
                 [] { instance->finish_fork_in_child(); });
}

// Each local rank may map the arenas of all others, which together get an eighth of its limit.
std::byte* UserHeap::allocate(Bytes size, Bytes alignment) {
  const auto get_max_bytes = [this] {
    return os::get_address_space_limit().value_or(SIZE_MAX) / 8 / segment_.get_rank_count();
  };
  std::byte* start = heap_.try_allocate(size, alignment, get_max_bytes);
  return start ? start : allocate_private(size, alignment);
}

std::byte* UserHeap::allocate_private(Bytes size, Bytes alignment) {
  void* start = nullptr;
  errno = posix_memalign(&start, std::max(alignment, false_sharing_size), std::max<Bytes>(size, 1));
  if (errno != 0) {
    fail_with_errno(ErrorClass::no_mem,
                    format_text("cannot allocate {} bytes (see ulimit -v)", size));
  }
  record_path_decision("large allocations", "private memory", "ulimit -v limits the address space",
                       "Raise ulimit -v.");
  const std::scoped_lock lock(mutex_);
  private_allocations_.insert(start);
  return static_cast<std::byte*>(start);
}

bool UserHeap::free(void* start) {
  if (is_forked_child_) return true;  // freeing would discard pages of the parent
  if (heap_.free(start) || shared_window_heap_.free(start)) return true;
  const std::scoped_lock lock(mutex_);
  if (private_allocations_.erase(start) == 0) return false;
  std::free(start);
  return true;
}

void UserHeap::trim() {
  heap_.trim();
  shared_window_heap_.trim();
}

// Shared memory has no copy-on-write. So the child copies the resident pages, and fork returns in
// the parent when the child has closed its end of the pipe.
void UserHeap::prepare_fork() {
  mutex_.lock();
  const bool needs_copy = !is_forked_child_ && !heap_.get_arenas().empty();
  if (!needs_copy || pipe2(fork_pipe_.data(), O_CLOEXEC) != 0) fork_pipe_ = {-1, -1};
}

void UserHeap::finish_fork_in_parent() {
  if (fork_pipe_[0] >= 0) {
    const int fork_errno = errno;
    close(fork_pipe_[1]);
    char unused = 0;
    TEMP_FAILURE_RETRY(read(fork_pipe_[0], &unused, 1));
    close(fork_pipe_[0]);
    errno = fork_errno;
  }
  mutex_.unlock();
}

void UserHeap::finish_fork_in_child() {
  if (!std::exchange(is_forked_child_, true)) {
    for (const Heap::Arena& arena : heap_.get_arenas()) {
      auto* start = reinterpret_cast<std::byte*>(arena.address);
      if (!os::make_mapping_private(segment_.get_fd(),
                                    segment_.get_file_offset(arena.shared_offset), start,
                                    arena.size)) {
        constexpr std::string_view message = "dunlin: fork cannot copy MPI_Alloc_mem memory\n";
        std::ignore = write(STDERR_FILENO, message.data(), message.size());
        _exit(127);
      }
    }
  }
  for (const int fd : fork_pipe_) {
    if (fd >= 0) close(fd);
  }
  mutex_.unlock();
}

}  // namespace dunlin::shm
