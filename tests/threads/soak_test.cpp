// Mixes operations of every chapter, with random sizes and random delays, and checks each result.
// Under MPI_THREAD_MULTIPLE, several threads do so at once on communicators of their own.
//
// SOAK_SECONDS sets its duration; without it, it takes a fixed number of steps. SOAK_SEED
// selects the random sequence.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <format>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

using Ints = std::vector<int>;

int get_environment_int(const char* name, int default_value) {
  const char* text = std::getenv(name);
  return text ? std::stoi(text) : default_value;
}

// One step. All ranks draw the same numbers from `draw_shared`; only their delays differ.
class SoakStep {
 public:
  SoakStep(MPI_Comm comm, unsigned seed)
      : comm_(comm), shared_random_(seed), local_random_(seed * 977 + get_world_rank()) {
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &size_);
    next_ = (rank_ + 1) % size_;
    previous_ = (rank_ + size_ - 1) % size_;
    count_ = 1 + draw_shared(1 << draw_shared(draw_shared(8) ? 13 : draw_shared(8) ? 19 : 22));
    data_offset_ = draw_shared(1000);
  }

  void run_random_scenario() {
    constexpr std::array scenarios = {&SoakStep::run_nonblocking_p2p,
                                      &SoakStep::run_nonblocking_p2p,
                                      &SoakStep::run_wildcard_probe,
                                      &SoakStep::run_persistent_p2p,
                                      &SoakStep::run_partitioned,
                                      &SoakStep::run_reductions,
                                      &SoakStep::run_data_movement,
                                      &SoakStep::run_overlapping_collectives,
                                      &SoakStep::run_rma,
                                      &SoakStep::run_file_io,
                                      &SoakStep::run_subcommunicator,
                                      &SoakStep::run_object_creation,
                                      &SoakStep::run_blocking_p2p,
                                      &SoakStep::run_cancelled_receive,
                                      &SoakStep::run_vector_collectives,
                                      &SoakStep::run_neighbor_collective,
                                      &SoakStep::run_intercomm,
                                      &SoakStep::run_rma_atomics};
    delay_randomly();
    (this->*scenarios[draw_shared(scenarios.size())])();
  }

 private:
  int draw_shared(std::size_t upper_bound) {
    return static_cast<int>(shared_random_() % upper_bound);
  }

  // Usually none; occasionally long enough for the other ranks to sleep.
  void delay_randomly() {
    const unsigned sample = local_random_() % 256;
    if (sample == 0) usleep(15000);
    if (sample < 16) usleep(local_random_() % 300);
    if (sample < 64) std::this_thread::yield();
  }

  MPI_Aint get_byte_count() const { return MPI_Aint{count_} * MPI_Aint{sizeof(int)}; }
  Ints make_rank_data(int rank, int count) const {
    Ints data(count);
    std::ranges::iota(data, rank * 1000 + data_offset_);
    return data;
  }
  Ints make_rank_data(int rank) const { return make_rank_data(rank, count_); }
  Ints compute_prefix_sum(int rank_count) const {
    Ints sum(count_);
    for (int i = 0; i < count_; ++i)
      sum[i] = rank_count * (i + data_offset_) + 1000 * rank_count * (rank_count - 1) / 2;
    return sum;
  }

  template <class Requests>
  void complete_requests(Requests& requests) {
    const int n = static_cast<int>(requests.size());
    const unsigned variant = local_random_() % 3;
    delay_randomly();
    if (variant == 0) {
      EXPECT_OK(MPI_Waitall(n, requests.data(), MPI_STATUSES_IGNORE));
    }
    for (int index = 0; variant == 1 && index != MPI_UNDEFINED;) {
      EXPECT_OK(MPI_Waitany(n, requests.data(), &index, MPI_STATUS_IGNORE));
    }
    for (int done = 0; variant == 2 && !done; std::this_thread::yield()) {
      EXPECT_OK(MPI_Testall(n, requests.data(), &done, MPI_STATUSES_IGNORE));
    }
  }

  // Every other int of the sender's buffer, in one of the modes.
  void run_nonblocking_p2p() {
    const int stride = 1 + draw_shared(2);
    const Ints packed = make_rank_data(rank_);
    Ints send_data(packed.size() * stride);
    for (std::size_t i = 0; i < packed.size(); ++i) send_data[i * stride] = packed[i];
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(count_, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    Ints received(count_);
    std::array<MPI_Request, 2> requests{};
    const auto send = std::array{MPI_Isend, MPI_Issend, MPI_Ibsend}[draw_shared(3)];
    if (send == MPI_Ibsend) MPI_Comm_attach_buffer(comm_, MPI_BUFFER_AUTOMATIC, 0);
    EXPECT_OK(send(send_data.data(), 1, type, next_, 1, comm_, requests.data()));
    MPI_Type_free(&type);
    delay_randomly();
    EXPECT_OK(MPI_Irecv(received.data(), count_, MPI_INT, previous_, 1, comm_, &requests[1]));
    complete_requests(requests);
    EXPECT_TRUE(received == make_rank_data(previous_));
    void* buffer = nullptr;
    if (int size = 0; send == MPI_Ibsend) MPI_Comm_detach_buffer(comm_, &buffer, &size);
  }

  void run_wildcard_probe() {
    const Ints send_data = make_rank_data(rank_);
    std::vector<MPI_Request> sends(size_);
    for (int destination = 0; destination < size_; ++destination)
      MPI_Isend(send_data.data(), count_, MPI_INT, destination, 2, comm_, &sends[destination]);
    for (int i = 0; i < size_; ++i) {
      delay_randomly();
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      Ints received(count_);
      EXPECT_OK(MPI_Mprobe(MPI_ANY_SOURCE, 2, comm_, &message, &status));
      EXPECT_OK(MPI_Mrecv(received.data(), count_, MPI_INT, &message, &status));
      EXPECT_TRUE(received == make_rank_data(status.MPI_SOURCE));
    }
    complete_requests(sends);
    MPI_Barrier(comm_);
  }

  // Around the ring from rank 0, in memory that MPI provides; then all at once, in place.
  void run_blocking_p2p() {
    Ints send_data = make_rank_data(rank_);
    int* received = nullptr;
    MPI_Alloc_mem(get_byte_count(), MPI_INFO_NULL, &received);
    const auto send = draw_shared(2) ? MPI_Send : MPI_Ssend;
    for (int phase = 0; phase < 2 && size_ > 1; ++phase, delay_randomly()) {
      if ((phase == 0) == (rank_ == 0)) {
        EXPECT_OK(send(rank_ == 0 ? send_data.data() : received, count_, MPI_INT, next_, 4, comm_));
        continue;
      }
      if (local_random_() % 2) MPI_Probe(previous_, MPI_ANY_TAG, comm_, MPI_STATUS_IGNORE);
      EXPECT_OK(
          MPI_Recv(received, count_, MPI_INT, previous_, MPI_ANY_TAG, comm_, MPI_STATUS_IGNORE));
      EXPECT_TRUE(Ints(received, received + count_) == make_rank_data(0));
    }
    MPI_Free_mem(received);
    EXPECT_OK(MPI_Sendrecv_replace(send_data.data(), count_, MPI_INT, previous_, 5, next_, 5, comm_,
                                   MPI_STATUS_IGNORE));
    EXPECT_TRUE(send_data == make_rank_data(next_));
  }

  // Cancels a receive while its message may be in flight, which must arrive exactly once.
  void run_cancelled_receive() {
    const Ints send_data = make_rank_data(rank_);
    Ints received(count_);
    std::array<MPI_Request, 1> send{};
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Irecv(received.data(), count_, MPI_INT, previous_, 6, comm_, &receive);
    MPI_Isend(send_data.data(), count_, MPI_INT, next_, 6, comm_, send.data());
    delay_randomly();
    int cancelled = 0;
    if (local_random_() % 2) MPI_Request_get_status(receive, &cancelled, MPI_STATUS_IGNORE);
    EXPECT_OK(MPI_Cancel(&receive));
    MPI_Status status;
    EXPECT_OK(MPI_Wait(&receive, &status));
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled) MPI_Recv(received.data(), count_, MPI_INT, previous_, 6, comm_, &status);
    complete_requests(send);
    EXPECT_TRUE(received == make_rank_data(previous_));
  }

  // Three rounds of `requests`, which send `out` to the next rank's `in`.
  template <class Requests, class Ready>
  void run_persistent_rounds(Requests& requests, Ints& send_data, const Ints& received,
                             Ready ready) {
    const int count = static_cast<int>(send_data.size());
    for (int round = 0; round < 3; ++round, ++data_offset_) {
      std::copy_n(make_rank_data(rank_, count).begin(), count, send_data.begin());
      EXPECT_OK(MPI_Startall(static_cast<int>(requests.size()), requests.data()));
      ready();
      complete_requests(requests);
      EXPECT_TRUE(received == make_rank_data(previous_, count));
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  }

  void run_persistent_p2p() {
    Ints send_data(count_);
    Ints received(count_);
    std::array<MPI_Request, 3> requests{};
    MPI_Send_init(send_data.data(), count_, MPI_INT, next_, 3, comm_, requests.data());
    MPI_Recv_init(received.data(), count_, MPI_INT, previous_, 3, comm_, &requests[1]);
    MPI_Barrier_init(comm_, MPI_INFO_NULL, &requests[2]);
    run_persistent_rounds(requests, send_data, received, [] {});
  }

  void run_partitioned() {
    const int send_partition_count = 1 + draw_shared(20);
    const int receive_partition_count = 1 + draw_shared(5);
    const int unit = 1 + count_ / (send_partition_count * receive_partition_count);
    Ints send_data(static_cast<std::size_t>(unit) * send_partition_count * receive_partition_count);
    Ints received(send_data.size());
    std::array<MPI_Request, 2> requests{};
    MPI_Psend_init(send_data.data(), send_partition_count,
                   MPI_Count{unit} * receive_partition_count, MPI_INT, next_, 3, comm_,
                   MPI_INFO_NULL, requests.data());
    MPI_Precv_init(received.data(), receive_partition_count, MPI_Count{unit} * send_partition_count,
                   MPI_INT, previous_, 3, comm_, MPI_INFO_NULL, &requests[1]);
    run_persistent_rounds(requests, send_data, received, [&] {
      for (int i = 0, first = draw_shared(send_partition_count); i < send_partition_count;
           ++i, delay_randomly()) {
        EXPECT_OK(MPI_Pready((first + i) % send_partition_count, requests[0]));
      }
    });
  }

  void run_reductions() {
    const int root = draw_shared(size_);
    Ints all = make_rank_data(rank_);
    Ints at_root(count_);
    Ints prefix(count_);
    EXPECT_OK(MPI_Reduce(all.data(), at_root.data(), count_, MPI_INT, MPI_SUM, root, comm_));
    delay_randomly();
    EXPECT_OK(MPI_Scan(all.data(), prefix.data(), count_, MPI_INT, MPI_SUM, comm_));
    Ints exclusive_prefix(count_);
    EXPECT_OK(MPI_Exscan(all.data(), exclusive_prefix.data(), count_, MPI_INT, MPI_SUM, comm_));
    EXPECT_TRUE(rank_ == 0 || exclusive_prefix == compute_prefix_sum(rank_));
    EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, all.data(), count_, MPI_INT, MPI_SUM, comm_));
    EXPECT_TRUE(rank_ != root || at_root == compute_prefix_sum(size_));
    EXPECT_TRUE(prefix == compute_prefix_sum(rank_ + 1));
    EXPECT_TRUE(all == compute_prefix_sum(size_));
  }

  // Each rank's data goes to all, back to its owner from each, and to a root and back.
  void run_data_movement() {
    const Ints local_data = make_rank_data(rank_);
    Ints all(local_data.size() * size_);
    Ints returned(all.size());
    Ints last(count_);
    const int root = draw_shared(size_);
    EXPECT_OK(
        MPI_Allgather(local_data.data(), count_, MPI_INT, all.data(), count_, MPI_INT, comm_));
    delay_randomly();
    EXPECT_OK(MPI_Alltoall(all.data(), count_, MPI_INT, returned.data(), count_, MPI_INT, comm_));
    EXPECT_OK(MPI_Gather(&returned[local_data.size() * draw_shared(size_)], count_, MPI_INT,
                         all.data(), count_, MPI_INT, root, comm_));
    delay_randomly();
    EXPECT_OK(MPI_Scatter(all.data(), count_, MPI_INT, last.data(), count_, MPI_INT, root, comm_));
    EXPECT_TRUE(last == local_data);
  }

  // A sum is scattered in blocks of random sizes, and gathered again by one of three collectives.
  void run_vector_collectives() {
    Ints displacements(size_ + 1, count_);
    for (int rank = 0; rank < size_; ++rank)
      displacements[rank] = rank ? draw_shared(count_ + 1) : 0;
    std::ranges::sort(displacements);
    Ints counts(size_);
    for (int rank = 0; rank < size_; ++rank)
      counts[rank] = displacements[rank + 1] - displacements[rank];
    const int local_count = counts[rank_];
    Ints local_block(local_count + 1);
    Ints sum(count_);
    EXPECT_OK(MPI_Reduce_scatter(make_rank_data(rank_).data(), local_block.data(), counts.data(),
                                 MPI_INT, MPI_SUM, comm_));
    delay_randomly();
    const int variant = draw_shared(3);
    const int root = draw_shared(size_);
    if (variant == 0) {
      EXPECT_OK(MPI_Allgatherv(local_block.data(), local_count, MPI_INT, sum.data(), counts.data(),
                               displacements.data(), MPI_INT, comm_));
    } else if (variant == 1) {
      EXPECT_OK(MPI_Alltoallv(local_block.data(), Ints(size_, local_count).data(),
                              Ints(size_).data(), MPI_INT, sum.data(), counts.data(),
                              displacements.data(), MPI_INT, comm_));
    } else {
      EXPECT_OK(MPI_Gatherv(local_block.data(), local_count, MPI_INT, sum.data(), counts.data(),
                            displacements.data(), MPI_INT, root, comm_));
      EXPECT_OK(MPI_Bcast(sum.data(), count_, MPI_INT, root, comm_));
    }
    EXPECT_TRUE(sum == compute_prefix_sum(size_));
  }

  void run_neighbor_collective() {
    MPI_Comm ring = MPI_COMM_NULL;
    EXPECT_OK(MPI_Dist_graph_create_adjacent(comm_, 1, &previous_, MPI_UNWEIGHTED, 1, &next_,
                                             MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring));
    Ints send_data(count_);
    Ints received(count_);
    std::array<MPI_Request, 1> request{};
    EXPECT_OK(MPI_Neighbor_alltoall_init(send_data.data(), count_, MPI_INT, received.data(), count_,
                                         MPI_INT, ring, MPI_INFO_NULL, request.data()));
    run_persistent_rounds(request, send_data, received, [] {});
    EXPECT_OK(MPI_Comm_free(&ring));
  }

  // Each group receives the sum of the other group.
  void run_intercomm() {
    if (size_ < 2) return;
    const int first_upper = 1 + draw_shared(size_ - 1);
    const bool upper = rank_ >= first_upper;
    MPI_Comm local_comm = MPI_COMM_NULL;
    MPI_Comm intercomm = MPI_COMM_NULL;
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Comm_split(comm_, upper, 0, &local_comm);
    EXPECT_OK(MPI_Intercomm_create(local_comm, 0, comm_, upper ? 0 : first_upper, 7, &intercomm));
    Ints sum(count_);
    delay_randomly();
    EXPECT_OK(MPI_Allreduce(make_rank_data(rank_).data(), sum.data(), count_, MPI_INT, MPI_SUM,
                            intercomm));
    EXPECT_OK(MPI_Intercomm_merge(intercomm, upper, &merged));
    Ints expected = compute_prefix_sum(upper ? first_upper : size_);
    if (!upper) {
      std::ranges::transform(expected, compute_prefix_sum(first_upper), expected.begin(),
                             std::minus());
    }
    EXPECT_TRUE(sum == expected);
    SoakStep(merged, shared_random_()).run_random_scenario();
    for (MPI_Comm* comm : {&local_comm, &intercomm, &merged}) EXPECT_OK(MPI_Comm_free(comm));
  }

  // Nonblocking collectives stay in flight across a whole other step.
  void run_overlapping_collectives() {
    const int root = draw_shared(size_);
    Ints broadcast = make_rank_data(rank_);
    Ints sum = make_rank_data(rank_);
    std::array<MPI_Request, 2> requests{};
    EXPECT_OK(MPI_Ibcast(broadcast.data(), count_, MPI_INT, root, comm_, requests.data()));
    EXPECT_OK(
        MPI_Iallreduce(MPI_IN_PLACE, sum.data(), count_, MPI_INT, MPI_SUM, comm_, &requests[1]));
    SoakStep(comm_, shared_random_()).run_random_scenario();
    complete_requests(requests);
    EXPECT_TRUE(broadcast == make_rank_data(root));
    EXPECT_TRUE(sum == compute_prefix_sum(size_));
  }

  void start_pscw_epoch(MPI_Win window) {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group origin = MPI_GROUP_NULL;
    MPI_Group target = MPI_GROUP_NULL;
    MPI_Comm_group(comm_, &all);
    MPI_Group_incl(all, 1, &previous_, &origin);
    MPI_Group_incl(all, 1, &next_, &target);
    EXPECT_OK(MPI_Win_post(origin, 0, window));
    delay_randomly();
    EXPECT_OK(MPI_Win_start(target, 0, window));
    for (MPI_Group* group : {&all, &origin, &target}) MPI_Group_free(group);
  }

  void run_rma() {
    Ints local_data(count_);
    int* base = local_data.data();
    MPI_Win window = MPI_WIN_NULL;
    EXPECT_OK(draw_shared(2) ? MPI_Win_create(base, get_byte_count(), sizeof(int), MPI_INFO_NULL,
                                              comm_, &window)
                             : MPI_Win_allocate(get_byte_count(), sizeof(int), MPI_INFO_NULL, comm_,
                                                &base, &window));
    const Ints send_data = make_rank_data(rank_);
    const bool uses_fence = draw_shared(2);
    uses_fence ? void(MPI_Win_fence(0, window)) : start_pscw_epoch(window);
    EXPECT_OK(MPI_Put(send_data.data(), count_, MPI_INT, next_, 0, count_, MPI_INT, window));
    delay_randomly();
    if (!uses_fence) {
      EXPECT_OK(MPI_Win_complete(window));
      EXPECT_OK(MPI_Win_wait(window));
    }
    MPI_Win_fence(0, window);
    // Not by loads: ThreadSanitizer cannot see that other processes order those before the updates.
    Ints received(count_);
    EXPECT_OK(MPI_Get(received.data(), count_, MPI_INT, next_, 0, count_, MPI_INT, window));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    EXPECT_TRUE(received == send_data);

    // Rank 1 holds the data of rank 0, and the others add theirs.
    const int target = 1 % size_;
    for (const bool is_accumulating : {true, false}) {
      delay_randomly();
      MPI_Win_lock(draw_shared(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
      if (is_accumulating && rank_ > 0)
        MPI_Accumulate(send_data.data(), count_, MPI_INT, target, 0, count_, MPI_INT, MPI_SUM,
                       window);
      if (!is_accumulating)
        MPI_Get(received.data(), count_, MPI_INT, target, 0, count_, MPI_INT, window);
      EXPECT_OK(MPI_Win_unlock(target, window));
      MPI_Barrier(comm_);
    }
    EXPECT_TRUE(received == compute_prefix_sum(size_));
    EXPECT_OK(MPI_Win_free(&window));
  }

  // All ranks draw tickets from a counter in a dynamic window, so each ticket is drawn once.
  void run_rma_atomics() {
    const int owner = draw_shared(size_);
    const int draws = 1 + draw_shared(20);
    const bool uses_compare_and_swap = draw_shared(2);
    const int one = 1;
    int counter = 0;
    MPI_Aint address = 0;
    MPI_Win window = MPI_WIN_NULL;
    EXPECT_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, comm_, &window));
    MPI_Win_attach(window, &counter, sizeof counter);
    MPI_Get_address(&counter, &address);
    MPI_Bcast(&address, 1, MPI_AINT, owner, comm_);
    EXPECT_OK(MPI_Win_lock_all(0, window));
    int sum = 0;
    for (int drawn = 0, ticket = 0; drawn < draws; delay_randomly()) {
      const std::array guess = {ticket, ticket + 1};
      EXPECT_OK(uses_compare_and_swap
                    ? MPI_Compare_and_swap(&guess[1], guess.data(), &ticket, MPI_INT, owner,
                                           address, window)
                    : MPI_Fetch_and_op(&one, &ticket, MPI_INT, owner, address, MPI_SUM, window));
      EXPECT_OK(MPI_Win_flush(owner, window));
      if (uses_compare_and_swap && ticket != guess[0]) continue;
      sum += ticket;
      ++drawn;
    }
    EXPECT_OK(MPI_Win_unlock_all(window));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm_);
    EXPECT_EQ(sum, draws * size_ * (draws * size_ - 1) / 2);
    MPI_Win_detach(window, &counter);
    EXPECT_OK(MPI_Win_free(&window));
  }

  void run_file_io() {
    int creator = gettid();
    MPI_Bcast(&creator, 1, MPI_INT, 0, comm_);
    const std::string path = testing::TempDir() + "soak." + std::to_string(creator);
    MPI_File file = MPI_FILE_NULL;
    EXPECT_OK(MPI_File_open(comm_, path.c_str(),
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    const Ints send_data = make_rank_data(rank_);
    EXPECT_OK(
        draw_shared(2)
            ? MPI_File_write_ordered(file, send_data.data(), count_, MPI_INT, MPI_STATUS_IGNORE)
            : MPI_File_write_at_all(file, rank_ * get_byte_count(), send_data.data(), count_,
                                    MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(comm_);
    Ints received(count_);
    std::array<MPI_Request, 1> read{};
    EXPECT_OK(MPI_File_iread_at(file, next_ * get_byte_count(), received.data(), count_, MPI_INT,
                                read.data()));
    complete_requests(read);
    EXPECT_TRUE(received == make_rank_data(next_));
    EXPECT_OK(MPI_File_close(&file));
  }

  void run_subcommunicator() {
    MPI_Comm child = MPI_COMM_NULL;
    const int variant = draw_shared(3);
    const int periodic = 1;
    EXPECT_OK(variant == 0   ? MPI_Comm_dup(comm_, &child)
              : variant == 1 ? MPI_Comm_split(comm_, rank_ % 2, -rank_, &child)
                             : MPI_Cart_create(comm_, 1, &size_, &periodic, 0, &child));
    SoakStep(child, shared_random_()).run_random_scenario();
    EXPECT_OK(MPI_Comm_free(&child));
  }

  // A session, info, an attribute and an operation, which threads make from the same tables.
  void run_object_creation() {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SINGLE");
    MPI_Session session = MPI_SESSION_NULL;
    EXPECT_OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    MPI_Info_free(&info);
    EXPECT_OK(MPI_Session_finalize(&session));

    int key = MPI_KEYVAL_INVALID;
    void* value = nullptr;
    int found = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, this);
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    EXPECT_EQ(value, this);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);

    MPI_Op keep_first = MPI_OP_NULL;
    MPI_Op_create(
        [](void* received, void* send_data, int* n, MPI_Datatype*) {
          std::copy_n(static_cast<int*>(received), *n, static_cast<int*>(send_data));
        },
        0, &keep_first);
    Ints data = make_rank_data(rank_);
    EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data(), count_, MPI_INT, keep_first, comm_));
    EXPECT_TRUE(data == make_rank_data(0));
    MPI_Op_free(&keep_first);
  }

  MPI_Comm comm_;
  std::mt19937 shared_random_;
  std::minstd_rand local_random_;
  int rank_ = 0;
  int size_ = 0;
  int next_ = 0;
  int previous_ = 0;
  int count_ = 0;
  int data_offset_ = 0;
};

