// Every algorithm: its name, when it is applicable, and how it takes its arguments.
#pragma once

#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/intercomm/algorithms.hpp"
#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/reduce_shm_order.hpp"
#include "coll/p2p/tree.hpp"
#include "coll/selection/algorithm.hpp"
#include "coll/selection/reduce_linear.hpp"
#include "coll/shm/algorithms.hpp"
#include "coll/shm/team_shm_state.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll::algorithms {

inline Bytes get_element_size(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  return arguments.reduction ? arguments.reduction->get_element_size(arguments.bytes) : 1;
}
// An element must fit a staging buffer of any size.
inline bool has_small_elements(const Invocation& invocation) {
  return get_element_size(invocation) <= tuning::min_staging_buffer_bytes;
}
inline bool fits_element_in_buffer(const Invocation& invocation) {
  return get_element_size(invocation) <= invocation.shape->get_max_publish_bytes();
}
inline bool fits_element_per_rank(const Invocation& invocation) {
  return get_element_size(invocation) <= shared_memory::get_max_per_rank_bytes(*invocation.shape);
}
// A round must fit into half of the slots.
inline bool supports_ring(const Invocation& invocation) {
  return 2 * invocation.shape->size() <= invocation.shape->get_slot_count() &&
         invocation.arguments.bytes > 0 &&
         invocation.arguments.reduction->get_op().is_commutative();
}
inline bool supports_packed(const Invocation& invocation) {
  return !invocation.arguments.is_in_place && shared_memory::fits_offset_table(*invocation.shape);
}
inline bool is_pair(const Invocation& invocation) {
  return invocation.call.size() == 2 && invocation.level == Level::team;
}
inline bool has_two_levels(const Invocation& invocation) {
  return invocation.level == Level::team && invocation.call.size() > 2 &&
         invocation.call.get_team().get_hierarchy().has_two_levels();
}
inline bool is_commutative(const Invocation& invocation) {
  return invocation.arguments.reduction->get_op().is_commutative();
}
inline bool has_two_levels_and_commutes(const Invocation& invocation) {
  return has_two_levels(invocation) && is_commutative(invocation);
}
inline const NodeMap& get_node_map(const Invocation& invocation) {
  return invocation.call.get_team().get_hierarchy().get_node_map();
}
inline bool can_reduce_by_node(const Invocation& invocation) {
  return is_commutative(invocation) || get_node_map(invocation).has_consecutive_nodes();
}
inline bool is_inclusive(const Invocation& invocation) { return invocation.kind == Kind::scan; }
constexpr std::string_view two_level_requirement = "several nodes, of which one has several ranks";

// An algorithm with a NodeLevel has two variants. One serves a team that has no shared-memory
// contexts, or none yet.
constexpr bool with_context = true;
constexpr bool without_context = false;

inline hierarchical::NodeLevel make_node_level(const Invocation& invocation, bool uses_context) {
  if (!uses_context) return {};
  return {Level::node, invocation.context ? std::optional(invocation.take_ticket()) : std::nullopt,
          invocation.call.get_team().get_shm_state()->nic_leaders};
}

// Barrier.

constexpr Algorithm barrier_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .start =
        [](const Invocation& invocation) {
          return shared_memory::run_barrier_flat(invocation.take_ticket());
        },
};
constexpr Algorithm barrier_tree{
    .name = "tree",
    .scope = Scope::shared_memory,
    .start =
        [](const Invocation& invocation) {
          return shared_memory::run_reduce_tree(invocation.take_ticket(), {}, {}, make_bitwise_or(),
                                                all_ranks);
        },
};
template <bool uses_context>
constexpr Algorithm barrier_two_level{
    .name = uses_context ? "two_level" : "two_level_messages",
    .scope = uses_context ? Scope::hierarchical : Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .start =
        [](const Invocation& invocation) {
          return hierarchical::run_reduce(invocation.call,
                                          make_node_level(invocation, uses_context), {}, {},
                                          make_bitwise_or(), all_ranks);
        },
};
constexpr Algorithm barrier_dissemination{
    .name = "dissemination",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          return p2p::run_barrier_dissemination(invocation.call);
        },
};
constexpr Algorithm barrier_intercomm{
    .name = "intercomm_leader",
    .scope = Scope::intercomm,
    .start =
        [](const Invocation& invocation) {
          return intercomm::run_allreduce(invocation.call, {}, {}, make_bitwise_or());
        },
};

