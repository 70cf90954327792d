// Partitioned communication. The two sides match once, then exchange byte ranges of the packed
// message, so neither depends on the other's partitioning or datatype.
//
// MPI_Psend_init sends an InitMessage, which MPI_Precv_init matches like any message. The data of
// each round then uses one of three protocols:
//
//   staged  Pready packs into shared memory, and the receiver unpacks: two copies, on two cores.
//           Small partitions are packed in batches, since lines that the receiver has read are slow
//           to write one by one. The receiver pulls fragments whose batch is late.
//   pulled  Pready only sets a flag, and the receiver copies from the send buffer.
//   pushed  The sender sends packets or RDMA writes after a CTS (network/stream.hpp).
#pragma once

#include <span>

#include "comm/comm.hpp"
#include "datatype/buffer.hpp"
#include "engine/request/request.hpp"

namespace dunlin::part {

// `buffer` spans all partitions. Both return an inactive persistent request.
Request& prepare_send(const ConstBuffer& buffer, int partitions, Rank destination, Tag tag,
                      Comm& comm);
Request& prepare_receive(const Buffer& buffer, int partitions, Rank source, Tag tag, Comm& comm);

// These are thread-safe. A call that fails marks no partition.

void mark_ready(Request& send, int first, int last);
void mark_ready(Request& send, std::span<const int> partitions);
bool has_arrived(Request& receive, int partition);

}  // namespace dunlin::part
