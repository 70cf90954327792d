// Each family moves the same data through MPI and through the transports without it. As in a
// program, each operation writes its whole input first, and reads its whole result.
#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <ranges>
#include <string>

#include "transports.hpp"

namespace limits {

// One operation for each method that the family has. A ring's cells hold `block_count` blocks.
struct Methods {
  std::function<void()> mpi;
  std::function<void(SharedRings&)> ring;
  std::function<void(SharedRings&)> cma = {};  // the ring only synchronizes
  std::function<void(const Socket&)> tcp = {};
  int block_count = 1;
};

struct CellWriter {
  void operator()(double* cell, long offset, long count) const {
    std::copy_n(values + offset, count, cell);
  }
  const double* values;
};
struct CellReader {
  void operator()(int /*source*/, const double* cell, long offset, long count) const {
    std::copy_n(cell, count, values + offset);
  }
  double* values;
};

class Workload {
 public:
  explicit Workload(long value_count) : size_(value_count) {
    for (int distance = 1; distance < rank_count; ++distance)
      others_.push_back((rank + distance) % rank_count);
  }
  Workload(const Workload&) = delete;
  ~Workload() {
    if (type_ != MPI_DATATYPE_NULL) MPI_Type_free(&type_);
    if (request_ != MPI_REQUEST_NULL) MPI_Request_free(&request_);
    if (window_ == MPI_WIN_NULL) return;
    MPI_Win_unlock_all(window_);
    MPI_Win_free(&window_);
  }

  void begin_iteration() { root_ = ++iteration_ % rank_count; }

