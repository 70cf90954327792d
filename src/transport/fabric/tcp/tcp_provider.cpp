#include "transport/fabric/tcp/tcp_provider.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "transport/fabric/tcp/tcp_endpoint.hpp"

namespace dunlin::fabric::tcp {
namespace {

// The context of each object is its TcpEndpoint, since a Rail passes none.
TcpEndpoint& get_endpoint(const fid& object) { return *static_cast<TcpEndpoint*>(object.context); }

// For the members of a Domain, which are deleted with it and need no binding.
constinit fi_ops member_ops{
    .size = sizeof(fi_ops),
    .close = [](fid*) { return 0; },
    .bind = [](fid*, fid*, std::uint64_t) { return 0; },
    .control =
        [](fid* object, int command, void* argument) {
          if (command == FI_GETWAIT)
            *static_cast<int*>(argument) = get_endpoint(*object).get_wait_fd();
          return command == FI_GETWAIT || command == FI_ENABLE ? 0 : -FI_ENOSYS;
        },
};

// The fields of the header that depend on `segments` and `flags` are filled in here.
ssize_t post_operation(fid_ep* endpoint, fi_addr_t destination, FrameHeader header,
                       std::span<const iovec> segments, void* context, std::uint64_t flags = 0) {
  if (segments.size() > max_segment_count) return -FI_EINVAL;
  Operation operation{.header = header, .context = context};
  for (Bytes i = 0; i < segments.size(); ++i) {
    operation.segments[i] = segments[i];
    operation.header.size += segments[i].iov_len;
  }
  operation.header.needs_response =
      header.opcode == Opcode::read || (flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE));
  return -get_endpoint(endpoint->fid).post_operation(destination, operation);
}

template <Opcode Code>
ssize_t post_rma(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  return post_operation(
      endpoint, message->addr,
      {.opcode = Code, .key = message->rma_iov->key, .offset = message->rma_iov->addr},
      {message->msg_iov, message->iov_count}, message->context, flags);
}

constinit fi_ops_msg message_ops{
    .size = sizeof(fi_ops_msg),
    .recv = [](fid_ep* endpoint, void* data, size_t size, void*, fi_addr_t,
               void* context) -> ssize_t {
      get_endpoint(endpoint->fid)
          .get_buffers()
          .post_receive({{static_cast<std::byte*>(data), size}, context});
      return 0;
    },
    .send =
        [](fid_ep* endpoint, const void* data, size_t size, void*, fi_addr_t destination,
           void* context) {
          const iovec segment{const_cast<void*>(data), size};
          return post_operation(endpoint, destination, {Opcode::message}, {&segment, 1}, context);
        },
    .sendmsg =
        [](fid_ep* endpoint, const fi_msg* message, std::uint64_t flags) {
          return post_operation(endpoint, message->addr, {Opcode::message},
                                {message->msg_iov, message->iov_count}, message->context, flags);
        },
};

constinit fi_ops_tagged tagged_ops{
    .size = sizeof(fi_ops_tagged),
    .recv = [](fid_ep* endpoint, void* data, size_t size, void*, fi_addr_t, std::uint64_t tag,
               std::uint64_t, void* context) -> ssize_t {
      get_endpoint(endpoint->fid)
          .get_buffers()
          .post_tagged_receive(tag, {{static_cast<std::byte*>(data), size}, context});
      return 0;
    },
    .send =
        [](fid_ep* endpoint, const void* data, size_t size, void*, fi_addr_t destination,
           std::uint64_t tag, void* context) {
          const iovec segment{const_cast<void*>(data), size};
          return post_operation(endpoint, destination,
                                {.opcode = Opcode::tagged_message, .key = tag}, {&segment, 1},
                                context);
        },
    .sendmsg =
        [](fid_ep* endpoint, const fi_msg_tagged* message, std::uint64_t flags) {
          return post_operation(endpoint, message->addr,
                                {.opcode = Opcode::tagged_message, .key = message->tag},
                                {message->msg_iov, message->iov_count}, message->context, flags);
        },
};

constinit fi_ops_rma rma_ops{.size = sizeof(fi_ops_rma),
                             .readmsg = post_rma<Opcode::read>,
                             .writemsg = post_rma<Opcode::write>};

constinit fi_ops_ep endpoint_ops{
    .size = sizeof(fi_ops_ep),
    .cancel = [](fid* endpoint, void* context) -> ssize_t {
      get_endpoint(*endpoint).get_buffers().cancel_tagged_receive(context);
      return 0;
    },
};

constinit fi_ops_cm connection_ops{
    .size = sizeof(fi_ops_cm),
    .getname =
        [](fid* endpoint, void* name, size_t* size) {
          if (std::exchange(*size, sizeof(Address)) < sizeof(Address)) return -FI_ETOOSMALL;
          std::memcpy(name, &get_endpoint(*endpoint).get_address(), sizeof(Address));
          return 0;
        },
};

constinit fi_ops_av address_vector_ops{
    .size = sizeof(fi_ops_av),
    .insert =
        [](fid_av* vector, const void* name, size_t, fi_addr_t* index, std::uint64_t, void*) {
          Address address{};
          std::memcpy(&address, name, sizeof address);
          *index = get_endpoint(vector->fid).add_peer(address);
          return 1;
        },
};

ssize_t read_completions(fid_cq* queue, void* buffer, size_t max_count) {
  TcpEndpoint& endpoint = get_endpoint(queue->fid);
  endpoint.poll();
  CompletionQueue& completions = endpoint.get_completions();
  if (completions.empty()) return -FI_EAGAIN;
  Bytes count = 0;
  for (; count < max_count && !completions.empty() && completions.front().error == 0;
       completions.pop_front()) {
    static_cast<fi_cq_msg_entry*>(buffer)[count++] = {.op_context = completions.front().context,
                                                      .len = completions.front().received_bytes};
  }
  return count > 0 ? static_cast<ssize_t>(count) : -FI_EAVAIL;
}

ssize_t read_error(fid_cq* queue, fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
  CompletionQueue& completions = get_endpoint(queue->fid).get_completions();
  if (completions.empty() || completions.front().error == 0) return -FI_EAGAIN;
  *entry = {.op_context = completions.front().context, .err = completions.front().error};
  completions.pop_front();
  return 1;
}

constinit fi_ops_cq queue_ops{
    .size = sizeof(fi_ops_cq), .read = read_completions, .readerr = read_error};

constinit fi_ops region_ops{
    .size = sizeof(fi_ops),
    .close =
        [](fid* object) {
          const std::unique_ptr<fid_mr> region(reinterpret_cast<fid_mr*>(object));
          get_endpoint(*object).remove_region(region->key);
          return 0;
        },
};

constinit fi_ops_mr registration_ops{
    .size = sizeof(fi_ops_mr),
    .reg =
        [](fid* domain, const void* base, size_t size, std::uint64_t access, std::uint64_t,
           std::uint64_t key, std::uint64_t, fid_mr** region, void*) {
          const Region range{reinterpret_cast<std::uintptr_t>(base), size, access};
          if (!get_endpoint(*domain).get_buffers().try_add_region(key, range)) return -FI_ENOKEY;
          *region = new fid_mr{.fid = {FI_CLASS_MR, domain->context, &region_ops}, .key = key};
          return 0;
        },
};

struct Domain : fid_domain {
  explicit Domain(const Address& nic_address) : fid_domain{}, state(nic_address) {}

