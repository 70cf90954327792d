#include "rma/window/path_reason.hpp"

namespace dunlin::rma {
namespace {

// In the order of `PathReason`.
constexpr PathReasonText path_reason_texts[] = {
    {"loads, stores and CPU atomics", "the target's memory is mapped here"},
    {"active messages to a local peer",
     "its memory is not from MPI_Alloc_mem or MPI_Win_allocate and XPMEM does not map it, or "
     "ulimit -v prevents the mapping"},
    {"active messages to a local peer that is not polling",
     "the kernel denies cross-memory attach"},
    {"cross-memory attach", "the target was not polling, and its memory is not mapped here"},
    {"active messages to other nodes", "the provider has no RMA"},
    {"active messages for a region", "the provider failed to register it"},
    {"the provider's RMA", "the target is on another node, and its memory is registered"},
    {"active messages for noncontiguous data",
     "one message is faster than an RMA operation per contiguous block"},
    {"active messages for series of small operations",
     "the provider implements RMA in software, and coalesced messages need fewer system calls"},
    {"the provider's atomics", "the target is the window's only rank on its node"},
    {"active messages for large or noncontiguous accumulates",
     "the provider's atomics are implemented in software"},
    {"active messages for accumulates",
     "the target's local peers use CPU atomics, which need not be coherent with NIC atomics"},
    {"active messages for unaligned accumulates", "the provider's atomics need aligned elements"},
    {"active messages for an accumulate", "it has elements that span two regions"},
    {"a lock around accumulates",
     "an accumulate was too large, noncontiguous or unaligned for CPU atomics"},
    {"active messages, and point-to-point messages for large data",
     "the target's memory is on a device"},
};

}  // namespace

const PathReasonText& get_path_reason_text(PathReason reason) {
  return path_reason_texts[static_cast<int>(reason)];
}

}  // namespace dunlin::rma