// Broadcast.

constexpr Algorithm bcast_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_bcast_flat(invocation.take_ticket(), arguments.output,
                                               arguments.root);
        },
};
constexpr Algorithm bcast_tree{
    .name = "tree",
    .scope = Scope::shared_memory,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_bcast_tree(invocation.take_ticket(), arguments.output,
                                               arguments.root);
        },
};
constexpr Algorithm bcast_pair_message{
    .name = "pair_message",
    .scope = Scope::shared_memory,
    .is_applicable = is_pair,
    .requirement = "exactly two ranks",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_pair_message(
              invocation.take_ticket(), arguments.root,
              p2p::run_bcast_knomial(invocation.call, arguments.output, arguments.root));
        },
};
template <bool uses_context>
constexpr Algorithm bcast_two_level{
    .name = uses_context ? "two_level" : "two_level_messages",
    .scope = uses_context ? Scope::hierarchical : Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return hierarchical::run_bcast(invocation.call, make_node_level(invocation, uses_context),
                                         arguments.output, arguments.root);
        },
};
constexpr Algorithm bcast_binomial{
    .name = "binomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_bcast_knomial(invocation.call, arguments.output, arguments.root);
        },
};
constexpr Algorithm bcast_knomial{
    .name = "knomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_bcast_knomial(invocation.call, arguments.output, arguments.root,
                                        get_low_latency_radix(invocation.call.size()));
        },
};
constexpr Algorithm bcast_double_tree{
    .name = "double_tree",
    .scope = Scope::p2p,
    .is_applicable = [](const Invocation& invocation) { return invocation.arguments.bytes > 0; },
    .requirement = "nonempty data",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_bcast_double_tree(invocation.call, arguments.output, arguments.root);
        },
};
constexpr Algorithm bcast_intercomm{
    .name = "intercomm_leader",
    .scope = Scope::intercomm,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return intercomm::run_bcast(invocation.call, arguments.output, arguments.root);
        },
};

// Gather and allgather.

constexpr Algorithm gather_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_gather_flat(invocation.take_ticket(), arguments.input,
                                                std::move(arguments.output_blocks), arguments.bytes,
                                                arguments.root);
        },
};
constexpr Algorithm gather_pair_message{
    .name = "pair_message",
    .scope = Scope::shared_memory,
    .is_applicable = is_pair,
    .requirement = "exactly two ranks",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_pair_message(
              invocation.take_ticket(), 1 - arguments.root,
              p2p::run_gather_linear(invocation.call, arguments.input,
                                     std::move(arguments.output_blocks), arguments.root));
        },
};
constexpr Algorithm gather_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_gather(invocation.call, arguments.input,
                                          std::move(arguments.output_blocks), arguments.root);
        },
};
constexpr Algorithm gather_binomial{
    .name = "binomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_gather_binomial(invocation.call, arguments.input,
                                          std::move(arguments.output_blocks), arguments.root);
        },
};
constexpr Algorithm gather_linear{
    .name = "linear",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_gather_linear(invocation.call, arguments.input,
                                        std::move(arguments.output_blocks), arguments.root);
        },
};
constexpr Algorithm gather_intercomm{
    .name = "intercomm_linear",
    .scope = Scope::intercomm,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return intercomm::run_gather(invocation.call, arguments.input,
                                       std::move(arguments.output_blocks), arguments.root);
        },
};
template <bool uses_context>
constexpr Algorithm allgather_two_level{
    .name = uses_context ? "two_level" : "two_level_messages",
    .scope = uses_context ? Scope::hierarchical : Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_allgather(
              invocation.call, make_node_level(invocation, uses_context), arguments.input,
              std::move(arguments.output_blocks), arguments.bytes);
        },
};
constexpr Algorithm allgather_multi_leader{
    .name = "multi_leader",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_allgather_multi_leader(invocation.call, arguments.input,
                                                          std::move(arguments.output_blocks));
        },
};
constexpr Algorithm allgather_bruck{
    .name = "bruck",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_allgather_bruck(invocation.call, arguments.input,
                                          std::move(arguments.output_blocks));
        },
};
constexpr Algorithm allgather_ring{
    .name = "ring",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_allgather_ring(invocation.call, arguments.input,
                                         std::move(arguments.output_blocks));
        },
};
constexpr Algorithm allgather_intercomm{
    .name = "intercomm_linear",
    .scope = Scope::intercomm,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return intercomm::run_alltoall(invocation.call, Blocks::repeat(arguments.input),
                                         std::move(arguments.output_blocks));
        },
};

