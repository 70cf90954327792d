// Compares each collective's use of a modelled network with its lower bounds, and prints both.
// COLL_NODES sets the number of nodes, a power of two from 16.
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <print>

#include "base/selection_observer.hpp"
#include "coll/mismatch/signature.hpp"
#include "coll/network_simulation.hpp"
#include "coll/simulated_programs.hpp"

namespace dunlin::test {
namespace {

using coll::Kind;
using Extent = NetworkSimulation::Extent;

constexpr int nics_per_node = 4;
constexpr Bytes max_bytes_per_rank = 12_MiB;  // leaves 4 MiB for the other layers

std::string team_algorithm;

Cluster make_large_cluster(int ranks_per_node) {
  const char* setting = std::getenv("COLL_NODES");
  const int node_count = setting ? std::stoi(setting) : 32;
  Cluster cluster{get_two_socket_machine(), node_count * ranks_per_node, node_count};
  cluster.hierarchy = "flat";  // saves time, and does not affect the network
  cluster.nics_per_node = nics_per_node;
  return cluster;
}

// The results are not checked, so all ranks share their buffers.
class SharedArguments {
 public:
  SharedArguments(int rank_count, Kind kind, Bytes size)
      : rank_count_(rank_count), kind_(kind), count_(static_cast<Count>(size / 8)) {
    input_.resize(count_ * (has_block_per_rank(kind) ? rank_count : 1));
    output_ = input_;
  }

  Task start(coll::Team& team) {
    const Buffer input = make_word_buffer(input_.data(), count_);
    const Buffer output = make_word_buffer(output_.data(), count_);
    const Op& sum = Op::get_named(OpId::sum);
    switch (kind_) {
      case Kind::bcast:
        return coll::bcast(team, output, 0);
      case Kind::gather:
        return coll::gather(team, input, output, 0);
      case Kind::gatherv:
        return coll::gatherv(team, input, output, 0);
      case Kind::scatter:
        return coll::scatter(team, input, output, 0);
      case Kind::scatterv:
        return coll::scatterv(team, input, output, 0);
      case Kind::allgather:
        return coll::allgather(team, input, output);
      case Kind::allgatherv:
        return coll::allgatherv(team, input, output);
      case Kind::alltoall:
        return coll::alltoall(team, input, output);
      case Kind::alltoallv:
        return coll::alltoallv(team, input, output);
      case Kind::reduce:
        return coll::reduce(team, input, output, sum, 0);
      case Kind::allreduce:
        return coll::allreduce(team, input, output, sum);
      case Kind::scan:
        return coll::scan(team, input, output, sum);
      case Kind::exscan:
        return coll::exscan(team, input, output, sum);
      case Kind::reduce_scatter:
        return coll::reduce_scatter(team, input.slice(0, count_ * rank_count_), output, sum);
      default:
        return coll::barrier(team);
    }
  }

 private:
  static Buffer make_word_buffer(std::uint64_t* words, Count count) {
    return {reinterpret_cast<std::byte*>(words), count, &Datatype::get_named(TypeId::uint64)};
  }

  int rank_count_;
  Kind kind_;
  Count count_;
  Words input_;
  Words output_;
};

// Each bound holds for any algorithm; no algorithm need reach all of them.
struct LowerBounds {
  LowerBounds(const Cluster& cluster, Kind kind, Bytes size) {
    const Bytes other_nodes = cluster.nodes - 1;
    const Bytes node_size = cluster.get_ranks_per_node();
    const Bytes remote_blocks_bytes = other_nodes * node_size * size;
    const bool is_one_way = (kind >= Kind::bcast && kind <= Kind::scatterv) ||
                            kind == Kind::reduce || kind == Kind::scan || kind == Kind::exscan;
    message_count = (is_one_way ? 1 : 2) * other_nodes;
    round_count = std::bit_width(other_nodes);
    Bytes busiest_node_bytes = remote_blocks_bytes;  // in one direction
    if (kind >= Kind::gather && kind <= Kind::scatterv) {
      byte_count = remote_blocks_bytes;
    } else if (kind == Kind::alltoall || kind == Kind::alltoallv) {
      busiest_node_bytes *= node_size;
      byte_count = cluster.nodes * busiest_node_bytes;
    } else if (kind == Kind::allgather || kind == Kind::allgatherv ||
               kind == Kind::reduce_scatter) {
      byte_count = cluster.nodes * busiest_node_bytes;
    } else {
      byte_count = message_count * size;
      busiest_node_bytes = std::max(size, byte_count / cluster.nodes);
    }
    seconds = NetworkModel::latency + static_cast<double>(busiest_node_bytes) /
                                          (nics_per_node * NetworkModel::nic_bandwidth);
  }

