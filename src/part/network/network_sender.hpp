#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "part/network/stream_sender.hpp"

namespace dunlin::part {

// The send side of the pushed protocol: distributes the fragments over the request's streams.
class NetworkSender {
 public:
  NetworkSender(Vci& vci, Proc destination, const InitMessage& init_message,
                const ConstBuffer& data);

  // The first stream receives the replies that concern the whole request.
  const StreamSender& get_first_stream() const { return *streams_.front(); }

  // For Pready: sends the ready fragments in and adjacent to `fragments`, unless they are worth
  // coalescing with later ones.
  void push_fragments(Round round, const ReadyFlag* ready_flags, Range fragments);
  // For progress. The result is `done` once the round no longer needs the send buffer.
  ProgressHook::Result push_remaining(Round round, const ReadyFlag* ready_flags,
                                      bool is_all_marked);
  // Stops sending permanently. Returns whether the send buffer is no longer needed.
  bool try_abort();

 private:
  Vci& vci_;
  const std::size_t fragment_count_;
  std::vector<std::unique_ptr<StreamSender>> streams_;
  std::atomic<os::Nanoseconds> next_push_time_ = 0;
};

}  // namespace dunlin::part
