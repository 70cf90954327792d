// Rendezvous by RDMA. The receiver reads, in stripes if the sender has several NICs. The sender
// writes instead in two cases: on a TCP stream, where a read is a request for a write that must
// then be acknowledged, and when its unmatched messages hold all the registrations that it may
// make. With Provider::uses_tagged_rendezvous the sender always writes, as tagged messages, and the
// receiver selects the stripes.

#include <algorithm>
#include <optional>

#include "base/counters.hpp"
#include "transport/fabric/endpoint.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

using Opcode = RdmaEngine::Opcode;

Counter striped_message_count("network_striped", "Large messages transferred over several NICs");

// Which of the rank's NICs carry a message.
class StripePlan {
 public:
  StripePlan(const FabricContext& context, const transport::NicPolicy& policy, Bytes size)
      : preferred_nic_(policy.preferred_nic < 0
                           ? -1
                           : context.nic_order[policy.preferred_nic % context.nic_order.size()]),
        first_nic_index_(policy.is_hashing_enabled
                             ? static_cast<int>(policy.envelope_hash % context.assigned_nic_count)
                             : 0),
        stripe_count_(std::clamp<Bytes>(
            policy.is_striping_enabled && preferred_nic_ < 0 ? size / tuning::min_stripe_bytes : 1,
            1, std::min<Bytes>(context.assigned_nic_count, max_stripe_count))) {}

  int get_stripe_count() const { return stripe_count_; }
  bool uses_default_nic() const {
    return stripe_count_ == 1 && first_nic_index_ == 0 && preferred_nic_ < 0;
  }
  Rail& get_rail(RailSet& rail_set, int stripe_index) const {
    return preferred_nic_ < 0 ? rail_set.get_assigned_rail(first_nic_index_ + stripe_index)
                              : rail_set.get_rail(preferred_nic_);
  }

 private:
  int preferred_nic_;
  int first_nic_index_;
  int stripe_count_;
};

// Calls `visit(stripe_index, offset, part)` for each part of `buffer` that is not empty.
void for_each_stripe(std::span<std::byte> buffer, Bytes stripe_count, auto visit) {
  const Bytes stripe_bytes = round_up(divide_round_up(buffer.size(), stripe_count), 4_KiB);
  for (int stripe_index = 0; stripe_index * stripe_bytes < buffer.size(); ++stripe_index) {
    const Bytes offset = stripe_index * stripe_bytes;
    visit(stripe_index, offset,
          buffer.subspan(offset, std::min(stripe_bytes, buffer.size() - offset)));
  }
}

class StripedRegistration final : public transport::Registration {
 public:
  explicit StripedRegistration(Bytes& registration_count)
      : registration_count_(++registration_count) {}
  ~StripedRegistration() override { --registration_count_; }

  std::span<const std::byte> get_packed_rkey() const override {
    return std::as_bytes(std::span(stripes_));
  }

  bool try_await_data(std::function<void()> on_complete) override {
    if (!tagged_transfer_ || tagged_transfer_->is_complete()) return false;
    tagged_transfer_->on_complete = std::move(on_complete);
    return true;
  }

  // A stripe's address is then a tag: the one that the first byte of `buffer` would have there.
  void post_tagged_receives(RailSet& rail_set, TaggedReceiver& receiver, Proc source,
                            std::span<std::byte> buffer, const StripePlan& plan) {
    TaggedReceiver::Transfer& transfer =
        tagged_transfer_.emplace(receiver, rail_set.get_peer(source));
    for_each_stripe(
        buffer, plan.get_stripe_count(),
        [&](int stripe_index, Bytes offset, std::span<std::byte> part) {
          Rail& rail = plan.get_rail(rail_set, stripe_index);
          stripes_.push_back({transfer.add_stripe(rail, part) - offset, {}, rail.get_address()});
        });
  }

  bool add_stripe(const RailSet& rail_set, Rail& rail, std::span<const std::byte> memory,
                  std::uint64_t access) {
    auto region =
        rail.register_memory(memory.data(), memory.size(), access, rail_set.get_use_count(rail));
    if (!region) return false;
    stripes_.push_back(
        {reinterpret_cast<std::uint64_t>(memory.data()), region->get_key(), rail.get_address()});
    regions_.push_back(std::move(region));
    return true;
  }

 private:
  Bytes& registration_count_;
  std::vector<Stripe> stripes_;
  std::vector<std::unique_ptr<transport::MemoryRegion>> regions_;
  std::optional<TaggedReceiver::Transfer> tagged_transfer_;
};

}  // namespace

// Half of the registrations are reserved for receives, which always complete
// soon.
bool Endpoint::can_register(bool is_send) const {
  const Provider& provider = rail_set_.get_context().provider;
  const Bytes max_count = provider.is_software ? tuning::max_software_registration_count
                                               : tuning::max_hardware_registration_count;
  return provider.capabilities.has_rma &&
         registration_count_ < (is_send ? max_count / 2 : max_count);
}