// Scatter and alltoall.

constexpr Algorithm scatter_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .is_applicable = fits_element_per_rank,
    .requirement = "fewer ranks than a staging buffer has bytes",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_scatter_flat(invocation.take_ticket(),
                                                 arguments.input_blocks[0], arguments.output,
                                                 arguments.bytes, arguments.root);
        },
};
constexpr Algorithm scatter_packed{
    .name = "packed",
    .scope = Scope::shared_memory,
    .is_applicable = supports_packed,
    .requirement = "an offset table that fits a staging buffer",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_scatter_packed(invocation.take_ticket(),
                                                   std::move(arguments.input_blocks),
                                                   arguments.output, arguments.root);
        },
};
constexpr Algorithm scatter_pair_message{
    .name = "pair_message",
    .scope = Scope::shared_memory,
    .is_applicable = is_pair,
    .requirement = "exactly two ranks",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_pair_message(
              invocation.take_ticket(), arguments.root,
              p2p::run_scatter_linear(invocation.call, std::move(arguments.input_blocks),
                                      arguments.output, arguments.root));
        },
};
constexpr Algorithm scatter_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_scatter(invocation.call, std::move(arguments.input_blocks),
                                           arguments.output, arguments.root);
        },
};
constexpr Algorithm scatter_binomial{
    .name = "binomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_scatter_binomial(invocation.call, std::move(arguments.input_blocks),
                                           arguments.output, arguments.root);
        },
};
constexpr Algorithm scatter_linear{
    .name = "linear",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_scatter_linear(invocation.call, std::move(arguments.input_blocks),
                                         arguments.output, arguments.root);
        },
};
constexpr Algorithm scatter_intercomm{
    .name = "intercomm_linear",
    .scope = Scope::intercomm,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return intercomm::run_scatter(invocation.call, std::move(arguments.input_blocks),
                                        arguments.output, arguments.root);
        },
};
constexpr Algorithm alltoall_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .is_applicable = fits_element_per_rank,
    .requirement = "fewer ranks than a staging buffer has bytes",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_alltoall_flat(
              invocation.take_ticket(), arguments.input_blocks[0], arguments.output_blocks[0],
              arguments.is_in_place);
        },
};
constexpr Algorithm alltoall_packed{
    .name = "packed",
    .scope = Scope::shared_memory,
    .is_applicable = supports_packed,
    .requirement = "no MPI_IN_PLACE, and an offset table that fits a staging buffer",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_alltoallv_packed(
              invocation.take_ticket(), std::move(arguments.input_blocks),
              std::move(arguments.output_blocks), {0, invocation.call.size()});
        },
};
constexpr Algorithm alltoall_bruck{
    .name = "bruck",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_alltoall_bruck(invocation.call, std::move(arguments.input_blocks),
                                         std::move(arguments.output_blocks));
        },
};
constexpr Algorithm alltoall_scattered{
    .name = "scattered",
    .scope = Scope::p2p,
    .is_applicable = [](const Invocation& invocation) { return !invocation.arguments.is_in_place; },
    .requirement = "no MPI_IN_PLACE",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_alltoall_scattered(invocation.call, std::move(arguments.input_blocks),
                                             std::move(arguments.output_blocks));
        },
};
// It sends nothing for an empty block, so a rank may finish without receiving.
constexpr Algorithm alltoallv_scattered = [] {
  Algorithm algorithm = alltoall_scattered;
  algorithm.needs_flow_control = true;
  return algorithm;
}();
constexpr Algorithm alltoall_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels,
    .requirement = two_level_requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_alltoall(invocation.call, std::move(arguments.input_blocks),
                                            std::move(arguments.output_blocks));
        },
};
constexpr Algorithm alltoallv_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_two_levels(invocation) &&
                 hierarchical::supports_alltoallv(get_node_map(invocation));
        },
    .requirement = "up to 65,535 nodes, of which one has several ranks",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_alltoallv(invocation.call,
                                             arguments.is_in_place
                                                 ? std::nullopt
                                                 : std::optional(std::move(arguments.input_blocks)),
                                             std::move(arguments.output_blocks));
        },
};
constexpr Algorithm alltoall_pairwise{
    .name = "pairwise",
    .scope = Scope::p2p,
    .is_applicable = [](const Invocation& invocation) { return invocation.arguments.is_in_place; },
    .requirement = "MPI_IN_PLACE",
    .start =
        [](const Invocation& invocation) {
          return p2p::run_alltoall_pairwise(invocation.call,
                                            std::move(invocation.arguments.output_blocks));
        },
};
constexpr Algorithm alltoall_intercomm{
    .name = "intercomm_linear",
    .scope = Scope::intercomm,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return intercomm::run_alltoall(invocation.call, std::move(arguments.input_blocks),
                                         std::move(arguments.output_blocks));
        },
};

