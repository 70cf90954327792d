#include "part/send_request.hpp"

#include <algorithm>
#include <mutex>

#include "engine/runtime.hpp"
#include "part/network/stream_table.hpp"

namespace dunlin::part {

SendRequest::SendRequest(const ConstBuffer& data, int partitions, Rank destination, Tag tag,
                         Comm& comm)
    : ProgressHook(ProgressMode::background),
      placeholder_(data.size() == 0 ? partitions : 0),
      data_(placeholder_.empty() ? data
                                 : make_byte_buffer(placeholder_.data(), placeholder_.size())),
      type_(data_.type),
      vci_(comm.get_vci()),
      own_event_(get_runtime().get_local_self().get_control_block().wakeup_event),
      layout_{.partition_count = static_cast<std::size_t>(partitions)},
      marked_(partitions) {
  if (destination == proc_null) return;
  Envelope envelope = comm.make_envelope(destination, tag);
  envelope.context += partitioned_context;
  retained_segment_ = get_runtime().get_process_table().retain_segment(envelope.destination);
  shm::LocalPeer* local_peer =
      get_runtime().get_process_table().find_local_peer(envelope.destination);
  init_message_ =
      std::make_shared<InitMessage>(make_init_message(data_, partitions, local_peer != nullptr));
  init_message_->uses_placeholder = !placeholder_.empty();
  layout_ = init_message_->layout;

  if (layout_.get_total_bytes() > 0) {
    if (local_peer) {
      shm_sender_.emplace(vci_, envelope.destination, *local_peer, *init_message_, data_, marked_);
      receiver_event_ = &local_peer->get_control_block().wakeup_event;
    } else {
      private_flags_ = std::vector<ReadyFlag>(layout_.get_fragment_count());
      ready_flags_ = private_flags_.data();
      fast_path_limit_ = layout_.partition_count - 1;
    }
    network_sender_.emplace(vci_, envelope.destination, *init_message_, data_);
    if (init_message_->staging_area_count == 0) {
      progress_thread_.emplace(get_runtime().get_progress_service());
    }
  } else {
    const std::scoped_lock lock(vci_);
    vci_.get_handler<StreamTable>();  // the receiver may report a size mismatch
  }
  init_request_ = &vci_.send(
      envelope,
      make_byte_buffer(static_cast<const void*>(init_message_.get()), sizeof(InitMessage)));
}

SendRequest::~SendRequest() {
  if (!init_message_) return;
  SharedControlBlock* control_block = shm_sender_ ? &shm_sender_->get_control_block() : nullptr;
  defer_cleanup([init_message = init_message_, init_request = init_request_, control_block] {
    if (!init_request->is_complete()) return false;
    if (control_block && !control_block->is_closed.load(std::memory_order_acquire)) return false;
    if (control_block) get_runtime().get_heap().free(control_block);
    init_request->release();
    return true;
  });
}

void SendRequest::start(Request& request) {
  request_ = &request;
  marked_.start_round();
  if (shm_sender_) {
    ready_flags_ = shm_sender_->start_round();
    if (shm_sender_->is_lazy()) fast_path_limit_ = layout_.partition_count - 1;
  }
  vci_.add_progress_hook(*this);
}

void SendRequest::mark_partitions(Range partitions) {
  if (network_sender_) publish_partitions(partitions);
  os::EventCount& own_event = own_event_;
  marked_.mark(partitions);
  own_event.notify_waiters();
}

void SendRequest::publish_partitions(Range partitions) {
  const Range fragments = layout_.get_partition_fragments(partitions);
  shm_sender_ ? shm_sender_->publish_fragments(fragments)
              : set_flags(ready_flags_, fragments, marked_.get_round());
  if (!is_pushed()) return shm_sender_->notify_receiver(partitions, fragments);
  if (!layout_.get_completed_batches(fragments).empty()) {
    network_sender_->push_fragments(marked_.get_round(), ready_flags_, fragments);
  }
  // With a network, the progress thread polls periodically.
  if (shm_sender_) get_runtime().get_progress_service().wake_thread();
}

ProgressHook::Result SendRequest::abort_round(const Error& error) {
  if (shm_sender_) shm_sender_->get_control_block().is_aborted.store(true);
  if (network_sender_ && !network_sender_->try_abort()) return Result::idle;
  request_->set_error(error);
  request_->complete();
  return Result::done;
}

ProgressHook::Result SendRequest::advance() noexcept {
  if (const auto error = has_any_failure() ? find_interruption(*request_) : std::nullopt)
    return abort_round(*error);
  const bool is_all_marked = marked_.are_all_marked_below(layout_.partition_count);
  const StreamSender* stream = network_sender_ ? &network_sender_->get_first_stream() : nullptr;
  const Error* size_error = stream ? stream->get_size_error() : nullptr;
  Result result = Result::idle;
  if (!stream || (size_error && stream->is_dropped())) {
    if (is_all_marked) result = Result::done;
  } else if (is_pushed()) {
    result = network_sender_->push_remaining(marked_.get_round(), ready_flags_, is_all_marked);
  } else if (is_all_marked) {
    result = shm_sender_->poll_receiver();
  }
  if (result == Result::done) {
    if (size_error) request_->set_error(*size_error);
    request_->complete();
  }
  return result;
}

namespace {

SendRequest& get_active_send(Request& request) {
  RequestOperation* operation = request.operation.get();
  if (!operation || typeid(*operation) != typeid(SendRequest)) {
    fail(ErrorClass::request, "the request does not come from MPI_Psend_init");
  }
  if (request.get_state() == Request::State::inactive) {
    fail(ErrorClass::request, "the request is inactive; call MPI_Start before marking partitions");
  }
  return static_cast<SendRequest&>(*operation);
}

}  // namespace

Request& prepare_send(const ConstBuffer& buffer, int partitions, Rank destination, Tag tag,
                      Comm& comm) {
  return make_request(std::make_unique<SendRequest>(buffer, partitions, destination, tag, comm),
                      Request::Kind::send, destination, tag, comm);
}

void mark_ready(Request& send, int first, int last) {
  SendRequest& sender = get_active_send(send);
  if (first > last) {
    fail(ErrorClass::arg, "partition_low {} is above partition_high {}", first, last);
  }
  for (int partition = first; partition <= last; ++partition) sender.check_partition(partition);
  sender.mark_partitions({static_cast<std::size_t>(first), static_cast<std::size_t>(last) + 1});
}

void mark_ready(Request& send, std::span<const int> partitions) {
  SendRequest& sender = get_active_send(send);
  for (const int partition : partitions) sender.check_partition(partition);
  std::vector<std::size_t> sorted(partitions.begin(), partitions.end());
  std::ranges::sort(sorted);
  if (const auto duplicate = std::ranges::adjacent_find(sorted); duplicate != sorted.end()) {
    SendRequest::throw_duplicate_pready(static_cast<int>(*duplicate));
  }
  for (auto next = sorted.begin(); next != sorted.end();) {
    Range range{*next, *next};
    for (; next != sorted.end() && *next == range.end; ++next) ++range.end;
    sender.mark_partitions(range);
  }
}

}  // namespace dunlin::part
