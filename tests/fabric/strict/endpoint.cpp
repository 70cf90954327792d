// Endpoints and their queues: the rules of each operation.

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "strict.hpp"

namespace dunlin::strict {
namespace {

std::atomic<fi_ops_msg*> real_messages;
std::atomic<fi_ops_tagged*> real_tagged;
std::atomic<fi_ops_rma*> real_rma;
std::atomic<fi_ops_atomic*> real_atomics;
std::atomic<fi_ops_cq*> real_queue;

struct LocalBuffer {
  const void* memory;
  std::size_t size;
  void* descriptor;
  std::uint64_t access;
};

Region* get_checked_region(Domain& domain, const LocalBuffer& local) {
  auto* region = static_cast<Region*>(local.descriptor);
  const auto base = reinterpret_cast<std::uintptr_t>(local.memory);
  require(domain.regions.contains(region) && region->is_enabled,
          "a local buffer is not registered in this domain");
  require(base >= region->base && base + local.size <= region->base + region->size,
          "a local buffer lies outside its region");
  require(region->access & local.access, "a local region lacks the access that it is used for");
  return region;
}

bool should_return_eagain(Domain& domain) { return domain.random() % 8 == 0; }

// Checks an operation that will complete, and has `post` pass it on.
template <class Post>
ssize_t begin_operation(fid_ep* endpoint, void* context, std::initializer_list<LocalBuffer> buffers,
                        Post post) {
  const DomainGuard guard(endpoint->fid);
  Domain& domain = guard.domain;
  require(context && !domain.in_flight.contains(context), "a context is null or still in flight");
  const std::uint64_t access = buffers.begin()->access;
  std::size_t& count = access == FI_RECV  ? domain.receive_count
                       : access & FI_RECV ? domain.tagged_receive_count
                                          : domain.send_count;
  Domain::Operation operation{&count, {}};
  for (const LocalBuffer& local : buffers) {
    require(local.size <= max_message_bytes, "an operation exceeds max_msg_size");
    if (domain.needs_descriptors) {
      operation.regions.push_back(get_checked_region(domain, local));
    }
  }
  if (count == (access & FI_RECV ? receive_depth : transmit_depth) ||
      should_return_eagain(domain)) {
    return -FI_EAGAIN;
  }
  const ssize_t result = post();
  if (result != 0) return result;
  std::memset(context, 0xdd, sizeof(fi_context2));
  for (Region* region : operation.regions) ++region->use_count;
  ++count;
  domain.in_flight.emplace(context, std::move(operation));
  return 0;
}

void end_operation(Domain& domain, void* context) {
  const auto entry = domain.in_flight.extract(context);
  if (!entry) return;
  for (Region* region : entry.mapped().regions) --region->use_count;
  --*entry.mapped().count;
}

std::uint64_t translate_address(std::uint64_t address, std::uint64_t key) {
  require(get_profile().caps & FI_RMA, "RMA is used without FI_RMA");
  require(key != FI_KEY_NOTAVAIL, "a key was read before its region was enabled");
  const bool by_address = get_profile().mr_mode & FI_MR_VIRT_ADDR;
  return by_address ? address - key % (1ULL << address_bits) : address;
}

ssize_t receive_message(fid_ep* endpoint, void* memory, std::size_t size, void* descriptor,
                        fi_addr_t source, void* context) {
  return begin_operation(endpoint, context, {{memory, size, descriptor, FI_RECV}}, [&] {
    return real_messages.load()->recv(endpoint, memory, size, nullptr, source, context);
  });
}

ssize_t receive_tagged(fid_ep* endpoint, void* memory, std::size_t size, void* descriptor,
                       fi_addr_t source, std::uint64_t tag, std::uint64_t ignored_bits,
                       void* context) {
  require(get_profile().caps & FI_TAGGED, "a tag is used without FI_TAGGED");
  return begin_operation(endpoint, context, {{memory, size, descriptor, FI_RECV | FI_TAGGED}}, [&] {
    return real_tagged.load()->recv(endpoint, memory, size, nullptr, source, tag, ignored_bits,
                                    context);
  });
}

ssize_t send_tagged(fid_ep* endpoint, const fi_msg_tagged* message, std::uint64_t flags) {
  require(get_profile().caps & FI_TAGGED, "a tag is used without FI_TAGGED");
  const LocalBuffer local{message->msg_iov->iov_base, message->msg_iov->iov_len, *message->desc,
                          FI_SEND};
  fi_msg_tagged forwarded = *message;
  forwarded.desc = nullptr;
  return begin_operation(endpoint, message->context, {local},
                         [&] { return real_tagged.load()->sendmsg(endpoint, &forwarded, flags); });
}

bool is_lost(fid_ep* endpoint, fi_addr_t destination) {
  auto& domain = *static_cast<Domain*>(endpoint->fid.context);
  return loses_first_sends() && domain.contacted.insert(destination).second;
}

ssize_t send_confirmed(fid_ep* endpoint, const fi_msg* message, std::uint64_t flags) {
  require(message->iov_count == 1 && (flags & FI_DELIVERY_COMPLETE), "a send is not confirmed");
  const LocalBuffer local{message->msg_iov->iov_base, message->msg_iov->iov_len, *message->desc,
                          FI_SEND};
  fi_msg forwarded = *message;
  forwarded.desc = nullptr;
  return begin_operation(endpoint, message->context, {local}, [&]() -> ssize_t {
    if (!is_lost(endpoint, message->addr)) {
      return real_messages.load()->sendmsg(endpoint, &forwarded, flags);
    }
    static_cast<Domain*>(endpoint->fid.context)->failed.push_back(message->context);
    return 0;
  });
}

ssize_t send_message(fid_ep* endpoint, const void* memory, std::size_t size, void* descriptor,
                     fi_addr_t destination, void* context) {
  return begin_operation(endpoint, context, {{memory, size, descriptor, FI_SEND}}, [&] {
    require(!is_lost(endpoint, destination), "a send is lost, and its sender will never know");
    return real_messages.load()->send(endpoint, memory, size, nullptr, destination, context);
  });
}

ssize_t inject_message(fid_ep* endpoint, const void* memory, std::size_t size,
                       fi_addr_t destination) {
  const DomainGuard guard(endpoint->fid);
  require(size <= max_inject_bytes, "an inject exceeds inject_size");
  if (should_return_eagain(guard.domain)) return -FI_EAGAIN;
  static const bool lossy = read_number_variable("STRICT_LOSSY", 0) == 1;
  if (lossy) {
    guard.domain.failed.push_back(nullptr);
    return 0;
  }
  return real_messages.load()->inject(endpoint, memory, size, destination);
}

template <std::uint64_t access>
ssize_t transfer_data(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  require(message->iov_count == 1 && message->rma_iov_count == 1, "an operation exceeds iov_limit");
  fi_rma_iov remote_iov = *message->rma_iov;
  remote_iov.addr = translate_address(remote_iov.addr, remote_iov.key);
  fi_msg_rma forwarded = *message;
  forwarded.rma_iov = &remote_iov;
  forwarded.desc = nullptr;
  const LocalBuffer local{message->msg_iov->iov_base, message->msg_iov->iov_len, *message->desc,
                          access};
  const auto post = access == FI_READ ? real_rma.load()->readmsg : real_rma.load()->writemsg;
  return begin_operation(endpoint, message->context, {local}, [&]() -> ssize_t {
    if (!is_lost(endpoint, message->addr)) return post(endpoint, &forwarded, flags);
    require(access == FI_READ, "a write is the first on its connection");
    static_cast<Domain*>(endpoint->fid.context)->failed.push_back(message->context);
    return 0;
  });
}

// An atomic as the real provider takes it.
struct ForwardedAtomic {
  explicit ForwardedAtomic(const fi_msg_atomic& original)
      : remote_iov(*original.rma_iov), message(original) {
    require(original.iov_count == 1 && remote_iov.count <= max_atomic_count,
            "an atomic is too long");
    require(!get_profile().is_verbs || !(remote_iov.key & cached_key_bit),
            "an atomic uses a cached key, which any duplicate registration invalidates in ofi_rxm");
    remote_iov.addr = translate_address(remote_iov.addr, remote_iov.key);
    message.rma_iov = &remote_iov;
    message.desc = nullptr;
    constexpr std::size_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
    require(
        original.datatype <= FI_DOUBLE && (original.datatype < FI_FLOAT || original.op != FI_PROD),
        "an atomic that is not offered is used");
    size = remote_iov.count * sizes[original.datatype];
    operand = {original.msg_iov->addr, size, *original.desc, FI_WRITE};
  }

