// One collective call, as the point-to-point algorithms see it. All its messages have one tag, and
// carry the signature code in the envelope's source field, so every receive checks for a mismatch.
#pragma once

#include "base/copy.hpp"
#include "coll/environment.hpp"
#include "coll/local_copy.hpp"
#include "coll/mismatch/signature.hpp"
#include "coll/subteam.hpp"
#include "coll/team.hpp"
#include "engine/request/request_awaiter.hpp"
#include "memory/staging_buffer.hpp"

namespace dunlin::coll {

class CollectiveCall;

// Awaits a send, whose receiver may have left the call because the team has failed.
class [[nodiscard]] SendAwaiter {
 public:
  SendAwaiter() = default;
  SendAwaiter(const Team& team, Request& request) : team_(&team), pending_(request) {}

  bool await_ready() const { return pending_.await_ready() || team_->has_failed(); }
  void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
  void await_resume() const {
    if (!pending_.await_ready()) [[unlikely]]
      team_->throw_failure();
    pending_.await_resume();
  }

 private:
  const Team* team_ = nullptr;
  RequestAwaiter pending_;
};

// Awaits a posted receive, and throws on a mismatch.
class [[nodiscard]] ReceiveAwaiter {
 public:
  ReceiveAwaiter() = default;
  ReceiveAwaiter(const CollectiveCall& call, Rank from, Request& request, Bytes expected)
      : call_(&call), request_(&request), pending_(request), from_(from), expected_(expected) {}

  bool await_ready();
  void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
  void await_resume() const;
  // After it has been awaited. Only a call without a size in its signature may receive fewer bytes
  // than it expects.
  Bytes get_received_bytes() const { return request_->status.bytes; }

 private:
  const CollectiveCall* call_ = nullptr;
  const Request* request_ = nullptr;
  RequestAwaiter pending_;
  Rank from_ = 0;
  Bytes expected_ = 0;
  WaitState wait_state_;
  std::uint32_t mismatch_code_ = 0;  // the signature code of another rank's mismatched call
};

class CollectiveCall {
 public:
  // Takes the team's next call number.
  CollectiveCall(Team& team, const Signature& signature)
      : CollectiveCall(team, signature, team.take_call_number()) {}
  CollectiveCall(Team& team, const Signature& signature, std::uint64_t number)
      : team_(&team),
        subteam_(team.get_members(), team.get_rank()),
        number_(number),
        name_(team.get_entry_point()),
        signature_(signature) {}

  // The same call, with the same tag and signature, among other processes.
  CollectiveCall with_subteam(const Subteam& subteam) const {
    CollectiveCall call = *this;
    call.subteam_ = subteam;
    return call;
  }
  // The same call, addressed to the remote group of an intercommunicator.
  CollectiveCall with_remote_group() const {
    return with_subteam({team_->get_remote_members(), proc_null});
  }

  std::uint64_t get_number() const { return number_; }
  Tag get_tag() const { return team_->get_call_tag(number_); }
  // The entry point that made the call.
  const char* get_name() const { return name_; }
  // Both send an abort notification to all ranks, so that none keeps waiting for this one.
  [[gnu::cold]] Error report_mismatch(Rank rank, std::uint32_t code) const;
  [[gnu::cold]] Error abort_collective(Error error, std::uint32_t remote_code = 0) const;
  [[gnu::cold]] Error make_size_error(Rank sender, bool is_larger, Bytes expected) const;
  // Throws if `from` is larger than `to`, or with `requires_equal_size` if their sizes differ.
  void check_local_block(const ConstBuffer& from, const Buffer& to,
                         bool requires_equal_size = false) const {
    if (requires_equal_size ? from.size() != to.size() : from.size() > to.size()) {
      throw abort_collective(make_local_block_error(from.size(), to.size()));
    }
  }

  Team& get_team() const { return *team_; }
  const Signature& get_signature() const { return signature_; }
  int size() const { return subteam_.size(); }
  Rank get_rank() const { return subteam_.get_rank(); }
  Rank get_rank_after(int distance) const { return wrap_rank(get_rank() + distance - size()); }
  Rank get_rank_before(int distance) const { return wrap_rank(get_rank() - distance); }

  SendAwaiter send(Rank to, const ConstBuffer& data) const {
    const Envelope envelope{team_->get_context(), get_proc(to), get_tag(), get_code()};
    return {*team_, team_->get_environment().transport.send(team_->get_vci(), envelope, data)};
  }
  // This object must not move until the result has been awaited.
  ReceiveAwaiter receive(Rank from, const Buffer& target) const {
    const MatchKey key{team_->get_context(), get_proc(from), get_tag()};
    return {*this, from, team_->get_environment().transport.receive(team_->get_vci(), key, target),
            target.size()};
  }

 private:
  friend ReceiveAwaiter;

  Proc get_proc(Rank rank) const { return subteam_.get_proc(rank); }
  Rank get_code() const { return static_cast<Rank>(signature_.get_code()); }
  Rank wrap_rank(Rank rank) const { return rank < 0 ? rank + size() : rank; }
  [[gnu::cold]] void check_failed_receive(const Request& received, Rank from, Bytes expected) const;

  Team* team_;
  Subteam subteam_;
  std::uint64_t number_;
  const char* name_;
  Signature signature_;
};

inline bool ReceiveAwaiter::await_ready() {
  if (pending_.await_ready() || call_->get_team().has_failed()) return true;
  Environment& environment = call_->get_team().get_environment();
  if (!environment.mismatch_detector.is_wait_long(wait_state_)) return false;
  mismatch_code_ =
      environment.mismatch_detector.find_mismatch(*call_, call_->get_proc(from_), wait_state_)
          .value_or(0);
  return mismatch_code_ != 0;
}

inline void ReceiveAwaiter::await_resume() const {
  if (!request_) return;
  if (mismatch_code_ != 0) throw call_->report_mismatch(any_source, mismatch_code_);
  if (!request_->is_complete()) [[unlikely]]
    call_->get_team().throw_failure();
  const Status& status = request_->status;
  if (request_->error || !Signature::is_match(status.source, call_->get_code()) ||
      status.bytes != expected_) [[unlikely]] {
    call_->check_failed_receive(*request_, from_, expected_);
  }
}

}  // namespace dunlin::coll
