// The uniform interface through which the rule table selects and starts an algorithm.
#pragma once

#include <cstdint>
#include <string_view>

#include "coll/arguments.hpp"
#include "coll/call.hpp"
#include "coll/level.hpp"
#include "coll/shm/call_ticket.hpp"

namespace dunlin::coll {

// What an algorithm needs from the ranks that run it.
enum class Scope : std::uint8_t {
  p2p = 1,            // they are one group
  shared_memory = 2,  // they share one ShmShape
  hierarchical = 4,   // they span nodes, each with a ShmShape
  intercomm = 8,      // they are the two groups of an intercommunicator
};

class ScopeSet {
 public:
  constexpr void add(Scope scope) { bits_ |= static_cast<std::uint8_t>(scope); }
  constexpr bool contains(Scope scope) const {
    return (bits_ & static_cast<std::uint8_t>(scope)) != 0;
  }

 private:
  std::uint8_t bits_ = 0;
};

// One level of one call. Selection may depend only on what is the same on all its ranks.
struct Invocation {
  const CollectiveCall& call;
  Kind kind;
  Level level;
  Arguments& arguments;  // starting an algorithm may move from it
  ScopeSet scopes{};
  // Of this node. A shape without a context only fixes the order of a reduction.
  const ShmShape* shape = nullptr;
  ShmContext* context = nullptr;
  const CallTicket* outer_ticket = nullptr;  // of the hierarchical call that holds `context`

  CallTicket take_ticket() const {
    return outer_ticket ? outer_ticket->make_nested() : CallTicket(*context, call);
  }
};

using Predicate = bool (*)(const Invocation&);
using StartFunction = Task (*)(const Invocation&);

struct Algorithm {
  std::string_view name;
  Scope scope;
  // Whether it works at all, given its scope. Null means always.
  Predicate is_applicable = nullptr;
  std::string_view requirement{};  // `is_applicable` in words, for the report
  // True if a rank can finish without receiving, and so could run ahead without bound.
  bool needs_flow_control = false;
  StartFunction start;
  // For a reduction in shared memory whose context could not be allocated: an algorithm over
  // messages that combines in the same order.
  StartFunction start_without_context = nullptr;

  bool can_run(const Invocation& invocation) const {
    return invocation.scopes.contains(scope) && (!is_applicable || is_applicable(invocation));
  }
};

}  // namespace dunlin::coll
