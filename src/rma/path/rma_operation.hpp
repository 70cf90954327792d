// The description of a one-sided operation, and the general entry point that issues it.
#pragma once

#include "datatype/op.hpp"
#include "rma/sync/store_order.hpp"
#include "rma/window/window_state.hpp"

namespace dunlin::rma {

enum class RmaOpcode : std::uint8_t { put, get, accumulate, get_accumulate, compare_and_swap };

// One operation, or a fragment of one.
struct RmaOperation {
  RmaOpcode opcode;
  Bytes size;            // of the packed data
  Buffer target;         // in the target's address space, until it is mapped
  ConstBuffer origin{};  // for compare-and-swap: the new value, then the expected one
  Buffer result{};
  OpId op = OpId::null;
  const Datatype* element_type = nullptr;       // of an atomic operation
  transport::Completion* completion = nullptr;  // counts it while it uses the user buffers

  bool is_atomic() const { return opcode >= RmaOpcode::accumulate; }
  bool has_result() const { return opcode != RmaOpcode::put && opcode != RmaOpcode::accumulate; }
  bool is_write() const { return opcode != RmaOpcode::get && op != OpId::no_op; }
  bool is_contiguous() const {
    return target.is_contiguous() && origin.is_contiguous() && result.is_contiguous();
  }
  Aint get_address() const { return reinterpret_cast<Aint>(target.base); }
};

// Checks the epoch and the target range, and selects a path. Creates a request unless `request` is
// null.
void issue_operation(WindowState& window, Rank rank, Aint displacement, RmaOperation& operation,
                     Request** request);
[[noreturn, gnu::cold]] void throw_truncation(const char* from, Bytes size, const char* to,
                                              Bytes capacity);

inline void complete_inline(Request** request) {
  if (!request) return;
  StoreOrder::fence_after_request();
  *request = &Request::get_completed();
}

}  // namespace dunlin::rma
