#include "topo/graph_bisection.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <optional>
#include <queue>
#include <utility>

#include "topo/tuning.hpp"

namespace dunlin::topo {
namespace {

// Moves each vertex at most once, by highest gain, and then returns to the best state.
class RefinementPass {
 public:
  RefinementPass(const UndirectedGraph& graph, int target_weight, Sides& sides)
      : graph_(graph),
        sides_(sides),
        tolerance_(std::ranges::max(graph.vertex_weights) / 2),
        excess_weight_(-target_weight),
        gains_(sides.size()),
        is_locked_(sides.size()) {
    for (int vertex = 0; vertex < graph.get_vertex_count(); ++vertex) {
      int external_weight = 0;
      for (const auto [neighbor, weight] : graph.get_edges(vertex)) {
        (sides[neighbor] == sides[vertex] ? gains_[vertex] : external_weight) += weight;
      }
      gains_[vertex] = external_weight - gains_[vertex];
      if (external_weight > 0) enqueue_vertex(vertex);
      if (sides[vertex] != 0) continue;
      cut_ += external_weight;
      excess_weight_ += graph.vertex_weights[vertex];
    }
  }

  // Returns whether `sides` has changed.
  bool run_moves() {
    std::pair best_cost = get_cost();
    std::vector<int> unproductive_moves;
    bool has_improved = false;
    while (std::ssize(unproductive_moves) < tuning::max_unproductive_move_count) {
      const std::optional<int> vertex = select_vertex();
      if (!vertex) break;
      move_vertex(*vertex);
      unproductive_moves.push_back(*vertex);
      if (get_cost() >= best_cost) continue;
      best_cost = get_cost();
      unproductive_moves.clear();
      has_improved = true;
    }
    for (const int vertex : unproductive_moves) sides_[vertex] ^= 1;
    cut_ = best_cost.second;
    return has_improved;
  }

  int get_cut() const { return cut_; }

 private:
  // Among equal gains the latest entry is first, which moves adjacent vertices together.
  struct Candidate {
    int gain;
    int sequence_number;
    int vertex;

    auto operator<=>(const Candidate&) const = default;
  };

  int get_imbalance() const { return std::max(std::abs(excess_weight_) - tolerance_, 0); }
  std::pair<int, int> get_cost() const { return {get_imbalance(), cut_}; }

  void enqueue_vertex(int vertex) {
    queues_[sides_[vertex]].push({gains_[vertex], ++candidate_count_, vertex});
  }

  std::optional<Candidate> find_best_candidate(int side) {
    for (auto& queue = queues_[side]; !queue.empty(); queue.pop()) {
      const Candidate& top = queue.top();
      if (!is_locked_[top.vertex] && top.gain == gains_[top.vertex]) return top;
    }
    return std::nullopt;
  }

  std::optional<int> select_vertex() {
    if (get_imbalance() == 0) {
      const auto best = std::max({find_best_candidate(0), find_best_candidate(1)});
      return best ? std::optional(best->vertex) : std::nullopt;
    }
    const int side = excess_weight_ > 0 ? 0 : 1;
    if (const auto best = find_best_candidate(side)) return best->vertex;
    // The heavier side has no boundary left, as in a disconnected graph.
    for (int& vertex = scan_positions_[side]; vertex < graph_.get_vertex_count(); ++vertex) {
      if (sides_[vertex] == side && !is_locked_[vertex]) return vertex;
    }
    return std::nullopt;
  }

  void move_vertex(int vertex) {
    is_locked_[vertex] = true;
    cut_ -= gains_[vertex];
    sides_[vertex] ^= 1;
    excess_weight_ += (sides_[vertex] == 0 ? 1 : -1) * graph_.vertex_weights[vertex];
    for (const auto [neighbor, weight] : graph_.get_edges(vertex)) {
      if (is_locked_[neighbor]) continue;
      gains_[neighbor] += (sides_[neighbor] == sides_[vertex] ? -2 : 2) * weight;
      enqueue_vertex(neighbor);
    }
  }

  const UndirectedGraph& graph_;
  Sides& sides_;
  const int tolerance_;
  int excess_weight_;  // of side 0
  int cut_ = 0;
  std::vector<int> gains_;  // by vertex: how much its move lowers the cut
  std::vector<bool> is_locked_;
  std::array<std::priority_queue<Candidate>, 2> queues_;  // by side; may hold stale entries
  std::array<int, 2> scan_positions_{};
  int candidate_count_ = 0;
};

}  // namespace

Sides grow_bisection(const UndirectedGraph& graph, int target_weight) {
  const std::size_t vertex_count = graph.get_vertex_count();
  const auto seed_count = std::min<std::size_t>(tuning::initial_bisection_count, vertex_count);
  Sides best;
  int best_cut = INT_MAX;
  for (std::size_t seed = 0; seed < seed_count; ++seed) {
    Sides sides(vertex_count, 1);
    sides[seed * vertex_count / seed_count] = 0;
    if (const int cut = refine_bisection(graph, target_weight, sides); cut < best_cut) {
      best = std::move(sides);
      best_cut = cut;
    }
  }
  return best;
}

int refine_bisection(const UndirectedGraph& graph, int target_weight, Sides& sides) {
  for (int pass_count = 1;; ++pass_count) {
    RefinementPass pass(graph, target_weight, sides);
    if (!pass.run_moves() || pass_count == tuning::max_refinement_pass_count) return pass.get_cut();
  }
}

}  // namespace dunlin::topo
