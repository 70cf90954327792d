// The receive side: matches the init message in its first round, and selects the protocol.
#include <typeinfo>

#include "base/path_decisions.hpp"
#include "engine/progress/progress_service.hpp"
#include "engine/progress/wait.hpp"
#include "engine/runtime.hpp"
#include "part/network/stream_receiver.hpp"
#include "part/partitioned.hpp"
#include "part/request.hpp"
#include "part/shm/shm_receiver.hpp"

namespace dunlin::part {
namespace {

SharedControlBlock* find_control_block(const InitMessage& init_message, shm::LocalPeer* sender) {
  if (init_message.control_block == SharedOffset::none || !sender) return nullptr;
  return reinterpret_cast<SharedControlBlock*>(
      sender->get_segment().resolve(init_message.control_block));
}

class ReceiveRequest final : public RequestOperation, private ProgressHook {
 public:
  ReceiveRequest(const Buffer& destination, int partitions, Rank source, Tag tag, Comm& comm);
  ReceiveRequest(const ReceiveRequest&) = delete;
  ReceiveRequest& operator=(const ReceiveRequest&) = delete;
  ~ReceiveRequest() override;

  void start(Request& request) override;
  bool has_arrived(Request& request, int partition);

 private:
  static constexpr int no_partition = -1;

  Result advance() noexcept override;
  void handle_init_message();
  bool can_pull() const;
  bool is_data_valid() const { return !shm_receiver_ || shm_receiver_->is_data_valid(); }
  Range get_counter_range(int partition, const ArrivalCounters& arrivals) const;
  void begin_round();
  Result finish_round();
  [[gnu::cold]] Result abort_round(const Error& error);

  Vci& vci_;
  std::shared_ptr<const ForeignSegment> retained_segment_;
  ArrivalCounters user_arrivals_;
  std::vector<std::byte> placeholder_;
  std::optional<ArrivalCounters> placeholder_arrivals_;
  // Points to one of the two counters above once the init message has arrived (release store).
  std::atomic<ArrivalCounters*> arrivals_ = nullptr;
  Status status_;
  Proc source_{};
  shm::LocalPeer* local_peer_ = nullptr;
  std::shared_ptr<InitMessage> init_message_;  // null with MPI_PROC_NULL
  Request* init_request_ = nullptr;
  std::optional<ProgressThreadRef> progress_thread_;

  bool is_matched_ = false;
  std::optional<Error> failure_;  // of every round
  std::optional<ShmReceiver> shm_receiver_;
  std::vector<std::unique_ptr<StreamReceiver>> streams_;

