// Buffered sends. An attached buffer's capacity equals its size: there is no per-message overhead.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "comm/comm.hpp"
#include "engine/request/request.hpp"

namespace dunlin::api {

// Empty is MPI_BUFFER_AUTOMATIC.
using AttachedBuffer = std::optional<std::span<std::byte>>;
// The attached buffer of a communicator, a session or the process.
using BufferSlot = std::shared_ptr<SendBuffer>;

BufferSlot& get_process_buffer();

void attach_buffer(BufferSlot& slot, AttachedBuffer memory);
AttachedBuffer detach_buffer(BufferSlot& slot);
void flush_buffer(BufferSlot& slot);
Request* iflush_buffer(BufferSlot& slot, ErrorHandlerOwner owner);

void bsend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm);
Request* ibsend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm);
Request* bsend_init(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm);

}  // namespace dunlin::api
