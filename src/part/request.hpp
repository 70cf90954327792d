// Creation and cleanup, which partitioned send and receive requests share.
#pragma once

#include <functional>
#include <memory>

#include "comm/comm.hpp"
#include "engine/request/request.hpp"

namespace dunlin::part {

// Returns an inactive request that carries its peer and tag for diagnostics.
Request& make_request(std::unique_ptr<RequestOperation> operation, Request::Kind kind, Rank peer,
                      Tag tag, Comm& comm);

// The error of a partitioned request, once its peer has failed or its communicator is revoked.
[[gnu::cold]] std::optional<Error> find_interruption(const Request& request);

[[noreturn, gnu::cold]] void throw_invalid_partition(int partition, std::size_t partitions);

// Calls `try_cleanup` now, and during later calls, until it returns true. It releases the resources
// of a freed request that the peer may still use.
void defer_cleanup(std::function<bool()> try_cleanup);

}  // namespace dunlin::part
