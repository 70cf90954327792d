#include "rma/path/am_bulk.hpp"

#include "engine/runtime.hpp"
#include "rma/window/progress_hook.hpp"

namespace dunlin::rma {
namespace {

class BulkTransfer final : public WindowProgressHook {
 public:
  static void track_request(Target& target, Request& request, BulkCallback callback,
                            transport::Completion* completion) {
    if (request.is_complete()) return finish_request(target, request, callback, completion);
    new BulkTransfer(target, request, callback, completion);
  }

 private:
  BulkTransfer(Target& target, Request& request, BulkCallback callback,
               transport::Completion* completion)
      : WindowProgressHook(target.window),
        target_(target),
        request_(request),
        callback_(callback),
        completion_(completion) {}

  static void finish_request(Target& target, Request& request, BulkCallback callback,
                             transport::Completion* completion) {
    // A device's error may occur at the target, which has no call to return it from.
    if (request.error && is_fault_class(request.error->error_class)) {
      if (completion) completion->status = transport::CompletionStatus::peer_failed;
    } else if (request.error && request.buffer.is_on_device()) {
      get_runtime().get_failure_state().record_progress_error("in a one-sided transfer",
                                                              *request.error);
    }
    request.release();
    callback(target, completion);
  }

  bool try_finish() override {
    if (!request_.is_complete()) return false;
    finish_request(target_, request_, callback_, completion_);
    return true;
  }

  Target& target_;
  Request& request_;
  BulkCallback callback_;
  transport::Completion* completion_;
};

// A put of one rank and a get of the other move data in the same direction, and may have equal
// sequence numbers.
Tag get_bulk_tag(const Header& header) {
  return static_cast<Tag>((2 * header.sequence_number + (header.opcode == RmaOpcode::get)) &
                          tag_upper_bound);
}

}  // namespace

void send_bulk(Target& to, const Header& header, const ConstBuffer& data, BulkCallback callback,
               transport::Completion* completion) {
  const Envelope envelope{header.window + partitioned_context, to.proc, get_bulk_tag(header), 0};
  BulkTransfer::track_request(to, to.window.vci.send(envelope, data), callback, completion);
}

void receive_bulk(Target& from, const Header& header, const Buffer& destination,
                  BulkCallback callback, transport::Completion* completion) {
  const MatchKey match_key{header.window + partitioned_context, from.proc, get_bulk_tag(header)};
  BulkTransfer::track_request(from, from.window.vci.receive(match_key, destination), callback,
                              completion);
}

}  // namespace dunlin::rma