// Reduce and allreduce.

inline bool is_nontrivial_and_commutative(const Invocation& invocation) {
  return invocation.call.size() > 1 && invocation.arguments.bytes > 0 && is_commutative(invocation);
}
constexpr std::string_view commutative_requirement =
    "several ranks, nonempty data and a commutative operation";

constexpr Algorithm reduce_local_copy{
    .name = "local_copy",
    .scope = Scope::p2p,
    .is_applicable = [](const Invocation& invocation) { return invocation.call.size() == 1; },
    .requirement = "exactly one rank",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          copy_local_block(arguments.input, arguments.output);
          return Task();
        },
};
constexpr Algorithm reduce_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .is_applicable = has_small_elements,
    .requirement = "elements of at most 16 KiB",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_reduce_flat(invocation.take_ticket(), arguments.input,
                                                arguments.output, *arguments.reduction,
                                                arguments.root);
        },
    .start_without_context =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shm_order::run_reduce(invocation.call, *invocation.shape, shm_order::Order::flat,
                                       arguments.input, arguments.output, *arguments.reduction,
                                       arguments.root);
        },
};
constexpr Algorithm allreduce_shared_result{
    .name = "shared_result",
    .scope = Scope::shared_memory,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_small_elements(invocation) && invocation.arguments.bytes > 0;
        },
    .requirement = "nonempty data, and elements of at most 16 KiB",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_allreduce_shared_result(
              invocation.take_ticket(), arguments.input, arguments.output, *arguments.reduction);
        },
    .start_without_context = reduce_flat.start_without_context,
};
constexpr Algorithm reduce_ring{
    .name = "ring",
    .scope = Scope::shared_memory,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_small_elements(invocation) && supports_ring(invocation);
        },
    .requirement =
        "at most 32 ranks, a commutative operation, nonempty data, and elements of at most 16 KiB",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_reduce_ring(invocation.take_ticket(), arguments.input,
                                                arguments.output, *arguments.reduction,
                                                arguments.root);
        },
    .start_without_context =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shm_order::run_reduce(invocation.call, *invocation.shape, shm_order::Order::ring,
                                       arguments.input, arguments.output, *arguments.reduction,
                                       arguments.root);
        },
};
constexpr Algorithm reduce_tree{
    .name = "tree",
    .scope = Scope::shared_memory,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_small_elements(invocation) && invocation.call.size() > 1;
        },
    .requirement = "elements of at most 16 KiB",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_reduce_tree(invocation.take_ticket(), arguments.input,
                                                arguments.output, *arguments.reduction,
                                                arguments.root);
        },
    .start_without_context =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shm_order::run_reduce(invocation.call, *invocation.shape, shm_order::Order::tree,
                                       arguments.input, arguments.output, *arguments.reduction,
                                       arguments.root);
        },
};
template <bool uses_context>
constexpr Algorithm reduce_two_level{
    .name = uses_context ? "two_level" : "two_level_messages",
    .scope = uses_context ? Scope::hierarchical : Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_two_levels(invocation) && has_small_elements(invocation) &&
                 can_reduce_by_node(invocation);
        },
    .requirement =
        "several nodes, of which one has several ranks, elements of at most 16 KiB, and a "
        "commutative operation or consecutive ranks on each node",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return hierarchical::run_reduce(
              invocation.call, make_node_level(invocation, uses_context), arguments.input,
              arguments.output, *arguments.reduction, arguments.root);
        },
};
constexpr Algorithm reduce_linear{
    .name = "linear",
    .scope = Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) {
          return invocation.level == Level::team &&
                 invocation.call.get_team().get_hierarchy().has_shared_node() &&
                 can_reduce_by_node(invocation);
        },
    .requirement =
        "a node with several ranks, and a commutative operation or consecutive ranks on each node",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          return run_reduce_linear(invocation.call, invocation.arguments);
        },
};
constexpr Algorithm reduce_binomial{
    .name = "binomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_knomial(invocation.call, arguments.input, arguments.output,
                                         *arguments.reduction, arguments.root);
        },
};
constexpr Algorithm reduce_knomial{
    .name = "knomial",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_knomial(invocation.call, arguments.input, arguments.output,
                                         *arguments.reduction, arguments.root,
                                         get_low_latency_radix(invocation.call.size()));
        },
};
constexpr Algorithm reduce_double_tree{
    .name = "double_tree",
    .scope = Scope::p2p,
    .is_applicable = is_nontrivial_and_commutative,
    .requirement = commutative_requirement,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_double_tree(invocation.call, arguments.input, arguments.output,
                                             *arguments.reduction, arguments.root);
        },
};
constexpr Algorithm reduce_intercomm{
    .name = "intercomm_leader",
    .scope = Scope::intercomm,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return intercomm::run_reduce(invocation.call, arguments.input, arguments.output,
                                       *arguments.reduction, arguments.root);
        },
};
constexpr Algorithm allreduce_knomial{
    .name = "knomial",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_allreduce_knomial(invocation.call, arguments.input, arguments.output,
                                            *arguments.reduction);
        },
};
constexpr Algorithm allreduce_bruck{
    .name = "bruck",
    .scope = Scope::p2p,
    .is_applicable = is_nontrivial_and_commutative,
    .requirement = commutative_requirement,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_allreduce_bruck(invocation.call, arguments.input, arguments.output,
                                          *arguments.reduction);
        },
};
constexpr Algorithm allreduce_recursive_doubling{
    .name = "recursive_doubling",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_allreduce_recursive_doubling(invocation.call, arguments.input,
                                                       arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm allreduce_rabenseifner{
    .name = "rabenseifner",
    .scope = Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) {
          return invocation.call.size() >= 4 &&
                 invocation.arguments.bytes > get_element_size(invocation);
        },
    .requirement = "at least four ranks and two elements",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_allreduce_rabenseifner(invocation.call, arguments.input, arguments.output,
                                                 *arguments.reduction);
        },
};
constexpr Algorithm allreduce_intercomm{
    .name = "intercomm_leader",
    .scope = Scope::intercomm,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return intercomm::run_allreduce(invocation.call, arguments.input, arguments.output,
                                          *arguments.reduction);
        },
};