  TcpEndpoint state;
  fid_av address_vector{.fid = {FI_CLASS_AV, &state, &member_ops}, .ops = &address_vector_ops};
  fid_cq queue{.fid = {FI_CLASS_CQ, &state, &member_ops}, .ops = &queue_ops};
  fid_ep endpoint{.fid = {FI_CLASS_EP, &state, &member_ops},
                  .ops = &endpoint_ops,
                  .cm = &connection_ops,
                  .msg = &message_ops,
                  .rma = &rma_ops,
                  .tagged = &tagged_ops};
};

template <auto Member>
constexpr auto open_member = [](fid_domain* domain, auto* /*attributes*/, auto** object, void*) {
  *object = &(static_cast<Domain*>(domain)->*Member);
  return 0;
};

constinit fi_ops_domain domain_ops{.size = sizeof(fi_ops_domain),
                                   .av_open = open_member<&Domain::address_vector>,
                                   .cq_open = open_member<&Domain::queue>,
                                   .endpoint = open_member<&Domain::endpoint>};

constinit fi_ops domain_object_ops{
    .size = sizeof(fi_ops),
    .close =
        [](fid* object) {
          delete static_cast<Domain*>(reinterpret_cast<fid_domain*>(object));
          return 0;
        },
};

int open_domain(fid_fabric* /*fabric*/, fi_info* info, fid_domain** result, void* /*context*/) {
  Address nic_address{};
  std::memcpy(&nic_address.ipv6, info->src_addr, std::min(info->src_addrlen, sizeof(sockaddr_in6)));
  auto* domain = new Domain(nic_address);
  domain->fid = {FI_CLASS_DOMAIN, &domain->state, &domain_object_ops};
  domain->ops = &domain_ops;
  domain->mr = &registration_ops;
  *result = domain;
  return 0;
}

constinit fi_ops_fabric fabric_ops{
    .size = sizeof(fi_ops_fabric),
    .domain = open_domain,
    .trywait = [](fid_fabric*, fid** queues,
                  int) { return get_endpoint(**queues).try_prepare_wait() ? 0 : -FI_EAGAIN; },
};

}  // namespace

void adopt_info(fi_info& info) {
  std::free(std::exchange(info.fabric_attr->prov_name,
                          strndup(provider_name.data(), provider_name.size())));
  info.caps = FI_MSG | FI_TAGGED | FI_RMA;
  info.domain_attr->mr_mode = 0;
  info.domain_attr->mr_key_size = sizeof(FrameHeader::key);
  info.ep_attr->max_msg_size = UINT32_MAX;
}

int open_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** fabric, void* /*context*/) {
  static constinit fid_fabric instance{.fid = {FI_CLASS_FABRIC, nullptr, &member_ops},
                                       .ops = &fabric_ops};
  *fabric = &instance;
  return 0;
}

}  // namespace dunlin::fabric::tcp
