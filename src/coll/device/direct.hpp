// Collectives that copy and reduce directly between the device buffers of one node's ranks.
#pragma once

#include "coll/arguments.hpp"
#include "coll/shm/call_ticket.hpp"
#include "device/kernels/arguments.hpp"

namespace dunlin::coll::on_device {

constexpr std::string_view direct_algorithm_name = "device_direct";
constexpr int max_direct_rank_count = device::ReduceArguments::max_operand_count;

// The same on all ranks.
enum class DirectOutcome { host_buffers_only, declined, done };

// Only a rank knows where its buffers are, so this first agrees on whether all can take part.
// `ticket` is nested.
Task try_run_direct(CallTicket ticket, const Arguments& arguments, DirectOutcome& outcome);

}  // namespace dunlin::coll::on_device
