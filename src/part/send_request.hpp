// The send side: checks and records Pready, and passes the fragments to the protocol in use.
#pragma once

#include <optional>
#include <typeinfo>

#include "engine/process_table.hpp"
#include "engine/progress/progress_service.hpp"
#include "part/marked_partitions.hpp"
#include "part/network/network_sender.hpp"
#include "part/partitioned.hpp"
#include "part/request.hpp"
#include "part/shm/shm_sender.hpp"

namespace dunlin::part {

class SendRequest final : public RequestOperation, private ProgressHook {
 public:
  SendRequest(const ConstBuffer& data, int partitions, Rank destination, Tag tag, Comm& comm);
  SendRequest(const SendRequest&) = delete;
  SendRequest& operator=(const SendRequest&) = delete;
  ~SendRequest() override;

  void start(Request& request) override;

  void check_partition(int partition) const {
    if (static_cast<std::size_t>(partition) >= layout_.partition_count) {
      throw_invalid_partition(partition, layout_.partition_count);
    }
    if (marked_.is_marked(partition)) throw_duplicate_pready(partition);
  }
  [[noreturn]] static void throw_duplicate_pready(int partition) {
    fail(ErrorClass::arg, "partition {} is marked ready twice in one round", partition);
  }
  void mark_partitions(Range partitions);

  // The fast path for many small partitions. Returns false if there is more to do, or on an error:
  // on an inactive request every partition is already marked.
  bool try_pready_fast(std::size_t partition) {
    if (partition >= fast_path_limit_ ||
        ((partition + 1) & (layout_.fragments_per_batch - 1)) == 0) {
      return false;
    }
    const std::uint8_t round_tag = get_round_tag(marked_.get_round());
    ReadyFlag& marked = marked_.get_flag(partition);
    if (marked.load(std::memory_order_relaxed) == round_tag) return false;
    os::EventCount& own_event = own_event_;
    os::EventCount& receiver_event = *receiver_event_;
    ready_flags_[partition].store(round_tag, std::memory_order_release);
    marked.store(round_tag, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (own_event.has_waiters() || receiver_event.has_waiters()) [[unlikely]] {
      return notify_both(own_event, receiver_event);
    }
    return true;
  }

 private:
  // Out of line, and a tail call, so that its caller needs no stack frame.
  [[gnu::cold, gnu::noinline]] static bool notify_both(os::EventCount& first,
                                                       os::EventCount& second) {
    first.notify_waiters();
    second.notify_waiters();
    return true;
  }

  Result advance() noexcept override;
  [[gnu::cold]] Result abort_round(const Error& error);
  // A local receiver sends a CTS only if it cannot pull.
  bool is_pushed() const {
    return !shm_sender_ || network_sender_->get_first_stream().has_received_cts();
  }
  void publish_partitions(Range partitions);

  const std::vector<std::byte> placeholder_;
  const ConstBuffer data_;
  const Ref<const Datatype> type_;
  Vci& vci_;
  std::shared_ptr<const ForeignSegment> retained_segment_;
  os::EventCount& own_event_;
  os::EventCount* receiver_event_ = &own_event_;  // notifying twice is cheaper than a branch
  std::shared_ptr<InitMessage> init_message_;
  Request* init_request_ = &Request::get_completed();
  PartitionLayout layout_;

  // Written by `start`.
  Request* request_ = nullptr;
  ReadyFlag* ready_flags_ = nullptr;  // one per fragment
  std::size_t fast_path_limit_ = 0;   // partitions below this only need their flag set

  MarkedPartitions marked_;
  std::vector<ReadyFlag> private_flags_;  // the ready flags, if there is no shared memory
  // Both are empty if no bytes move.
  std::optional<ShmSender> shm_sender_;
  std::optional<NetworkSender> network_sender_;
  std::optional<ProgressThreadRef> progress_thread_;
};

// Performs Pready if it only needs to set a flag, and otherwise returns false. Never throws.
inline bool try_pready_fast(const Request* send, int partition) {
  RequestOperation* operation = send ? send->operation.get() : nullptr;
  return operation && &typeid(*operation) == &typeid(SendRequest) && !operation->buffer_copies &&
         static_cast<SendRequest*>(operation)->try_pready_fast(partition);
}

}  // namespace dunlin::part
