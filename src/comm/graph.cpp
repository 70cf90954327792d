// Graph and distributed graph topologies.
#include <algorithm>
#include <map>

#include "coll/collectives.hpp"
#include "comm/constructors.hpp"
#include "comm/reordering.hpp"
#include "comm/sparse_exchange.hpp"
#include "comm/topology.hpp"
#include "engine/request/task_request.hpp"

namespace dunlin {
namespace {

void check_ranks(std::span<const Rank> ranks, std::int64_t size, const char* name,
                 ErrorClass error_class = ErrorClass::rank) {
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] < 0 || ranks[i] >= size) {
      fail(error_class, "{}[{}] is {}, expected 0 to {}", name, i, ranks[i], size - 1);
    }
  }
}

void check_graph(const Comm& comm, std::span<const int> index, std::span<const Rank> edges) {
  comm.check_intra();
  if (std::ssize(index) > comm.get_size()) {
    fail(ErrorClass::arg, "nnodes is {}, but the communicator has {} ranks", index.size(),
         comm.get_size());
  }
  for (std::size_t i = 0; i < index.size(); ++i) {
    const int min_value = i > 0 ? index[i - 1] : 0;
    if (index[i] < min_value) {
      fail(ErrorClass::arg, "index[{}] is {}, expected at least {}", i, index[i], min_value);
    }
  }
  check_ranks(edges, std::ssize(index), "edges", ErrorClass::arg);
}

void check_weights(const Edges& edges) {
  for (const int weight : edges.weights.value_or(std::span<const int>())) {
    if (weight < 0) fail(ErrorClass::arg, "a weight is {}, expected at least 0", weight);
  }
}

// Describes an edge to one of its two endpoints.
struct EdgeMessage {
  Rank neighbor;
  int weight;
  int is_outgoing;
};
using EdgeMessagesByRank = std::map<Rank, std::vector<EdgeMessage>>;

// Returns the received edges by sender.
EdgeMessagesByRank exchange_edges(Comm& comm, const EdgeMessagesByRank& outgoing) {
  std::vector<SparseMessage> sent;
  for (const auto& [rank, messages] : outgoing) {
    sent.emplace_back(rank, std::vector(std::from_range, std::as_bytes(std::span(messages))));
  }
  std::vector<SparseMessage> received;
  coll::Team& team = comm.get_team();
  run_task(comm.get_vci(), exchange_sparse(team, comm.get_context() + edges_context, 0, sent,
                                           received, [&] { return coll::barrier(team); }));
  EdgeMessagesByRank incoming;
  for (const auto& [sender, bytes] : received) {
    std::vector<EdgeMessage>& messages = incoming[sender];
    messages.resize(bytes.size() / sizeof(EdgeMessage));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(messages)).begin());
  }
  return incoming;
}

// Sends the edges of `graph` to `destination`, and returns those of `source`.
std::shared_ptr<Topology> transfer_edges(Comm& comm, const Topology& graph, Rank source,
                                         Rank destination) {
  const auto exchange_bytes = [&](const ConstBuffer& sent, const Buffer& received) {
    run_task(comm.get_vci(),
             coll::exchange_with_neighbors(comm.get_team(), {{&source, 1}, {&destination, 1}}, sent,
                                           received));
  };
  auto received =
      std::make_shared<Topology>(Topology{.kind = graph.kind, .is_weighted = graph.is_weighted});
  for (const auto member : {&Topology::sources, &Topology::destinations, &Topology::source_weights,
                            &Topology::destination_weights}) {
    const std::vector<int>& sent_list = graph.*member;
    std::vector<int>& received_list = *received.*member;
    const Bytes sent_bytes = sent_list.size() * sizeof(int);
    Bytes received_bytes = 0;
    exchange_bytes(make_byte_buffer(&sent_bytes, sizeof sent_bytes),
                   make_byte_buffer(&received_bytes, sizeof received_bytes));
    received_list.resize(received_bytes / sizeof(int));
    exchange_bytes(make_byte_buffer(sent_list.data(), sent_bytes),
                   make_byte_buffer(received_list.data(), received_bytes));
  }
  return received;
}

// `graph` has the edges of this process's rank in `parent`. Null on all ranks if the order stays.
// Every step runs on `parent`, so that its revocation interrupts all ranks.
Ref<Comm> try_create_reordered_graph(Comm& parent, const Topology& graph, const Info* info) {
  const std::vector<Rank> rank_by_vertex =
      map_distributed_graph(parent, graph.destinations, graph.destination_weights);
  if (rank_by_vertex.empty()) return {};
  const Ref<Group> group = parent.get_group()->include_ranks(rank_by_vertex);
  const Rank own_vertex = group->get_rank();
  auto own_graph = transfer_edges(parent, graph, own_vertex, rank_by_vertex[parent.get_rank()]);
  Ref<Comm> comm = create_comm_with_hints(parent, info, {group->get_members(), own_vertex});
  comm->topology = std::move(own_graph);
  return comm;
}

}  // namespace

