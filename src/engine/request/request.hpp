#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "base/buffer_copy.hpp"
#include "base/error.hpp"
#include "base/intrusive_list.hpp"
#include "base/per_thread.hpp"
#include "base/pool.hpp"
#include "datatype/buffer.hpp"
#include "engine/envelope.hpp"
#include "engine/request/status.hpp"

namespace dunlin {

class Vci;
class Request;
struct UnexpectedMessage;
struct RendezvousState;
struct DeviceStaging;

// The object whose error handler is invoked if a request fails. It may have been freed since.
struct ErrorHandlerOwner {
  enum class Kind : std::uint32_t { none, comm, win, file, session };
  Kind kind = Kind::none;
  std::uint32_t index = 0;
};

// The behavior of a request that is more than one plain send or receive. All calls come from
// application threads with no lock held, and may throw.
class RequestOperation : public Pooled {
 public:
  virtual ~RequestOperation() = default;

  // Begins a round of a persistent request, which is now active.
  virtual void start(Request& /*request*/) {}
  virtual void cancel(Request& request);
  // The application is about to block until this request completes.
  virtual void prepare_wait() {}
  // The application is about to read the status of the completed request.
  virtual void query_status(Request& /*request*/) {}
  // The application releases the request: by its last wait or test, or by freeing it.
  virtual void retire_request(Request& /*request*/) {}

  void for_each_buffer_copy(auto visitor) const {
    for (BufferCopy* copy = buffer_copies.get(); copy; copy = copy->next.get()) visitor(*copy);
  }

  std::unique_ptr<BufferCopy> buffer_copies;
};

// An operation in flight. The thread that completes it writes `status` and `error` first, and
// does not access it afterwards.
class Request : public ListNode<Request> {
 public:
  enum class State : std::uint8_t { unused, inactive, active, complete };
  enum class Kind : std::uint8_t { send, receive, message, operation, generalized };

  // Indexes below this are never allocated, so an ABI may use them for its constants.
  static constexpr std::uint32_t first_index = 1024;

  // A new, active request with an empty status, which `vci` progresses.
  static Request& create(Kind kind, Vci& vci, ErrorHandlerOwner owner = {}) {
    FreeList& free_list = PerThread<FreeList>::get();
    Request& request = free_list.head ? *free_list.head : refill_free_list(free_list);
    free_list.head = request.next;
    --free_list.count;
    request.state_.store(State::active, std::memory_order_relaxed);
    request.kind = kind;
    request.vci = &vci;
    request.owner = owner;
    request.status = {};
    return request;
  }
  // A request for `operation`: active, or else inactive until started if it is persistent.
  static Request& create(std::unique_ptr<RequestOperation> operation, Vci& vci,
                         ErrorHandlerOwner owner, bool is_persistent = false);

  // The shared request for all operations that complete immediately with an empty status, such as a
  // small send. `release` ignores it.
  static Request& get_completed() { return *completed_; }
  static void create_completed(Vci& vci);

  // Null if no request has this index.
  static Request* find(std::uint32_t index) {
    Request* chunk = chunks_[index / chunk_size % chunks_.size()].load(std::memory_order_acquire);
    if (!chunk) return nullptr;
    Request& request = chunk[index % chunk_size];
    return request.index_ == index && request.get_state() != State::unused ? &request : nullptr;
  }

  // Visits all live requests. No other thread may create or release one meanwhile.
  template <class Visitor>
  static void for_each(Visitor visitor) {
    for (std::size_t i = first_index / chunk_size; i < chunks_.size(); ++i) {
      const Request* chunk = chunks_[i].load(std::memory_order_acquire);
      if (!chunk) return;
      for (const Request& request : std::span(chunk, chunk_size)) {
        if (request.get_state() != State::unused) visitor(request);
      }
    }
  }

  std::uint32_t get_index() const { return index_; }
  State get_state() const { return state_.load(std::memory_order_acquire); }
  bool is_complete() const { return get_state() == State::complete; }

  void complete() { state_.store(State::complete, std::memory_order_release); }
  // Keeps the first error. The request still has to be completed.
  [[gnu::cold]] void set_error(Error new_error);