  Request* request_ = nullptr;
  Round round_ = 0;
  std::atomic<int> queried_partition_ = no_partition;  // by Parrived; progress clears it
};

ReceiveRequest::ReceiveRequest(const Buffer& destination, int partitions, Rank source, Tag tag,
                               Comm& comm)
    : ProgressHook(ProgressMode::background),
      vci_(comm.get_vci()),
      user_arrivals_(source == proc_null ? Buffer{} : destination, partitions) {
  status_ = {source, source == proc_null ? any_tag : tag};
  is_matched_ = source == proc_null;
  if (is_matched_) return;
  MatchKey match_key = comm.make_match_key(source, tag);
  match_key.context += partitioned_context;
  source_ = match_key.peer;
  retained_segment_ = get_runtime().get_process_table().retain_segment(source_);
  local_peer_ = get_runtime().get_process_table().find_local_peer(source_);
  if (!local_peer_ || user_arrivals_.get_total_bytes() > tuning::max_small_message_bytes) {
    progress_thread_.emplace(get_runtime().get_progress_service());
  }
  init_message_ = std::make_shared<InitMessage>();
  init_request_ = &vci_.receive(
      match_key, make_byte_buffer(static_cast<void*>(init_message_.get()), sizeof(InitMessage)));
}

// An init message that has not arrived yet must still match this request, not the next on its tag.
ReceiveRequest::~ReceiveRequest() {
  if (!init_message_) return;
  defer_cleanup([init_message = init_message_, init_request = init_request_, from = source_] {
    if (!init_request->is_complete()) return false;
    const auto retained_segment = get_runtime().get_process_table().retain_segment(from);
    if (SharedControlBlock* control_block = find_control_block(
            *init_message, get_runtime().get_process_table().find_local_peer(from))) {
      control_block->is_closed.store(true, std::memory_order_release);
    }
    init_request->release();
    return true;
  });
}

// The kernel may deny CMA altogether, or for some kinds of memory.
bool ReceiveRequest::can_pull() const {
  const InitMessage& init_message = *init_message_;
  if (init_message.source.get_type() == MemoryHandle::Type::none ||
      (init_message.staging_area_count && !init_message.is_staged_in_batches())) {
    return false;
  }
  return local_peer_->can_access(init_message.source, init_message.layout.get_total_bytes());
}

void ReceiveRequest::handle_init_message() {
  const InitMessage& init_message = *init_message_;
  if (init_message.get_message_bytes() != user_arrivals_.get_total_bytes()) {
    failure_ = make_size_mismatch_error(init_message.get_message_bytes(),
                                        user_arrivals_.get_total_bytes());
    send_size_mismatch(vci_, source_, init_message, user_arrivals_.get_total_bytes());
    if (!init_message.can_fit(user_arrivals_.get_total_bytes())) return;
    user_arrivals_.set_total_bytes(init_message.get_message_bytes());
  }
  if (init_message.layout.get_total_bytes() == 0) return;
  if (init_message.uses_placeholder) {
    placeholder_.resize(init_message.layout.get_total_bytes());
    placeholder_arrivals_.emplace(make_byte_buffer(placeholder_.data(), placeholder_.size()),
                                  static_cast<int>(placeholder_.size()));
  }
  ArrivalCounters& arrivals = placeholder_arrivals_ ? *placeholder_arrivals_ : user_arrivals_;
  arrivals_.store(&arrivals, std::memory_order_release);
  if (SharedControlBlock* control_block = find_control_block(init_message, local_peer_)) {
    const bool is_readable = can_pull();
    control_block->can_pull.store(is_readable, std::memory_order_relaxed);
    if (init_message.staging_area_count || is_readable) {
      shm_receiver_.emplace(*local_peer_, init_message, *control_block, arrivals);
      return;
    }
    record_path_decision("partitioned messages on a node", "pushed", "CMA is denied");
  }
  for (std::uint32_t i = 0; i < init_message.stream_count; ++i) {
    streams_.push_back(
        std::make_unique<StreamReceiver>(get_stream_vci(vci_, i), source_, init_message, arrivals));
  }
}

// Returns the counters of one user partition: its own, unless the message uses placeholder bytes.
Range ReceiveRequest::get_counter_range(int partition, const ArrivalCounters& arrivals) const {
  const auto index = static_cast<std::size_t>(partition);
  if (&arrivals == &user_arrivals_) return {index, index + 1};
  return {index * arrivals.get_partition_count() / user_arrivals_.get_partition_count(),
          divide_round_up((index + 1) * arrivals.get_partition_count(),
                          user_arrivals_.get_partition_count())};
}

void ReceiveRequest::begin_round() {
  if (shm_receiver_) shm_receiver_->start_round(round_);
  for (const auto& receiver : streams_) receiver->start_round(round_);
  if (local_peer_ && !streams_.empty()) vci_.request_remote_progress(source_);
}

void ReceiveRequest::start(Request& request) {
  request_ = &request;
  ++round_;
  if (is_matched_ && !(has_any_failure() && find_interruption(request))) begin_round();
  vci_.add_progress_hook(*this);
}

ProgressHook::Result ReceiveRequest::advance() noexcept {
  bool made_progress = false;
  if (!is_matched_) {
    if (!init_request_->is_complete()) return Result::idle;
    is_matched_ = made_progress = true;
    try {
      if (init_request_->error) throw Error(*init_request_->error);
      handle_init_message();
      begin_round();
    } catch (Error& error) {
      failure_ = std::move(error);
      arrivals_.store(nullptr, std::memory_order_relaxed);
      shm_receiver_.reset();
      streams_.clear();
    }
  }
  const ArrivalCounters* arrivals = arrivals_.load(std::memory_order_relaxed);
  if (!arrivals) return finish_round();
  if (const auto error = has_any_failure() ? find_interruption(*request_) : std::nullopt)
    return abort_round(*error);
  if (shm_receiver_) {
    const int queried = queried_partition_.load(std::memory_order_relaxed);
    if (queried != no_partition) queried_partition_.store(no_partition, std::memory_order_relaxed);
    made_progress |= shm_receiver_->fetch_ready(
        queried == no_partition ? Range{}
                                : arrivals->get_byte_range(get_counter_range(queried, *arrivals)));
  }
  for (const auto& receiver : streams_) {
    made_progress |= progress_stream(receiver->get_vci(), vci_);
    made_progress |= receiver->finish_messages(failure_);
  }
  // If the sender has aborted, this rank is about to learn why.
  if (arrivals->has_all_bytes(round_) && is_data_valid()) return finish_round();
  return made_progress ? Result::progressed : Result::idle;
}

ProgressHook::Result ReceiveRequest::abort_round(const Error& error) {
  const bool has_sender_failed = error.error_class == ErrorClass::proc_failed;
  bool is_idle = has_sender_failed || !shm_receiver_ || !shm_receiver_->is_sender_copying();
  for (const auto& receiver : streams_) {
    progress_stream(receiver->get_vci(), vci_);
    is_idle &= receiver->try_abort(has_sender_failed);
  }
  if (!is_idle) return Result::idle;
  request_->set_error(error);
  request_->complete();
  return Result::done;
}

ProgressHook::Result ReceiveRequest::finish_round() {
  if (shm_receiver_) {
    shm_receiver_->finish_round();
    if (shm_receiver_->failure) failure_ = shm_receiver_->failure;
  }
  request_->status = status_;
  request_->status.bytes =
      arrivals_.load(std::memory_order_relaxed) ? user_arrivals_.get_total_bytes() : 0;
  if (failure_) request_->set_error(*failure_);
  request_->complete();
  return Result::done;
}

bool ReceiveRequest::has_arrived(Request& request, int partition) {
  if (request.get_state() == Request::State::inactive) return true;
  if (static_cast<std::size_t>(partition) >= user_arrivals_.get_partition_count()) {
    throw_invalid_partition(partition, user_arrivals_.get_partition_count());
  }
  const auto is_complete = [&] {
    const ArrivalCounters* arrivals = arrivals_.load(std::memory_order_acquire);
    return (arrivals && arrivals->has_partitions(get_counter_range(partition, *arrivals), round_) &&
            is_data_valid()) ||
           request.get_state() != Request::State::active;
  };
  if (!is_complete()) {
    queried_partition_.store(partition, std::memory_order_relaxed);
    poll_once(vci_, {&request});
  }
  // After an error, a partition must not be reported as arrived.
  if (request.is_complete() && request.error) throw Error(*request.error);
  return is_complete();
}

}  // namespace

Request& prepare_receive(const Buffer& buffer, int partitions, Rank source, Tag tag, Comm& comm) {
  return make_request(std::make_unique<ReceiveRequest>(buffer, partitions, source, tag, comm),
                      Request::Kind::receive, source, tag, comm);
}

bool has_arrived(Request& receive, int partition) {
  RequestOperation* operation = receive.operation.get();
  if (!operation || typeid(*operation) != typeid(ReceiveRequest)) {
    fail(ErrorClass::request, "the request does not come from MPI_Precv_init");
  }
  return static_cast<ReceiveRequest&>(*operation).has_arrived(receive, partition);
}

}  // namespace dunlin::part