  fi_rma_ioc remote_iov;
  fi_msg_atomic message;
  std::size_t size;
  LocalBuffer operand{};
};

ssize_t apply_atomic(fid_ep* endpoint, const fi_msg_atomic* original, std::uint64_t flags) {
  const ForwardedAtomic forwarded(*original);
  return begin_operation(endpoint, original->context, {forwarded.operand}, [&] {
    return real_atomics.load()->writemsg(endpoint, &forwarded.message, flags);
  });
}

ssize_t fetch_atomic(fid_ep* endpoint, const fi_msg_atomic* original, fi_ioc* result,
                     void** result_descriptor, std::size_t count, std::uint64_t flags) {
  const ForwardedAtomic forwarded(*original);
  const LocalBuffer old_value{result->addr, forwarded.size, *result_descriptor, FI_READ};
  return begin_operation(endpoint, original->context, {forwarded.operand, old_value}, [&] {
    return real_atomics.load()->readwritemsg(endpoint, &forwarded.message, result, nullptr, count,
                                             flags);
  });
}

ssize_t compare_atomic(fid_ep* endpoint, const fi_msg_atomic* original, const fi_ioc* compare,
                       void** compare_descriptor, std::size_t compare_count, fi_ioc* result,
                       void** result_descriptor, std::size_t result_count, std::uint64_t flags) {
  const ForwardedAtomic forwarded(*original);
  const LocalBuffer expected{compare->addr, forwarded.size, *compare_descriptor, FI_WRITE};
  const LocalBuffer old_value{result->addr, forwarded.size, *result_descriptor, FI_READ};
  return begin_operation(
      endpoint, original->context, {forwarded.operand, expected, old_value}, [&] {
        return real_atomics.load()->compwritemsg(endpoint, &forwarded.message, compare, nullptr,
                                                 compare_count, result, nullptr, result_count,
                                                 flags);
      });
}

ssize_t read_queue(fid_cq* queue, void* entries, std::size_t capacity) {
  const DomainGuard guard(queue->fid);
  if (!guard.domain.failed.empty()) return -FI_EAVAIL;
  std::vector<fi_cq_msg_entry>& delayed = guard.domain.delayed;
  auto* out = static_cast<fi_cq_msg_entry*>(entries);
  const ssize_t read = real_queue.load()->read(queue, out, capacity);
  if (read < 0 && read != -FI_EAGAIN) return read;
  if (read > 0) delayed.insert(delayed.end(), out, out + read);

  std::shuffle(delayed.begin(), delayed.end(), guard.domain.random);
  const std::size_t count = guard.domain.random() % (std::min(capacity, delayed.size()) + 1);
  for (std::size_t i = 0; i < count; ++i) {
    out[i] = delayed.back();
    delayed.pop_back();
    end_operation(guard.domain, out[i].op_context);
  }
  return count > 0 ? static_cast<ssize_t>(count) : -FI_EAGAIN;
}

ssize_t read_error(fid_cq* queue, fi_cq_err_entry* error, std::uint64_t flags) {
  const DomainGuard guard(queue->fid);
  if (std::vector<void*>& failed = guard.domain.failed; !failed.empty()) {
    *error = {.op_context = failed.back(), .flags = FI_MSG | FI_SEND, .err = FI_EIO};
    failed.pop_back();
    end_operation(guard.domain, error->op_context);
    return 1;
  }
  const ssize_t read = real_queue.load()->readerr(queue, error, flags);
  if (read > 0) end_operation(guard.domain, error->op_context);
  return read;
}

}  // namespace

void wrap_operations(fid_ep& endpoint) {
  static fi_ops_msg messages{.size = sizeof(fi_ops_msg),
                             .recv = receive_message,
                             .send = send_message,
                             .sendmsg = send_confirmed,
                             .inject = inject_message};
  static fi_ops_tagged tagged{
      .size = sizeof(fi_ops_tagged), .recv = receive_tagged, .sendmsg = send_tagged};
  static fi_ops_rma rma{.size = sizeof(fi_ops_rma),
                        .readmsg = transfer_data<FI_READ>,
                        .writemsg = transfer_data<FI_WRITE>};
  static fi_ops_atomic atomics{.size = sizeof(fi_ops_atomic),
                               .writemsg = apply_atomic,
                               .readwritemsg = fetch_atomic,
                               .compwritemsg = compare_atomic};
  real_messages = std::exchange(endpoint.msg, &messages);
  real_tagged = std::exchange(endpoint.tagged, &tagged);
  real_rma = std::exchange(endpoint.rma, &rma);
  real_atomics = std::exchange(endpoint.atomic, &atomics);
}

void wrap_operations(fid_cq& queue) {
  static fi_ops_cq operations{.size = sizeof(fi_ops_cq),
                              .read = read_queue,
                              .readfrom = queue.ops->readfrom,  // the real `read` calls it
                              .readerr = read_error};
  real_queue = std::exchange(queue.ops, &operations);
}

}  // namespace dunlin::strict
