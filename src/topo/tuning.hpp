#pragma once

#include <cstdint>

namespace dunlin::topo::tuning {

// Directed edges. A larger graph keeps its order, which bounds the time and memory of mapping it.
// This admits a 27-point stencil on 131,072 ranks.
constexpr std::int64_t max_mapped_edge_count = 1 << 22;

// Vertices at which coarsening stops. Fewer would leave too coarse a choice of balanced bisections.
constexpr int coarsest_vertex_count = 32;

// Bisections of the coarsest graph, from different seed vertices, of which the best is kept.
constexpr int initial_bisection_count = 6;

// Refinement passes at each level. Later ones rarely lower the cut.
constexpr int max_refinement_pass_count = 4;

// Moves without improvement after which a refinement pass ends. Straightening a step in a boundary
// takes many moves of zero gain.
constexpr int max_unproductive_move_count = 128;

}  // namespace dunlin::topo::tuning
