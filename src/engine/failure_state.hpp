// The failures that belong to no single call: failed processes, revoked contexts, and errors during
// progress. Each VCI applies new ones at its next poll.
#pragma once

#include <atomic>
#include <flat_map>
#include <functional>
#include <mutex>
#include <new>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/failure_epoch.hpp"
#include "base/intrusive_list.hpp"
#include "base/types.hpp"
#include "engine/envelope.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {

// The processes to which the revocation of `context` must spread: `first`, followed by `second`.
struct RevocableGroup : ListNode<RevocableGroup> {
  Context context = 0;
  RankMap first;
  RankMap second;
  std::size_t forwarded_failure_count = SIZE_MAX;  // known when the revocation was last forwarded
};

Error make_revocation_error();

// Thread-safe. Its mutex is never held while another lock is taken.
class FailureState {
 public:
  // Called after each new failure is recorded, on any thread, and possibly under a VCI lock.
  using Policy = void (*)(const Error& error);
  // The default policy: prints the message, and terminates every rank.
  [[noreturn]] static void abort_job(const Error& error);
  // The same, except for the failure of a process.
  static void tolerate_process_failures(const Error& error);

  // `wake_threads` makes this process poll soon.
  FailureState(
      Rank own_rank, Policy policy, std::function<void()> wake_threads = [] {})
      : own_rank_(own_rank), policy_(policy), wake_threads_(std::move(wake_threads)) {}

  // Both keep the first error.
  [[gnu::cold]] void record_process_failure(Proc proc, const Error& error);
  // `activity` says what the process was doing, such as "opening VCI 2".
  [[gnu::cold]] void record_progress_error(std::string_view activity, const Error& error);
  // Revokes the contexts of the communicator whose first context is `context`.
  [[gnu::cold]] void record_revocation(Context context);

  bool has_failures() const { return has_failures_.load(std::memory_order_acquire); }
  std::optional<Error> find_process_failure(Proc proc) const;
  std::optional<Error> find_progress_error() const;
  // The error of the first failed process in `group`.
  std::optional<Error> find_member_failure(const RankMap& group) const;
  bool is_revoked(Context context) const;
  // Both are in the order of their recording, and skip the first `skipped_count`.
  std::vector<Proc> list_failed_processes(std::size_t skipped_count = 0) const;
  std::vector<Context> list_revocations(std::size_t skipped_count) const;

  // `group` must not move or change until it is removed.
  void add_group(RevocableGroup& group);
  void remove_group(RevocableGroup& group);
  // The revoked groups that have not been returned since the last process failure.
  std::vector<RevocableGroup> take_unforwarded_groups();

  // Returns `poll()`, or false if that throws. The call that happens to make progress is not the
  // cause of such an error, so it is recorded here.
  template <class Poll>
  [[gnu::always_inline]] bool guard_progress(Poll poll) {
    try {
      return poll();
    } catch (const Error& error) {
      record_progress_error("making progress", error);
    } catch (const std::bad_alloc&) {
      record_progress_error("making progress", {ErrorClass::no_mem, "out of memory"});
    }
    return false;
  }

 private:
  void publish_change();

  const Rank own_rank_;
  const Policy policy_;
  const std::function<void()> wake_threads_;
  std::atomic<bool> has_failures_ = false;
  mutable std::mutex mutex_;
  std::flat_map<Proc, Error> failed_processes_;
  std::vector<Proc> failure_order_;
  std::set<Context> revoked_contexts_;
  std::vector<Context> revocation_order_;
  IntrusiveList<RevocableGroup> groups_;
  std::optional<Error> progress_error_;
};

}  // namespace dunlin
