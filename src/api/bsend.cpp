#include "api/bsend.hpp"

#include "api/p2p.hpp"

#include "device/detection.hpp"

#include <functional>
#include <map>
#include <mutex>

#include "api/requests.hpp"
#include "base/no_destructor.hpp"
#include "comm/init.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

// The send of a message's copy. The queue shares it with the user's request, if any.
using SharedSend = std::shared_ptr<Request>;

// The incomplete sends of one attached buffer, keyed by sequence number.
class BsendQueue {
 public:
  explicit BsendQueue(api::AttachedBuffer memory) : memory_(memory) {}

  Bytes get_capacity() const { return memory_ ? memory_->size() : SIZE_MAX; }

  // Returns false if `data` exceeds the free capacity.
  bool try_send(const ConstBuffer& data, const Envelope& envelope, Vci& vci,
                SharedSend* cancellable_send) {
    const std::scoped_lock lock(mutex_);
    erase_oldest_complete();
    const Bytes size = data.size();
    const auto fits = [&] { return size <= get_capacity() - pending_bytes_; };
    if (!fits() || messages_.size() > sweep_threshold_) erase_all_complete();
    if (!fits()) return false;
    if (!cancellable_send && vci.try_send(envelope, data)) return true;

    Message message{.size = size};
    std::byte* copy = allocate_copy(message);
    pack(data, 0, {copy, size});
    message.request = {&vci.send_cancellable(envelope, make_byte_buffer(copy, size)),
                       std::mem_fn(&Request::abandon)};
    api::watch_transfer(message.request.get(), data);
    if (cancellable_send) *cancellable_send = message.request;
    messages_.emplace(sent_count_++, std::move(message));
    pending_bytes_ += size;
    return true;
  }

  std::uint64_t get_sent_count() {
    const std::scoped_lock lock(mutex_);
    return sent_count_;
  }

  bool is_complete_before(std::uint64_t sequence_number) {
    const std::scoped_lock lock(mutex_);
    erase_oldest_complete();
    return messages_.empty() || messages_.begin()->first >= sequence_number;
  }

 private:
  struct Message {
    SharedSend request;
    Bytes size;
    std::unique_ptr<std::byte[]> heap_memory;  // null if it lies in the attached buffer
  };
  using Messages = std::map<std::uint64_t, Message>;

  // A bump allocator over the attached buffer, reset whenever that is empty. A copy that does not
  // fit in the remainder goes to the heap, so that fragmentation never reduces the capacity.
  std::byte* allocate_copy(Message& message) {
    if (memory_ && !device::is_device_pointer(memory_->data()) &&
        round_up(attached_used_bytes_, cache_line_bytes) + message.size <= memory_->size()) {
      ++attached_message_count_;
      attached_used_bytes_ = round_up(attached_used_bytes_, cache_line_bytes) + message.size;
      return memory_->data() + attached_used_bytes_ - message.size;
    }
    message.heap_memory = std::make_unique_for_overwrite<std::byte[]>(message.size);
    return message.heap_memory.get();
  }

  Messages::iterator erase_message(Messages::iterator message) {
    pending_bytes_ -= message->second.size;
    if (!message->second.heap_memory && --attached_message_count_ == 0) attached_used_bytes_ = 0;
    return messages_.erase(message);
  }

  void erase_oldest_complete() {
    while (!messages_.empty() && messages_.begin()->second.request->is_complete()) {
      erase_message(messages_.begin());
    }
  }

  void erase_all_complete() {
    for (auto entry = messages_.begin(); entry != messages_.end();) {
      entry = entry->second.request->is_complete() ? erase_message(entry) : std::next(entry);
    }
    sweep_threshold_ = 2 * messages_.size();
  }

  const api::AttachedBuffer memory_;
  std::mutex mutex_;
  Messages messages_;
  Bytes attached_used_bytes_ = 0;           // the bump allocator's offset
  std::size_t attached_message_count_ = 0;  // messages stored in the attached buffer
  Bytes pending_bytes_ = 0;
  std::uint64_t sent_count_ = 0;
  std::size_t sweep_threshold_ = 0;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the coroutine frame owns `queue`
Task drain_queue(std::shared_ptr<BsendQueue> queue) {
  const std::uint64_t sent_count = queue->get_sent_count();
  co_await ConditionAwaiter{[&] { return queue->is_complete_before(sent_count); }};
}

constinit NoDestructor<api::BufferSlot> process_buffer;

}  // namespace

