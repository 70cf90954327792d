#include "coll/call.hpp"

namespace dunlin::coll {
namespace {

// Marks an abort notification. The remaining bits are the signature code of the mismatched call
// that the sender observed, or 0.
constexpr std::uint32_t abort_flag = 1U << 31;

}  // namespace

Error CollectiveCall::abort_collective(Error error, std::uint32_t remote_code) const {
  Environment& environment = team_->get_environment();
  environment.registry.has_reported_mismatch = true;
  // If all calls share one tag, a later call would receive the notifications.
  if (!team_->has_tag_per_call()) return error;
  for (const RankMap* group : {&team_->get_members(), &team_->get_remote_members()}) {
    for (Rank rank = 0; rank < group->size(); ++rank) {
      const Envelope to{team_->get_context(), (*group)[rank], get_tag(),
                        static_cast<Rank>(abort_flag | remote_code)};
      environment.transport.send_notification(team_->get_vci(), to);
    }
  }
  return error;
}

Error CollectiveCall::report_mismatch(Rank rank, std::uint32_t code) const {
  const std::uint32_t observed_code = code & ~abort_flag;
  if (observed_code == 0 || Signature::is_match(observed_code, signature_.get_code())) {
    return abort_collective(
        {ErrorClass::not_same,
         format_text("collective mismatch: this rank called {}, but another rank has "
                     "aborted that call because of mismatched arguments",
                     signature_.describe(name_))},
        observed_code);
  }
  const RankSignature remote_signature{code == observed_code ? rank : any_source,
                                       Signature::decode(observed_code)};
  return abort_collective(
      make_mismatch_error({team_->get_rank(), signature_, name_}, remote_signature), observed_code);
}

// If the signature has no size, a message shorter than `expected` is valid, as in point-to-point.
void CollectiveCall::check_failed_receive(const Request& received, Rank from,
                                          Bytes expected) const {
  if (received.error && received.error->error_class != ErrorClass::truncate) {
    throw Error(*received.error);
  }
  const Rank sender = get_rank() < 0 ? from : team_->get_members().find_rank(get_proc(from));
  if (!Signature::is_match(received.status.source, get_code()))
    throw report_mismatch(sender, received.status.source);
  if (!received.error && signature_.bytes == Signature::unknown_bytes) return;
  throw abort_collective(make_size_error(sender, received.error != nullptr, expected));
}

Error CollectiveCall::make_size_error(Rank sender, bool is_larger, Bytes expected) const {
  return {is_larger ? ErrorClass::truncate : ErrorClass::not_same,
          format_text("collective mismatch: in {}, rank {} sent {} than the {} bytes that "
                      "this rank expects from it",
                      signature_.describe(name_), sender, is_larger ? "more" : "fewer", expected)};
}

}  // namespace dunlin::coll