  Bytes message_count;
  Bytes byte_count;
  int round_count;  // if a node sends or receives one message in a round
  double seconds;
};

class Scale : public testing::Test {
 protected:
  void start_job(int ranks_per_node, Extent extent) {
    cluster_ = make_large_cluster(ranks_per_node);
    simulation_.emplace(cluster_, extent);
    const NetworkCost setup = simulation_->run([](coll::Team& team) -> Task {
      while (!team.get_shm_state()) co_await coll::barrier(team);
    });
    std::println("{} nodes of {} ranks; the first calls and the setup take {} KiB a rank",
                 cluster_.nodes, ranks_per_node, setup.peak_bytes_per_rank / 1_KiB);
    std::println("call, algorithm: messages, bytes, rounds, microseconds (bounds); KiB a rank");
  }
  void TearDown() override { selection_observer = nullptr; }

  // `max_byte_ratio` is relative to the bound.
  NetworkCost measure(Kind kind, Bytes size, double max_byte_ratio) {
    selection_observer = [](SelectionKind, std::string_view collective, std::string_view algorithm,
                            Bytes) noexcept {
      if (!collective.contains("level")) team_algorithm = algorithm;
    };
    SharedArguments arguments(cluster_.ranks, kind, size);
    const NetworkCost cost =
        simulation_->run([&](coll::Team& team) { return arguments.start(team); });
    const LowerBounds bounds(cluster_, kind, size);
    const std::string row = format_text(
        "{} of {} B, {}: {} ({}), {} ({}), {} ({}), {:.1f} ({:.1f}); {}", get_collective_name(kind),
        size, team_algorithm, cost.message_count, bounds.message_count, cost.byte_count,
        bounds.byte_count, cost.round_count, bounds.round_count, cost.seconds * 1e6,
        bounds.seconds * 1e6, cost.peak_bytes_per_rank / 1_KiB);
    std::println("{}", row);
    EXPECT_GE(cost.message_count, bounds.message_count) << row;
    EXPECT_GE(cost.byte_count, bounds.byte_count) << row;
    EXPECT_LE(cost.byte_count, max_byte_ratio * static_cast<double>(bounds.byte_count)) << row;
    EXPECT_LE(cost.round_count, 2 * bounds.round_count) << row;
    EXPECT_LE(cost.peak_bytes_per_rank, max_bytes_per_rank) << row;
    return cost;
  }
  double get_level_count() const { return std::bit_width(cluster_.nodes - 1U); }

 private:
  Cluster cluster_;
  std::optional<NetworkSimulation> simulation_;
};

// A tree forwards small data once for each of its levels.
TEST_F(Scale, SmallCallsTakeLogarithmicRounds) {
  start_job(128, Extent::all_nodes);
  measure(Kind::barrier, 0, 1);
  for (const Kind kind : {Kind::bcast, Kind::reduce}) measure(kind, 8, 1);
  for (const Kind kind : {Kind::allreduce, Kind::scan, Kind::exscan, Kind::gather, Kind::gatherv,
                          Kind::scatter, Kind::scatterv}) {
    measure(kind, 8, get_level_count());
  }
}

TEST_F(Scale, BlocksEnterEachNodeOnce) {
  start_job(128, Extent::folded);
  for (const Kind kind :
       {Kind::allgather, Kind::allgatherv, Kind::alltoall, Kind::reduce_scatter}) {
    measure(kind, 8, 1);
  }
  measure(Kind::alltoallv, 8, 2);  // each block has a header of that size
}

// Only a node's leaders use the network, so the other ranks are left out to save memory.
TEST_F(Scale, LargeVectorsAreBandwidthOptimalAndUseAllNics) {
  constexpr Bytes size = 512_KiB;
  start_job(nics_per_node, Extent::all_nodes);
  measure(Kind::bcast, size, 1);
  measure(Kind::reduce, size, 1);
  EXPECT_LT(measure(Kind::allreduce, size, 1.1).seconds, 2 * size / NetworkModel::nic_bandwidth);
}

}  // namespace
}  // namespace dunlin::test