Rank map_to_graph(const Comm& comm, std::span<const int> index, std::span<const Rank> edges) {
  check_graph(comm, index, edges);
  return find_own_vertex(comm, static_cast<int>(index.size()), topo::DirectedGraph{index, edges});
}

Ref<Comm> create_graph(Comm& parent, std::span<const int> index, std::span<const Rank> edges,
                       bool reorder) {
  check_graph(parent, index, edges);
  Ref<Comm> comm = reorder && is_reordering_possible(parent)
                       ? create_reordered_comm(parent, map_to_graph(parent, index, edges))
                       : create_prefix_comm(parent, static_cast<int>(index.size()));
  if (!comm) return comm;
  auto graph = std::make_shared<Topology>();
  graph->kind = TopologyKind::graph;
  graph->index.assign(index.begin(), index.end());
  graph->edges.assign(edges.begin(), edges.end());
  const std::span<const Rank> neighbors = get_graph_neighbors(*graph, comm->get_rank());
  graph->sources.assign(neighbors.begin(), neighbors.end());
  graph->destinations = graph->sources;
  comm->topology = std::move(graph);
  return comm;
}

std::span<const Rank> get_graph_neighbors(const Topology& graph, Rank rank) {
  if (rank < 0 || rank >= std::ssize(graph.index)) {
    fail(ErrorClass::rank, "rank is {}, expected 0 to {}", rank, graph.index.size() - 1);
  }
  const int first = rank > 0 ? graph.index[rank - 1] : 0;
  return std::span(graph.edges).subspan(first, graph.index[rank] - first);
}

Ref<Comm> create_distributed_graph(Comm& parent, const Edges& in, const Edges& out,
                                   const Info* info, bool reorder) {
  parent.check_intra();
  auto graph = std::make_shared<Topology>();
  graph->kind = TopologyKind::distributed_graph;
  graph->is_weighted = in.weights && out.weights;
  const auto store_edges = [&](const Edges& edges, const char* name, std::vector<Rank>& ranks,
                               std::vector<int>& weights) {
    check_ranks(edges.ranks, parent.get_size(), name);
    check_weights(edges);
    ranks.assign(edges.ranks.begin(), edges.ranks.end());
    if (graph->is_weighted) weights.assign(edges.weights->begin(), edges.weights->end());
  };
  store_edges(in, "sources", graph->sources, graph->source_weights);
  store_edges(out, "destinations", graph->destinations, graph->destination_weights);
  if (reorder) {
    if (Ref<Comm> reordered = try_create_reordered_graph(parent, *graph, info)) return reordered;
  }
  Ref<Comm> comm = create_comm_with_hints(parent, info, parent.get_membership());
  comm->topology = std::move(graph);
  return comm;
}

Ref<Comm> create_distributed_graph(Comm& parent, std::span<const Rank> sources,
                                   std::span<const int> degrees, const Edges& out, const Info* info,
                                   bool reorder) {
  parent.check_intra();
  check_ranks(sources, parent.get_size(), "sources");
  check_ranks(out.ranks, parent.get_size(), "destinations");
  check_weights(out);
  EdgeMessagesByRank outgoing;
  for (std::size_t i = 0, edge = 0; i < sources.size(); ++i) {
    for (int k = 0; k < degrees[i]; ++k, ++edge) {
      const int weight = out.weights ? (*out.weights)[edge] : 0;
      outgoing[sources[i]].push_back({out.ranks[edge], weight, true});
      outgoing[out.ranks[edge]].push_back({sources[i], weight, false});
    }
  }
  Ref<Comm> comm = create_comm_with_hints(parent, info, parent.get_membership());
  auto graph = std::make_shared<Topology>();
  graph->kind = TopologyKind::distributed_graph;
  graph->is_weighted = out.weights.has_value();
  // Both ends list parallel edges in the same order: by specifying rank, then in input order.
  for (const auto& [sender, messages] : exchange_edges(*comm, outgoing)) {
    for (const EdgeMessage& message : messages) {
      (message.is_outgoing ? graph->destinations : graph->sources).push_back(message.neighbor);
      if (!graph->is_weighted) continue;
      (message.is_outgoing ? graph->destination_weights : graph->source_weights)
          .push_back(message.weight);
    }
  }
  if (reorder) {
    if (Ref<Comm> reordered = try_create_reordered_graph(parent, *graph, info)) return reordered;
  }
  comm->topology = std::move(graph);
  return comm;
}

}  // namespace dunlin
