// Data movement between ranks without MPI, which only sets it up. Nothing is matched or checked.
#pragma once

#include <arpa/inet.h>
#include <mpi.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <print>
#include <span>
#include <utility>
#include <vector>

namespace limits {

inline int rank;
inline int rank_count;

inline void check_result(bool condition, const char* description) {
  if (condition) return;
  std::println(stderr, "rank {}: {} failed", rank, description);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Each rank writes a ring of cells in shared memory, which any rank may read. All ranks take the
// same steps, and a step has one cell in each ring.
class SharedRings {
 public:
  // A cell holds `block_count` blocks of `block_size` values.
  SharedRings(long block_size, int block_count, long ring_bytes)
      : block_size_(block_size),
        cell_size_(((block_size * block_count + line_size) / line_size + 1) * line_size),
        cell_count_(std::clamp<long>(ring_bytes / sizeof(double) / cell_size_, 4, 256)),
        payload_offset_(block_size * block_count < line_size ? 1 : line_size),
        is_oversubscribed_(rank_count > sysconf(_SC_NPROCESSORS_ONLN)) {
    const long ring_size = header_size + cell_count_ * cell_size_;
    double* memory = nullptr;
    MPI_Win_allocate_shared(ring_size * sizeof(double), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                            &window_);
    std::fill_n(memory, ring_size, 0);
    for (int owner = 0; owner < rank_count; ++owner) {
      MPI_Aint size = 0;
      int unit = 0;
      MPI_Win_shared_query(window_, owner, &size, &unit, &rings_.emplace_back());
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  SharedRings(const SharedRings&) = delete;
  ~SharedRings() { MPI_Win_free(&window_); }

  // For each range of `size` values, a writer calls `write(cell, offset, count)`, and each rank
  // `read(source, cell, offset, count)` for its `sources`.
  void exchange(long size, bool is_writer, std::span<const int> sources, auto write, auto read) {
    const long step_count = std::max((size + block_size_ - 1) / block_size_, 1L);
    const long lookahead = is_oversubscribed_ ? cell_count_ / 2 : 1;
    const auto get_count = [&](long step) {
      return std::min(block_size_, size - step * block_size_);
    };
    for (long step = 0, written = 0; step < step_count; ++step) {
      for (; is_writer && written < std::min(step_count, step + 1 + lookahead); ++written) {
        double* cell = acquire_cell(position_ + written);
        write(cell + payload_offset_, written * block_size_, get_count(written));
        get_counter(cell).store(position_ + written + 1, std::memory_order_release);
      }
      for (const int source : sources) {
        double* cell = get_cell(source, position_ + step);
        wait_for_counter(cell, position_ + step + 1);
        read(source, cell + payload_offset_, step * block_size_, get_count(step));
      }
      get_counter(rings_[rank]).store(position_ + step + 1, std::memory_order_release);
    }
    position_ += step_count;
  }

  void notify(bool is_writer, std::span<const int> sources) {
    exchange(0, is_writer, sources, [](auto...) {}, [](auto...) {});
  }

 private:
  static constexpr long line_size = 8;
  static constexpr long header_size = 2 * line_size;  // starts with the count of finished steps

  static std::atomic_ref<long> get_counter(double* line) {
    return std::atomic_ref(*reinterpret_cast<long*>(line));
  }
  double* get_cell(int owner, long position) const {
    return rings_[owner] + header_size + position % cell_count_ * cell_size_;
  }
  long wait_for_counter(double* line, long minimum) const {
    long value = 0;
    while ((value = get_counter(line).load(std::memory_order_acquire)) < minimum) {
      if (is_oversubscribed_) sched_yield();
    }
    return value;
  }
  double* acquire_cell(long position) {
    if (position - min_finished_ >= cell_count_) {
      min_finished_ = position;
      for (double* ring : rings_) {
        min_finished_ = std::min(min_finished_, wait_for_counter(ring, position - cell_count_ + 1));
      }
    }
    return get_cell(rank, position);
  }

  const long block_size_;
  const long cell_size_;
  const long cell_count_;
  const long payload_offset_;
  const bool is_oversubscribed_;
  MPI_Win window_ = MPI_WIN_NULL;
  std::vector<double*> rings_;
  long position_ = 0;
  long min_finished_ = 0;
};

// One array of each rank, which the others access by cross-memory attach.
class RemoteArrays {
 public:
  explicit RemoteArrays(double* local) : arrays_(rank_count) {
    const Array own{getpid(), local};
    MPI_Allgather(&own, sizeof own, MPI_BYTE, arrays_.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  }

  void read(int owner, long offset, std::span<double> local) const {
    copy_range(process_vm_readv, owner, offset, local);
  }
  void write(int owner, long offset, std::span<double> local) const {
    copy_range(process_vm_writev, owner, offset, local);
  }

 private:
  struct Array {
    pid_t process;
    double* values;
  };

  void copy_range(auto system_call, int owner, long offset, std::span<double> local) const {
    const iovec local_range{local.data(), local.size_bytes()};
    const iovec remote_range{arrays_[owner].values + offset, local.size_bytes()};
    check_result(system_call(arrays_[owner].process, &local_range, 1, &remote_range, 1, 0) >= 0,
                 "cross-memory attach");
  }

  std::vector<Array> arrays_;
};

// A loopback connection between two ranks, which is polled without a pause.
class Socket {
 public:
  Socket() : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int enabled = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
    check_result(rank != 0 || (bind(fd_, generic, size) == 0 && listen(fd_, 1) == 0 &&
                               getsockname(fd_, generic, &size) == 0),
                 "listen");
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (rank == 0) close(std::exchange(fd_, accept(fd_, nullptr, nullptr)));
    check_result(rank == 0 ? fd_ >= 0 : connect(fd_, generic, size) == 0, "connect");
  }
  Socket(const Socket&) = delete;
  ~Socket() { close(fd_); }

  void exchange(std::span<const double> output, std::span<double> input) const {
    constexpr std::size_t max_send_bytes = 381 << 10;  // a longer send keeps the socket locked
    auto unsent = std::as_bytes(output);
    auto missing = std::as_writable_bytes(input);
    while (!unsent.empty() || !missing.empty()) {
      if (!unsent.empty()) {
        const std::size_t size = std::min(unsent.size(), max_send_bytes);
        unsent = unsent.subspan(std::max(send(fd_, unsent.data(), size, MSG_DONTWAIT), 0L));
      }
      if (!missing.empty()) {
        missing =
            missing.subspan(std::max(recv(fd_, missing.data(), missing.size(), MSG_DONTWAIT), 0L));
      }
    }
  }

 private:
  int fd_;
};

}  // namespace limits