// Scan and exscan. Both shared-memory algorithms combine from left to right, like the linear one.

inline Task start_scan_linear(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  return p2p::run_scan_linear(invocation.call, arguments.input, arguments.output,
                              *arguments.reduction, is_inclusive(invocation));
}

constexpr Algorithm scan_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .is_applicable = fits_element_in_buffer,
    .requirement = "elements that fit a staging buffer",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_scan_flat(invocation.take_ticket(), arguments.input,
                                              arguments.output, *arguments.reduction,
                                              is_inclusive(invocation));
        },
    .start_without_context = start_scan_linear,
};
constexpr Algorithm scan_chain{
    .name = "chain",
    .scope = Scope::shared_memory,
    .is_applicable =
        [](const Invocation& invocation) {
          return fits_element_in_buffer(invocation) && invocation.arguments.bytes > 0;
        },
    .requirement = "nonempty data, and elements that fit a staging buffer",
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return shared_memory::run_scan_chain(invocation.take_ticket(), arguments.input,
                                               arguments.output, *arguments.reduction,
                                               is_inclusive(invocation));
        },
    .start_without_context = start_scan_linear,
};
constexpr Algorithm scan_linear{
    .name = "linear",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start = start_scan_linear,
};
constexpr Algorithm scan_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) {
          return has_two_levels(invocation) && get_node_map(invocation).has_consecutive_nodes();
        },
    .requirement = "several nodes with consecutive ranks, of which one has several",
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return hierarchical::run_scan(invocation.call, arguments.input, arguments.output,
                                        *arguments.reduction, invocation.kind);
        },
};
constexpr Algorithm scan_recursive_doubling{
    .name = "recursive_doubling",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start =
        [](const Invocation& invocation) {
          const Arguments& arguments = invocation.arguments;
          return p2p::run_scan_recursive_doubling(invocation.call, arguments.input,
                                                  arguments.output, *arguments.reduction,
                                                  is_inclusive(invocation));
        },
};

