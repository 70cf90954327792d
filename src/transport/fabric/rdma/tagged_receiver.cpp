#include "transport/fabric/rdma/tagged_receiver.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <utility>

#include "os/local_socket.hpp"

namespace dunlin::fabric {

// It outlives a destroyed Transfer until the provider has reported its cancellation.
struct TaggedReceiver::Receive final : WorkRequest {
  enum class State : std::uint8_t { unposted, posted, completed };

  Receive(Transfer& owner, Rail& rail, std::span<std::byte> buffer, std::uint64_t tag)
      : WorkRequest(Kind::tagged_receive),
        receiver(owner.receiver_),
        transfer(&owner),
        rail(rail),
        buffer(buffer),
        tag(tag) {
    vci_index = receiver.rail_set_.get_vci_index();
    ++receiver.rail_set_.get_use_count(rail);
  }
  ~Receive() { --receiver.rail_set_.get_use_count(rail); }

  ssize_t try_post() override {
    const std::scoped_lock lock(rail.get_lock());
    const ssize_t result = fi_trecv(rail.get_endpoint(), buffer.data(), buffer.size(), nullptr,
                                    FI_ADDR_UNSPEC, tag, 0, get_context());
    if (result == 0) state = State::posted;
    return result;
  }
  void handle_completion(Bytes size) override {
    received_bytes = size;
    state = State::completed;
    receiver.completed_.push_back(*this);
  }

  TaggedReceiver& receiver;
  Transfer* transfer;  // null once it is destroyed
  Rail& rail;
  const std::span<std::byte> buffer;
  const std::uint64_t tag;
  State state = State::unposted;
  Bytes received_bytes = 0;
};

TaggedReceiver::Transfer::~Transfer() {
  for (Receive* receive : receives_) {
    receive->transfer = nullptr;
    if (receive->state == Receive::State::unposted) {
      receiver_.unposted_.remove(*receive);
      delete receive;
    } else if (receive->state == Receive::State::posted) {
      const std::scoped_lock lock(receive->rail.get_lock());
      fi_cancel(&receive->rail.get_endpoint()->fid, receive->get_context());
    }
  }
}

std::uint64_t TaggedReceiver::Transfer::add_stripe(Rail& rail, std::span<std::byte> buffer) {
  const std::uint64_t tag = std::exchange(receiver_.next_tag_, receiver_.next_tag_ + buffer.size());
  const Bytes max_bytes = rail.get_max_chunk_bytes();
  for (Bytes offset = 0; offset < buffer.size(); offset += max_bytes) {
    const std::span chunk = buffer.subspan(offset, std::min(max_bytes, buffer.size() - offset));
    auto* receive = new Receive(*this, rail, chunk, tag + offset);
    receives_.insert(receive);
    receiver_.unposted_.push_back(*receive);
  }
  pending_bytes_ += buffer.size();
  post_receive_requests(receiver_.unposted_);
  return tag;
}

// Each VCI has an eighth of all tags, from a random start.
TaggedReceiver::TaggedReceiver(RailSet& rail_set)
    : rail_set_(rail_set),
      next_tag_(os::generate_random_bits() / 16 +
                (static_cast<std::uint64_t>(rail_set.get_vci_index()) << 61)) {}

void TaggedReceiver::advance_receives() {
  post_receive_requests(unposted_);
  while (WorkRequest* request = completed_.pop_front()) {
    finish_receive(std::unique_ptr<Receive>(static_cast<Receive*>(request)));
  }
}

void TaggedReceiver::finish_receive(std::unique_ptr<Receive> receive) {
  Transfer* transfer = receive->transfer;
  if (!transfer) return;
  transfer->receives_.erase(receive.get());
  if (receive->received_bytes != receive->buffer.size()) {
    return rail_set_.fail_peer(transfer->source_,
                               format_text("a tagged message from it has {} bytes; expected {}",
                                           receive->received_bytes, receive->buffer.size()));
  }
  transfer->pending_bytes_ -= receive->received_bytes;
  if (transfer->is_complete() && transfer->on_complete) std::exchange(transfer->on_complete, {})();
}

}  // namespace dunlin::fabric