void run_soak(MPI_Comm comm, unsigned seed) {
  const double end = MPI_Wtime() + get_environment_int("SOAK_SECONDS", 0);
  std::mt19937 seeds(seed);
  int step = 0;
  for (int should_continue = 1; should_continue;) {
    for (const int limit = step + 100; step < limit; ++step) {
      SCOPED_TRACE("step " + std::to_string(step) + " of seed " + std::to_string(seed));
      SoakStep(comm, seeds()).run_random_scenario();
    }
    should_continue = MPI_Wtime() < end && !testing::Test::HasFailure();
    MPI_Allreduce(MPI_IN_PLACE, &should_continue, 1, MPI_INT, MPI_LAND, comm);
  }
  // Not std::println: ThreadSanitizer does not see the stream lock that it takes.
  if (get_world_rank() == 0) std::puts(std::format("seed {}: {} steps", seed, step).c_str());
}

TEST(Soak, MixesAllOperationsUnderRandomDelays) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  std::vector<MPI_Comm> comms(level == MPI_THREAD_MULTIPLE ? 3 : 1);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  const unsigned seed = get_environment_int("SOAK_SEED", 1) * 10;
  std::vector<std::jthread> threads;
  for (unsigned i = 1; i < comms.size(); ++i) threads.emplace_back(run_soak, comms[i], seed + i);
  run_soak(comms[0], seed);
  threads.clear();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace dunlin::test
