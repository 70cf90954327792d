// Runs on 8 ranks. REORDER_DOMAIN_SIZE is the number of consecutive ranks of a node or NUMA domain
// that the mapping must respect, or 0 if the order must stay.
#include <algorithm>
#include <cstdlib>

#include "handles.hpp"

namespace dunlin::test {
namespace {

constexpr int rank_count = 8;

class Reordering : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::getenv("REORDER_DOMAIN_SIZE")) GTEST_SKIP();
  }

  // Each pair of vertices v and v + 4 must share a domain, which the identity would not give.
  static void expect_pairs_in_one_domain(MPI_Comm comm) {
    const Ints world_ranks = gather_peer_ranks(comm);
    const int domain_size = std::stoi(std::getenv("REORDER_DOMAIN_SIZE"));
    if (domain_size == 0) {
      EXPECT_EQ(world_ranks, make_sequence(rank_count));
      return;
    }
    for (int vertex = 0; vertex < 4; ++vertex) {
      EXPECT_EQ(world_ranks[vertex] / domain_size, world_ranks[vertex + 4] / domain_size) << vertex;
    }
  }

  // `sources` are the ranks whose data a neighborhood collective must deliver.
  static void expect_sources(MPI_Comm comm, const Ints& sources) {
    const int rank = get_comm_rank(comm);
    Ints received(sources.size(), MPI_PROC_NULL);
    EXPECT_OK(MPI_Neighbor_allgather(&rank, 1, MPI_INT, received.data(), 1, MPI_INT, comm));
    EXPECT_EQ(received, sources);
  }

  // A heavy edge joins each pair, and a light one leads to the next vertex.
  static Ints get_destinations(int vertex) { return {vertex ^ 4, (vertex + 1) % rank_count}; }
  static Ints get_sources(int vertex) { return {vertex ^ 4, (vertex + 7) % rank_count}; }
  static Ints get_weights(int vertex) { return {100 + vertex % 4, 1}; }

  static void expect_destinations_of_new_rank(MPI_Comm comm) {
    Ints destinations(2), weights(2);
    EXPECT_OK(MPI_Dist_graph_neighbors(comm, 0, nullptr, MPI_WEIGHTS_EMPTY, 2, destinations.data(),
                                       weights.data()));
    EXPECT_EQ(destinations, get_destinations(get_comm_rank(comm)));
    EXPECT_EQ(weights, get_weights(get_comm_rank(comm)));
  }

  const Ints dims = {2, 4}, periods = {1, 0};
};

// The first test, so that some ranks may not have started.
TEST_F(Reordering, CartesianMapIsLocalAndAgreesWithCreate) {
  int mapped_rank = -1;
  const auto map_rank = [&] {
    EXPECT_OK(MPI_Cart_map(MPI_COMM_WORLD, 2, dims.data(), periods.data(), &mapped_rank));
  };
  if (get_world_rank() == 0) map_rank();
  Comm grid, column;
  EXPECT_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, dims.data(), periods.data(), 1, grid.get_address()));
  if (get_world_rank() != 0) map_rank();
  const int rank = get_comm_rank(grid);
  EXPECT_EQ(rank, mapped_rank);
  expect_pairs_in_one_domain(grid);
  expect_sources(grid, {rank ^ 4, rank ^ 4, rank % 4 > 0 ? rank - 1 : MPI_PROC_NULL,
                        rank % 4 < 3 ? rank + 1 : MPI_PROC_NULL});
  const Ints world_ranks = gather_peer_ranks(grid);
  EXPECT_OK(MPI_Cart_sub(grid, Ints{1, 0}.data(), column.get_address()));
  EXPECT_EQ(gather_peer_ranks(column), (Ints{world_ranks[rank % 4], world_ranks[rank % 4 + 4]}));
}

TEST_F(Reordering, NeedsTheArgument) {
  Comm grid;
  EXPECT_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, dims.data(), periods.data(), 0, grid.get_address()));
  EXPECT_EQ(get_comm_rank(grid), get_world_rank());
}

TEST_F(Reordering, ExcludesTheLastRanksOfAnyParent) {
  const Ints small_dims = {2, 3};
  Comm parent, grid;
  int mapped_rank = -1;
  MPI_Comm_split(MPI_COMM_WORLD, 0, get_world_rank() * 3 % rank_count, parent.get_address());
  EXPECT_OK(MPI_Cart_map(parent, 2, small_dims.data(), periods.data(), &mapped_rank));
  EXPECT_OK(MPI_Cart_create(parent, 2, small_dims.data(), periods.data(), 1, grid.get_address()));
  EXPECT_EQ(grid.is_null(), get_comm_rank(parent) >= 6);
  EXPECT_EQ(mapped_rank, grid.is_null() ? MPI_UNDEFINED : get_comm_rank(grid));
}

TEST_F(Reordering, GraphMapAgreesWithCreate) {
  Ints index, edges;
  for (int vertex = 0; vertex < rank_count; ++vertex) {
    edges.push_back(vertex ^ 4);
    index.push_back(vertex + 1);
  }
  Comm graph;
  int mapped_rank = -1;
  EXPECT_OK(MPI_Graph_map(MPI_COMM_WORLD, rank_count, index.data(), edges.data(), &mapped_rank));
  EXPECT_OK(MPI_Graph_create(MPI_COMM_WORLD, rank_count, index.data(), edges.data(), 1,
                             graph.get_address()));
  EXPECT_EQ(get_comm_rank(graph), mapped_rank);
  expect_pairs_in_one_domain(graph);
  expect_sources(graph, {mapped_rank ^ 4});
}

TEST_F(Reordering, AdjacentEdgesMoveToTheProcessWithTheSameNewRank) {
  const int vertex = get_world_rank();
  Comm graph;
  EXPECT_OK(MPI_Dist_graph_create_adjacent(
      MPI_COMM_WORLD, 2, get_sources(vertex).data(), get_weights(vertex).data(), 2,
      get_destinations(vertex).data(), get_weights(vertex).data(),
      Info{{"mpi_assert_no_any_tag", "true"}}, 1, graph.get_address()));
  expect_pairs_in_one_domain(graph);
  expect_destinations_of_new_rank(graph);
  expect_sources(graph, get_sources(get_comm_rank(graph)));
  EXPECT_EQ(get_comm_hint(graph, "mpi_assert_no_any_tag"), "true");
}

TEST_F(Reordering, AnyRankMaySpecifyTheEdges) {
  const int vertex = (get_world_rank() + 3) % rank_count, degree = 2;
  Comm graph;
  EXPECT_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &vertex, &degree,
                                  get_destinations(vertex).data(), get_weights(vertex).data(),
                                  MPI_INFO_NULL, 1, graph.get_address()));
  expect_pairs_in_one_domain(graph);
  expect_destinations_of_new_rank(graph);
}

TEST_F(Reordering, AcceptsUnweightedEdgesAndIsolatedVertices) {
  const int destination = get_world_rank() + 4, source = get_world_rank() - 4;
  Comm graph;
  EXPECT_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, source == 1, &source, MPI_UNWEIGHTED,
                                           destination == 5, &destination, MPI_UNWEIGHTED,
                                           MPI_INFO_NULL, 1, graph.get_address()));
  expect_sources(graph, get_comm_rank(graph) == 5 ? Ints{1} : Ints{});
}

}  // namespace
}  // namespace dunlin::test
