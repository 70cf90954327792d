#include "part/network/network_sender.hpp"

namespace dunlin::part {

NetworkSender::NetworkSender(Vci& vci, Proc destination, const InitMessage& init_message,
                             const ConstBuffer& data)
    : vci_(vci), fragment_count_(init_message.layout.get_fragment_count()) {
  const std::uint32_t stream_count = init_message.stream_count;
  for (std::uint32_t i = 0; i < stream_count; ++i) {
    const Range fragments{fragment_count_ * i / stream_count,
                          fragment_count_ * (i + 1) / stream_count};
    streams_.push_back(std::make_unique<StreamSender>(get_stream_vci(vci, i), destination,
                                                      init_message, data, fragments));
  }
}

void NetworkSender::push_fragments(Round round, const ReadyFlag* ready_flags, Range fragments) {
  const bool is_coalescing = streams_.size() == 1 && get_first_stream().uses_messages();
  if (is_coalescing && fragments.end != fragment_count_ &&
      os::get_monotonic_time() < next_push_time_.load(std::memory_order_relaxed)) {
    return;
  }
  const auto get_stream_index = [&](std::size_t fragment) {
    return ((fragment + 1) * streams_.size() - 1) / fragment_count_;
  };
  const std::size_t last_index = get_stream_index(fragments.end - 1);
  for (std::size_t i = get_stream_index(fragments.begin); i <= last_index; ++i) {
    StreamSender& stream = *streams_[i];
    stream.get_vci().progress();  // for the CTS, and the completions of earlier writes
    stream.push_ready(round, ready_flags, fragments);
  }
  if (is_coalescing) {
    next_push_time_.store(os::get_monotonic_time() + tuning::coalescing_interval,
                          std::memory_order_relaxed);
  }
}

bool NetworkSender::try_abort() {
  bool is_idle = true;
  for (const auto& stream : streams_) {
    progress_stream(stream->get_vci(), vci_);
    is_idle &= stream->try_abort();
  }
  return is_idle;
}

ProgressHook::Result NetworkSender::push_remaining(Round round, const ReadyFlag* ready_flags,
                                                   bool is_all_marked) {
  using enum ProgressHook::Result;
  bool made_progress = false;
  bool is_sent = is_all_marked;
  for (const auto& stream : streams_) {
    made_progress |= progress_stream(stream->get_vci(), vci_);
    made_progress |= stream->push_all(round, ready_flags, is_all_marked);
    is_sent = is_sent && stream->has_sent(round);
  }
  return is_sent ? done : made_progress ? progressed : idle;
}

}  // namespace dunlin::part