  Methods make_pingpong() {
    return make_one_way([this] {
      is_root() ? MPI_Send(out_, size_, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD)
                : MPI_Recv(in_, size_, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
  }

  Methods make_bcast() {
    return make_one_way(
        [this] { MPI_Bcast(is_root() ? out_ : in_, size_, MPI_DOUBLE, root_, MPI_COMM_WORLD); });
  }

  Methods make_halo() {
    const std::array neighbors{others_.back(), others_.front()};
    const auto run = [this](auto transfer) {
      return make_operation(2 * size_, 2 * size_, transfer);
    };
    return {.mpi = run([=, this] {
              std::array<MPI_Request, 4> requests{};
              for (int side = 0; side < 2; ++side) {
                MPI_Irecv(in_ + side * size_, size_, MPI_DOUBLE, neighbors[side], side,
                          MPI_COMM_WORLD, &requests[side]);
              }
              for (int side = 0; side < 2; ++side) {
                MPI_Isend(out_ + side * size_, size_, MPI_DOUBLE, neighbors[1 - side], side,
                          MPI_COMM_WORLD, &requests[2 + side]);
              }
              MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
            }),
            .ring = run([=, this](SharedRings& rings) {
              rings.exchange(
                  size_, true, neighbors,
                  [&](double* cell, long offset, long count) {
                    for (int side = 0; side < 2; ++side)
                      std::copy_n(out_ + side * size_ + offset, count, cell + side * count);
                  },
                  [&, side = 1](int, const double* cell, long offset, long count) mutable {
                    side = 1 - side;
                    std::copy_n(cell + side * count, count, in_ + side * size_ + offset);
                  });
            }),
            .cma = run([=, this](SharedRings& rings) {
              rings.notify(true, neighbors);
              for (int side = 0; side < 2; ++side)
                remote_out_.read(neighbors[side], side * size_, get_input_block(side));
              rings.notify(true, neighbors);
            }),
            .block_count = 2};
  }

  Methods make_allgather() { return make_all_to_all(MPI_Allgather, false); }
  Methods make_alltoall() { return make_all_to_all(MPI_Alltoall, true); }

  Methods make_allreduce() {
    const auto run = [this](auto transfer) {
      return make_operation(size_, size_, transfer, rank_count);
    };
    return {.mpi = run(
                [this] { MPI_Allreduce(out_, in_, size_, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }),
            .ring = run([this](SharedRings& rings) { sum_through_rings(rings, true, others_); }),
            .tcp = run([this](const Socket& socket) {
              socket.exchange(get_output_block(0), get_input_block(0));
              std::transform(in_, in_ + size_, out_, in_, std::plus());
            })};
  }

  Methods make_reduce() {
    const auto run = [this](auto transfer) {
      return [=, this](auto&... transport) {
        make_operation(size_, is_root() ? size_ : 0, transfer, rank_count)(transport...);
      };
    };
    return {.mpi = run([this] {
              MPI_Reduce(out_, in_, size_, MPI_DOUBLE, MPI_SUM, root_, MPI_COMM_WORLD);
            }),
            .ring = run([this](SharedRings& rings) {
              sum_through_rings(rings, !is_root(),
                                std::span(others_).first(is_root() ? others_.size() : 0));
            })};
  }

  // A ping-pong of blocks of `Length` values, `Stride` apart. It writes and reads only the last.
  template <int Length, int Stride>
  Methods make_strided() {
    const long block_count = std::max(size_ / Length, 1L);
    MPI_Type_vector(block_count, Length, Stride, MPI_DOUBLE, &type_);
    MPI_Type_commit(&type_);
    const auto run = [=, this](auto transfer) {
      return [=, this](auto&... transport) {
        const long last = (block_count - 1) * Stride;
        out_[last] = static_cast<double>(iteration_);
        transfer(transport...);
        check_result(is_root() || in_[last] == out_[last], "the comparison of the data");
      };
    };
    return {.mpi = run([this] {
              is_root() ? MPI_Send(out_, 1, type_, !rank, 0, MPI_COMM_WORLD)
                        : MPI_Recv(in_, 1, type_, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }),
            .ring = run([=, this](SharedRings& rings) {
              rings.exchange(
                  block_count * Length, is_root(), get_root_as_source(),
                  [out = out_](double* cell, long offset, long count) {
                    for (long i = 0; i < count / Length; ++i) {
                      std::memcpy(cell + i * Length, out + (offset / Length + i) * Stride,
                                  Length * sizeof(double));
                    }
                  },
                  [in = in_](int, const double* cell, long offset, long count) {
                    for (long i = 0; i < count / Length; ++i) {
                      std::memcpy(in + (offset / Length + i) * Stride, cell + i * Length,
                                  Length * sizeof(double));
                    }
                  });
            })};
  }

  // In these, rank 0 accesses private memory of rank 1, and waits until that is complete. The data
  // is neither written before nor read afterwards.
  Methods make_put() {
    return {.mpi = make_window_access(in_,
                                      [this](MPI_Aint address) {
                                        MPI_Put(out_, size_, MPI_DOUBLE, 1, address, size_,
                                                MPI_DOUBLE, window_);
                                      }),
            .ring = make_acknowledged([this](SharedRings& rings) { copy_through_rings(rings); }),
            .cma = make_cma_from(0)};
  }
  Methods make_get() {
    return {.mpi = make_window_access(out_,
                                      [this](MPI_Aint address) {
                                        MPI_Get(in_, size_, MPI_DOUBLE, 1, address, size_,
                                                MPI_DOUBLE, window_);
                                      }),
            .ring =
                [this](SharedRings& rings) {
                  notify_from(0, rings);
                  root_ = 1;
                  copy_through_rings(rings);
                },
            .cma = make_cma_from(1)};
  }
  Methods make_accumulate() {
    return {.mpi = make_window_access(in_,
                                      [this](MPI_Aint address) {
                                        MPI_Accumulate(out_, size_, MPI_DOUBLE, 1, address, size_,
                                                       MPI_DOUBLE, MPI_SUM, window_);
                                      }),
            .ring = make_acknowledged([this](SharedRings& rings) {
              rings.exchange(size_, is_root(), get_root_as_source(), CellWriter{out_},
                             [&](int, const double* cell, long offset, long count) {
                               std::transform(cell, cell + count, in_ + offset, in_ + offset,
                                              std::plus());
                             });
            })};
  }

  // Rank 0 sends the data in 64 messages at once, and awaits a reply. Neither rank accesses it.
  Methods make_stream() {
    constexpr int message_count = 64;
    const long count = size_ / message_count;
    return {.mpi =
                [=, this] {
                  std::array<MPI_Request, message_count> requests{};
                  for (int i = 0; i < message_count; ++i) {
                    rank == 0 ? MPI_Isend(out_ + i * count, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD,
                                          &requests[i])
                              : MPI_Irecv(in_ + i * count, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                                          &requests[i]);
                  }
                  MPI_Waitall(message_count, requests.data(), MPI_STATUSES_IGNORE);
                  MPI_Bcast(in_, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
                },
            .ring = make_acknowledged([=, this](SharedRings& rings) {
              for (int i = 0; i < message_count; ++i) {
                rings.exchange(count, is_root(), get_root_as_source(), CellWriter{out_ + i * count},
                               CellReader{in_ + i * count});
              }
            }),
            .cma = [=, this](SharedRings& rings) {  // each rank copies every other message
              rings.notify(true, others_);
              for (long offset = rank * count; offset < message_count * count;
                   offset += 2 * count) {
                rank == 0 ? remote_in_.write(1, offset, std::span(out_ + offset, count))
                          : remote_out_.read(0, offset, std::span(in_ + offset, count));
              }
              rings.notify(true, others_);
            }};
  }

  // Rank 0 writes and sends 16 partitions, one after the other. A barrier follows.
  Methods make_partitioned() {
    constexpr int partition_count = 16;
    const long partition_size = std::max(size_ / partition_count, 1L);
    const long size = partition_count * partition_size;
    rank == 0 ? MPI_Psend_init(out_, partition_count, partition_size, MPI_DOUBLE, 1, 0,
                               MPI_COMM_WORLD, MPI_INFO_NULL, &request_)
              : MPI_Precv_init(in_, partition_count, partition_size, MPI_DOUBLE, 0, 0,
                               MPI_COMM_WORLD, MPI_INFO_NULL, &request_);
    const auto run = [=, this](auto transfer) { return make_operation(0, rank * size, transfer); };
    return {.mpi = run([=, this] {
              MPI_Start(&request_);
              for (int i = 0; rank == 0 && i < partition_count; ++i) {
                fill_output(i * partition_size, partition_size);
                MPI_Pready(i, request_);
              }
              MPI_Wait(&request_, MPI_STATUS_IGNORE);
              MPI_Barrier(MPI_COMM_WORLD);
            }),
            .ring = run([=, this](SharedRings& rings) {
              root_ = 0;
              rings.exchange(
                  size, is_root(), get_root_as_source(),
                  [&](double* cell, long offset, long count) {
                    fill_output(offset, count);
                    std::copy_n(out_ + offset, count, cell);
                  },
                  CellReader{in_});
              rings.notify(true, others_);
            }),
            .tcp = run([=, this](const Socket& socket) {
              if (rank == 0) fill_output(0, size);
              socket.exchange(std::span(out_, (1 - rank) * size), std::span(in_, rank * size));
              double token = 0;
              socket.exchange(std::span(out_, 1), std::span(&token, 1));
            })};
  }

 private:
  bool is_root() const { return rank == root_; }
  std::span<const int> get_root_as_source() const { return {&root_, is_root() ? 0U : 1U}; }
  std::span<double> get_input_block(int index) const {
    return {in_ + index * size_, in_ + (index + 1) * size_};
  }
  std::span<double> get_output_block(int index) const {
    return {out_ + index * size_, out_ + (index + 1) * size_};
  }

  // Not inlined, so that all methods run the same code.
  [[gnu::noinline]] void fill_output(long offset, long count) const {
    std::fill_n(out_ + offset, count, static_cast<double>(iteration_));
  }
  [[gnu::noinline]] void verify_input(long count, int term_count) const {
    const auto expected =
        std::bit_cast<std::uint64_t>(static_cast<double>(iteration_ * term_count));
    std::uint64_t difference = 0;
    for (const double value : std::span(in_, count))
      difference |= std::bit_cast<std::uint64_t>(value) ^ expected;
    check_result(difference == 0, "the comparison of the data");
  }

  template <class Transfer>
  struct Operation {
    void operator()(auto&... transport) const {
      workload->fill_output(0, output_count);
      transfer(transport...);
      workload->verify_input(input_count, term_count);
    }

    Workload* workload;
    long output_count;
    long input_count;
    Transfer transfer;
    int term_count;
  };
  template <class Transfer>
  Operation<Transfer> make_operation(long output_count, long input_count, Transfer transfer,
                                     int term_count = 1) {
    return {this, output_count, input_count, transfer, term_count};
  }

  std::function<void()> make_window_access(double* memory, auto access) {
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    MPI_Win_attach(window_, memory, size_ * sizeof(double));
    MPI_Aint address = 0;
    MPI_Get_address(memory, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window_);
    return [=, this] {
      if (rank != 0) return;
      access(address);
      MPI_Win_flush(1, window_);
    };
  }

  void notify_from(int root, SharedRings& rings) {
    root_ = root;
    rings.notify(is_root(), get_root_as_source());
  }

  // A transfer from rank 0, which rank 1 acknowledges.
  std::function<void(SharedRings&)> make_acknowledged(auto transfer) {
    return [=, this](SharedRings& rings) {
      root_ = 0;
      transfer(rings);
      notify_from(1, rings);
    };
  }

  std::function<void(SharedRings&)> make_cma_from(int root) {
    return [=, this](SharedRings& rings) {
      root_ = root;
      copy_by_cma(rings);
    };
  }

  void copy_through_rings(SharedRings& rings) {
    rings.exchange(size_, is_root(), get_root_as_source(), CellWriter{out_}, CellReader{in_});
  }

  // Two ranks copy half each.
  void copy_by_cma(SharedRings& rings) {
    const long pulled_count = rank_count == 2 ? size_ / 2 : size_;
    rings.notify(true, others_);
    is_root()
        ? remote_in_.write(others_.front(), pulled_count, get_output_block(0).subspan(pulled_count))
        : remote_out_.read(root_, 0, get_input_block(0).first(pulled_count));
    rings.notify(true, others_);
  }

  void sum_through_rings(SharedRings& rings, bool is_writer, std::span<const int> sources) {
    rings.exchange(size_, is_writer, sources, CellWriter{out_},
                   [&](int source, const double* cell, long offset, long count) {
                     const double* sum = source == sources.front() ? out_ : in_;
                     std::transform(cell, cell + count, sum + offset, in_ + offset, std::plus());
                   });
  }

  Methods make_one_way(auto mpi_call) {
    const auto run = [this](auto transfer) {
      return [=, this](auto&... transport) {
        make_operation(is_root() ? size_ : 0, is_root() ? 0 : size_, transfer)(transport...);
      };
    };
    return {.mpi = run(mpi_call),
            .ring = run([this](SharedRings& rings) { copy_through_rings(rings); }),
            .cma = run([this](SharedRings& rings) { copy_by_cma(rings); }),
            .tcp = run([this](const Socket& socket) {
              is_root() ? socket.exchange(get_output_block(0), {})
                        : socket.exchange({}, get_input_block(0));
            })};
  }

  Methods make_all_to_all(auto mpi_function, bool has_block_per_rank) {
    const int block_count = has_block_per_rank ? rank_count - 1 : 1;
    const int own_block = has_block_per_rank ? rank : 0;
    const auto run = [=, this](auto transfer) {
      return make_operation((has_block_per_rank ? rank_count : 1) * size_, rank_count * size_,
                            transfer);
    };
    return {.mpi = run([=, this] {
              mpi_function(out_, size_, MPI_DOUBLE, in_, size_, MPI_DOUBLE, MPI_COMM_WORLD);
            }),
            .ring = run([=, this](SharedRings& rings) {
              rings.exchange(
                  size_, true, others_,
                  [&](double* cell, long offset, long count) {
                    for (int i = 0; i < block_count; ++i) {
                      std::copy_n(out_ + (has_block_per_rank ? others_[i] : 0) * size_ + offset,
                                  count, cell + i * count);
                    }
                    std::copy_n(out_ + own_block * size_ + offset, count,
                                in_ + rank * size_ + offset);
                  },
                  [&](int source, const double* cell, long offset, long count) {
                    const int index =
                        has_block_per_rank ? (rank - source - 1 + rank_count) % rank_count : 0;
                    std::copy_n(cell + index * count, count, in_ + source * size_ + offset);
                  });
            }),
            .cma = run([=, this](SharedRings& rings) {
              rings.notify(true, others_);
              std::ranges::copy(get_output_block(own_block), in_ + rank * size_);
              for (const int source : others_)
                remote_out_.read(source, own_block * size_, get_input_block(source));
              rings.notify(true, others_);
            }),
            .block_count = block_count};
  }

  const long size_;
  // A large allocation starts just after a page boundary. On AMD family 25, the kernel's copies
  // between there and a socket's pages take three times as long.
  static constexpr long padding_size = 64;
  std::vector<double> output_ =
      std::vector<double>(padding_size + (size_ + 16) * std::max(rank_count, 3));
  std::vector<double> input_ = output_;
  double* const out_ = output_.data() + padding_size;
  double* const in_ = input_.data() + padding_size;
  RemoteArrays remote_out_{out_};
  RemoteArrays remote_in_{in_};
  std::vector<int> others_;  // from the next rank on
  long iteration_ = 0;
  int root_ = 0;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  MPI_Win window_ = MPI_WIN_NULL;
};

struct Family {
  Methods (Workload::*make_methods)();
  bool needs_two_ranks = false;
};

inline const std::map<std::string, Family> families{
    {"pingpong", {&Workload::make_pingpong, true}},
    {"halo", {&Workload::make_halo}},
    {"vector", {&Workload::make_strided<1, 2>, true}},
    {"subarray", {&Workload::make_strided<4, 12>, true}},
    {"bcast", {&Workload::make_bcast}},
    {"reduce", {&Workload::make_reduce}},
    {"allreduce", {&Workload::make_allreduce}},
    {"allgather", {&Workload::make_allgather}},
    {"alltoall", {&Workload::make_alltoall}},
    {"stream", {&Workload::make_stream, true}},
    {"put", {&Workload::make_put, true}},
    {"get", {&Workload::make_get, true}},
    {"accumulate", {&Workload::make_accumulate, true}},
    {"partitioned", {&Workload::make_partitioned, true}},
};

}  // namespace limits