// Resetting the slot that holds it waits for its messages.
class SendBuffer {
 public:
  explicit SendBuffer(api::AttachedBuffer memory) : memory(memory) {}
  SendBuffer(const SendBuffer&) = delete;
  SendBuffer& operator=(const SendBuffer&) = delete;
  ~SendBuffer() { run_task(get_runtime().get_vci(0), drain_queue(queue)); }

  const api::AttachedBuffer memory;
  const std::shared_ptr<BsendQueue> queue = std::make_shared<BsendQueue>(memory);
};

namespace api {
namespace {

void send_copy(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm,
               SharedSend* cancellable_send) {
  if (call_observer) call_observer->record_send(comm, dest, tag, data.size());
  check_not_revoked(comm);
  if (dest == proc_null) return;
  const SendBuffer* buffer = comm.send_buffer.get();
  if (!buffer && comm.get_session()) buffer = comm.get_session()->send_buffer.get();
  if (!buffer) buffer = process_buffer->get();
  if (!buffer) fail(ErrorClass::buffer, "no buffer is attached; call MPI_Buffer_attach first");

  // Progress may complete earlier sends, which frees capacity.
  while (!buffer->queue->try_send(data, comm.make_envelope(dest, tag), comm.get_vci(),
                                  cancellable_send)) {
    if (!get_runtime().progress_other_vcis(nullptr)) {
      fail(ErrorClass::buffer,
           "the attached buffer of {} bytes has fewer than {} free bytes; attach a larger one, or "
           "MPI_BUFFER_AUTOMATIC",
           buffer->queue->get_capacity(), data.size());
    }
  }
}

// The request completes once the data is copied. After a cancel, it completes with the copy's send.
class BufferedSend final : public RequestOperation, ProgressHook {
 public:
  BufferedSend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm)
      : ProgressHook(ProgressMode::foreground), data_(data), dest_(dest), tag_(tag), comm_(comm) {}

  void copy_and_send() { send_copy(data_, dest_, tag_, *comm_, &copy_); }

  void start(Request& request) override {
    copy_and_send();
    request.complete();
  }

  void cancel(Request& request) override {
    if (!copy_ || !request.is_complete()) return;
    copy_->vci->cancel(*copy_);
    request_ = &request;
    request.activate();
    request.vci->add_progress_hook(*this);
  }

 private:
  Result advance() noexcept override {
    if (!copy_->is_complete()) return Result::idle;
    request_->status.cancelled = copy_->status.cancelled;
    request_->complete();
    return Result::done;
  }

  ConstBuffer data_;
  Rank dest_;
  Tag tag_;
  Ref<Comm> comm_;
  SharedSend copy_;
  Request* request_ = nullptr;
};

}  // namespace

BufferSlot& get_process_buffer() {
  register_finalize_callback(FinalizeStage::sends, [] { process_buffer->reset(); });
  return *process_buffer;
}

void attach_buffer(BufferSlot& slot, AttachedBuffer memory) {
  if (slot) fail(ErrorClass::buffer, "a buffer is attached already; detach it first");
  slot = std::make_shared<SendBuffer>(memory);
}

AttachedBuffer detach_buffer(BufferSlot& slot) {
  return slot ? std::exchange(slot, nullptr)->memory : std::span<std::byte>{};
}

void flush_buffer(BufferSlot& slot) {
  if (slot) run_task(get_runtime().get_vci(0), drain_queue(slot->queue));
}

Request* iflush_buffer(BufferSlot& slot, ErrorHandlerOwner owner) {
  return &start_task(get_runtime().get_vci(0), owner, slot ? drain_queue(slot->queue) : Task{});
}

void bsend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm) {
  send_copy(data, dest, tag, comm, nullptr);
}

Request* ibsend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm) {
  auto operation = std::make_unique<BufferedSend>(data, dest, tag, comm);
  operation->copy_and_send();
  Request& request = Request::create(std::move(operation), comm.get_vci(), comm.get_owner());
  request.complete();
  return &request;
}

Request* bsend_init(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm) {
  Request& request = Request::create(std::make_unique<BufferedSend>(data, dest, tag, comm),
                                     comm.get_vci(), comm.get_owner(), true);
  request.set_buffer(data);
  return &request;
}

}  // namespace api
}  // namespace dunlin
