// Assigns the vertices of a virtual topology to the processes of a communicator. Vertex v is rank v
// of the new communicator; see topo/rank_mapping.hpp for the mapping itself.
#pragma once

#include <span>
#include <vector>

#include "comm/comm.hpp"
#include "topo/rank_mapping.hpp"

namespace dunlin {

// False if every topology keeps the order of `comm`. It is local, and equal on all ranks.
bool is_reordering_possible(const Comm& comm);

// This process's vertex, or `undefined` if it is not among the first `vertex_count` ranks of
// `comm`. They send no message, but wait for the members on this node to have joined the job.
Rank find_own_vertex(const Comm& comm, int vertex_count, const topo::Grid& grid);
Rank find_own_vertex(const Comm& comm, int vertex_count, const topo::DirectedGraph& graph);

// Collective. Ranks the processes of `parent` by `own_vertex`, and is null where that is
// `undefined`.
Ref<Comm> create_reordered_comm(Comm& parent, Rank own_vertex);

// Collective. Each rank passes the edges from the vertex with its number; `weights` may be empty.
// Returns the rank in `parent` that gets each vertex, or nothing if the order stays.
std::vector<Rank> map_distributed_graph(Comm& parent, std::span<const Rank> destinations,
                                        std::span<const int> weights);

}  // namespace dunlin