  // Calls `function`, and makes its failure the request's error.
  void capture_error(auto function) {
    try {
      function();
    } catch (const Error& thrown_error) {
      set_error(thrown_error);
    } catch (const std::bad_alloc&) {
      set_error({ErrorClass::no_mem, "out of memory"});
    }
  }

  // The rounds of a persistent request.
  void activate() {
    status = {};
    state_.store(State::active, std::memory_order_relaxed);
  }
  void deactivate() { state_.store(State::inactive, std::memory_order_relaxed); }

  // Frees a request that is not active.
  void release() {
    if (this == &get_completed()) return;
    if (operation || error || holds_references_) [[unlikely]] {
      release_attachments();
    }
    state_.store(State::unused, std::memory_order_relaxed);
    FreeList& free_list = PerThread<FreeList>::get();
    next = free_list.head;
    free_list.head = this;
    if (++free_list.count > 2 * chunk_size) donate_free_requests(free_list);
  }
  // Frees the request, now or once it is complete.
  void abandon();
  // Releases abandoned requests that have completed. Returns whether an abandoned send is still
  // active.
  static bool sweep_abandoned();

  // Makes `data` the request's buffer, and keeps its datatype alive.
  void set_buffer(const ConstBuffer& data) {
    if (!data.type->is_predefined()) retain_type(*data.type);
    buffer = to_mutable_buffer(data);
  }

  // The state of a device buffer's copies, which the request shares with those in flight.
  const std::shared_ptr<DeviceStaging>& get_staging() const { return staging_; }
  void set_staging(std::shared_ptr<DeviceStaging> staging) {
    staging_ = std::move(staging);
    holds_references_ = true;
  }

 private:
  std::uint32_t index_ = 0;
  std::atomic<State> state_ = State::unused;
  bool holds_references_ = false;  // `retained_type_` or `staging_` may be set

 public:
  Kind kind = Kind::send;
  bool is_persistent = false;
  std::atomic<bool> is_reactivated = false;  // a completed send that is being cancelled
  Vci* vci = nullptr;
  ErrorHandlerOwner owner;
  Status status;
  std::unique_ptr<Error> error;
  std::unique_ptr<RequestOperation> operation;

  // The remaining fields belong to the engine, under the VCI's lock.
  enum class SendState : std::uint8_t {
    posted,
    queued,           // a send that waits for credits or for transport capacity
    zcopy_in_flight,  // a send whose buffer the network still reads; it is `sent` next
    sent,             // a transmitted send that needs no acknowledgment
    awaiting_ack,     // a transmitted send that needs one
    rts_sent,
    transferring,  // matched
    failed,        // its peer has failed
  };
  bool is_rendezvous() const {
    return send_state == SendState::rts_sent ||
           (send_state == SendState::transferring && rendezvous);
  }
  MatchKey match_key{};  // of a send too, with its destination as `peer`
  Buffer buffer;
  SendState send_state = SendState::posted;
  SendMode mode = SendMode::standard;
  Rank source = 0;                    // of a send
  std::uint64_t sequence_number = 0;  // of a transmitted send
  union {
    std::uint64_t post_order = 0;           // posted: the order among hashed receives
    UnexpectedMessage* unexpected_message;  // of kind `message`: the result of a matched probe
    RendezvousState* rendezvous;            // in `rts_sent` and `transferring`
  };
  std::array<bool, 8> is_watched{};  // by each VCI's WatchList, under that VCI's lock

 private:
  static constexpr std::uint32_t chunk_size = 256;
  static constexpr std::uint32_t max_request_count = 1 << 25;
  struct FreeList {
    Request* head = nullptr;
    std::uint32_t count = 0;
  };

  [[gnu::cold]] static Request& refill_free_list(FreeList& free_list);
  [[gnu::cold]] static void donate_free_requests(FreeList& free_list);
  void retain_type(const Datatype& type) {
    retained_type_ = type;
    holds_references_ = true;
  }
  void release_attachments();

  Ref<const Datatype> retained_type_;
  std::shared_ptr<DeviceStaging> staging_;

  static std::array<std::atomic<Request*>, max_request_count / chunk_size> chunks_;
  static inline constinit Request* completed_ = nullptr;
};

}  // namespace dunlin