// Reduce-scatter.

constexpr Algorithm reduce_scatter_flat{
    .name = "flat",
    .scope = Scope::shared_memory,
    .is_applicable = fits_element_per_rank,
    .requirement = "one element for each rank to fit a staging buffer",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_reduce_scatter_flat(
              invocation.take_ticket(), std::move(arguments.input_blocks), arguments.output,
              arguments.bytes, *arguments.reduction);
        },
    .start_without_context =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shm_order::run_reduce_scatter(
              invocation.call, *invocation.shape, shm_order::Order::flat,
              std::move(arguments.input_blocks), arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_ring{
    .name = "ring",
    .scope = Scope::shared_memory,
    .is_applicable =
        [](const Invocation& invocation) {
          return fits_element_in_buffer(invocation) && supports_ring(invocation);
        },
    .requirement =
        "at most 32 ranks, a commutative operation, nonempty data, and elements that fit a staging "
        "buffer",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shared_memory::run_reduce_scatter_ring(
              invocation.take_ticket(), std::move(arguments.input_blocks), arguments.output,
              arguments.bytes, *arguments.reduction);
        },
    .start_without_context =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return shm_order::run_reduce_scatter(
              invocation.call, *invocation.shape, shm_order::Order::ring,
              std::move(arguments.input_blocks), arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_allreduce{
    .name = "allreduce",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_scatter_by_allreduce(invocation.call, arguments.input,
                                                      std::move(arguments.input_blocks),
                                                      arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_two_level_allreduce{
    .name = "two_level_allreduce",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels_and_commutes,
    .requirement = "a commutative operation, and several nodes, of which one has several ranks",
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_reduce_scatter_by_allreduce(
              invocation.call, arguments.input, std::move(arguments.input_blocks), arguments.output,
              *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_two_level_bruck{
    .name = "two_level_bruck",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels_and_commutes,
    .requirement = reduce_scatter_two_level_allreduce.requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_reduce_scatter_by_leaders(
              invocation.call, arguments.input, std::move(arguments.input_blocks), arguments.output,
              *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_two_level{
    .name = "two_level",
    .scope = Scope::p2p,
    .is_applicable = has_two_levels_and_commutes,
    .requirement = reduce_scatter_two_level_allreduce.requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return hierarchical::run_reduce_scatter(invocation.call,
                                                  std::move(arguments.input_blocks),
                                                  arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_bruck{
    .name = "bruck",
    .scope = Scope::p2p,
    .is_applicable = is_nontrivial_and_commutative,
    .requirement = commutative_requirement,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_scatter_bruck(invocation.call, std::move(arguments.input_blocks),
                                               arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_pairwise{
    .name = "pairwise",
    .scope = Scope::p2p,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return p2p::run_reduce_scatter_pairwise(invocation.call,
                                                  std::move(arguments.input_blocks),
                                                  arguments.output, *arguments.reduction);
        },
};
constexpr Algorithm reduce_scatter_intercomm{
    .name = "intercomm_leader",
    .scope = Scope::intercomm,
    .start =
        [](const Invocation& invocation) {
          Arguments& arguments = invocation.arguments;
          return intercomm::run_reduce_scatter(invocation.call, arguments.input,
                                               std::move(arguments.input_blocks), arguments.output,
                                               *arguments.reduction);
        },
};

// Neighborhood collectives. In a Cartesian topology every edge has a reverse edge, so no rank can
// run ahead.

inline Task start_neighbor_linear(const Invocation& invocation) {
  Arguments& arguments = invocation.arguments;
  return p2p::run_neighbor_linear(invocation.call, arguments.edges,
                                  std::move(arguments.input_blocks),
                                  std::move(arguments.output_blocks));
}

constexpr Algorithm neighbor_cartesian{
    .name = "cartesian",
    .scope = Scope::p2p,
    .is_applicable =
        [](const Invocation& invocation) { return invocation.arguments.edges.is_cartesian; },
    .requirement = "a Cartesian topology",
    .start = start_neighbor_linear,
};
constexpr Algorithm neighbor_linear{
    .name = "linear",
    .scope = Scope::p2p,
    .needs_flow_control = true,
    .start = start_neighbor_linear,
};

}  // namespace dunlin::coll::algorithms