std::unique_ptr<transport::Registration> Endpoint::register_send_buffer(
    std::span<const std::byte> data, const transport::NicPolicy& policy) {
  const Provider& provider = rail_set_.get_context().provider;
  const StripePlan plan(rail_set_.get_context(), policy, data.size());
  if (!can_register(true) || provider.uses_tagged_rendezvous ||
      (plan.uses_default_nic() && provider.is_single_stream)) {
    return nullptr;
  }

  auto registration = std::make_unique<StripedRegistration>(registration_count_);
  for (int stripe_index = 0; stripe_index < plan.get_stripe_count(); ++stripe_index) {
    Rail& rail = plan.get_rail(rail_set_, stripe_index);
    if (!registration->add_stripe(rail_set_, rail, data, FI_REMOTE_READ)) return nullptr;
  }
  return registration;
}

std::unique_ptr<transport::Registration> Endpoint::register_receive_buffer(
    Proc source, std::span<std::byte> buffer, const transport::NicPolicy& policy) {
  if (!can_register(false)) return nullptr;
  auto registration = std::make_unique<StripedRegistration>(registration_count_);
  if (const FabricContext& context = rail_set_.get_context();
      context.provider.uses_tagged_rendezvous) {
    registration->post_tagged_receives(rail_set_, tagged_receiver_, source, buffer,
                                       StripePlan(context, policy, buffer.size()));
    return registration;
  }
  // The probe of a new TCP connection is a read.
  const std::uint64_t access =
      FI_REMOTE_WRITE |
      (rail_set_.get_context().provider.needs_connection_probe ? FI_REMOTE_READ : 0);
  return registration->add_stripe(rail_set_, rail_set_.get_primary_rail(), buffer, access)
             ? std::move(registration)
             : nullptr;
}

std::vector<Stripe> Endpoint::parse_stripes(Peer& owner, std::span<const std::byte> packed_rkey) {
  std::vector<Stripe> stripes = parse_packed_rkey(packed_rkey);
  if (stripes.empty()) {
    rail_set_.fail_peer(owner, "it sent a malformed remote key for a rendezvous message");
    return {Stripe{}};  // the transfer then completes as failed
  }
  return stripes;
}

// Returns the stripes on a network that a local NIC is on, or else the first stripe.
std::vector<Stripe> Endpoint::select_stripes(Peer& owner, std::span<const std::byte> packed_rkey) {
  std::vector<Stripe> stripes = parse_stripes(owner, packed_rkey);
  const Stripe first = stripes.front();
  std::erase_if(stripes,
                [&](const Stripe& stripe) { return !rail_set_.is_on_local_network(stripe.nic); });
  if (stripes.empty()) stripes.push_back(first);
  return stripes;
}

void Endpoint::start_striped_transfer(Opcode opcode, Peer& peer, std::span<const Stripe> stripes,
                                      std::span<std::byte> buffer,
                                      transport::Completion& completion) {
  if (stripes.size() > 1) striped_message_count.add();
  for_each_stripe(
      buffer, stripes.size(), [&](int stripe_index, Bytes offset, std::span<std::byte> part) {
        const Stripe& stripe = stripes[stripe_index];
        rdma_.start_transfer(opcode, rail_set_.get_stripe_path(peer, stripe.nic, stripe_index),
                             {peer.proc, stripe.key, stripe.address + offset}, part, completion);
      });
}

void Endpoint::rdma_read(Proc source, std::span<const std::byte> packed_rkey,
                         std::span<std::byte> destination_buffer,
                         transport::Completion& completion) {
  Peer& peer = rail_set_.get_peer(source);
  start_striped_transfer(Opcode::read, peer, select_stripes(peer, packed_rkey), destination_buffer,
                         completion);
}

// In a stream, a unit that is partly empty costs as much as a full one, and so does the packet.
std::span<const std::byte> Endpoint::rdma_write(Proc destination,
                                                std::span<const std::byte> packed_rkey,
                                                std::span<const std::byte> data,
                                                transport::Completion& completion) {
  Peer& peer = rail_set_.get_peer(destination);
  const std::span buffer(const_cast<std::byte*>(data.data()), data.size());
  if (rail_set_.get_context().provider.uses_tagged_rendezvous) {
    start_striped_transfer(Opcode::tagged_send, peer, parse_stripes(peer, packed_rkey), buffer,
                           completion);
    return {};
  }
  const Stripe stripe = select_stripes(peer, packed_rkey).front();
  const bool has_fin_payload =
      rail_set_.get_context().provider.is_single_stream && data.size() > stream_unit_bytes;
  const Bytes fin_payload_bytes = has_fin_payload ? data.size() % stream_unit_bytes : 0;
  rdma_.start_transfer(Opcode::write_before_packet, rail_set_.get_stripe_path(peer, stripe.nic, 0),
                       {destination, stripe.key, stripe.address},
                       buffer.first(data.size() - fin_payload_bytes), completion);
  return data.last(fin_payload_bytes);
}

}  // namespace dunlin::fabric
