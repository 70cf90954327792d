#include "engine/failure_state.hpp"

#include "base/format.hpp"
#include "boot/job.hpp"

namespace dunlin {

Error make_revocation_error() { return {ErrorClass::revoked, "the communicator has been revoked"}; }

void FailureState::abort_job(const Error& error) {
  boot::get_job().abort(1, "dunlin: " + error.message);
}

void FailureState::tolerate_process_failures(const Error& error) {
  if (error.error_class != ErrorClass::proc_failed) abort_job(error);
}

void FailureState::record_process_failure(Proc proc, const Error& error) {
  {
    const std::scoped_lock lock(mutex_);
    if (!failed_processes_.try_emplace(proc, error).second) return;
    failure_order_.push_back(proc);
    has_failures_.store(true, std::memory_order_release);
  }
  policy_(error);
  publish_change();
}

void FailureState::record_revocation(Context context) {
  {
    const std::scoped_lock lock(mutex_);
    if (!revoked_contexts_.insert(context).second) return;
    revocation_order_.push_back(context);
  }
  publish_change();
}

void FailureState::publish_change() {
  failure_epoch.fetch_add(1, std::memory_order_acq_rel);
  wake_threads_();
}

void FailureState::record_progress_error(std::string_view activity, const Error& error) {
  const Error recorded{error.error_class,
                       format_text("rank {}, {}: {}", own_rank_, activity, error.message)};
  {
    const std::scoped_lock lock(mutex_);
    if (progress_error_) return;
    progress_error_ = recorded;
    has_failures_.store(true, std::memory_order_release);
  }
  policy_(recorded);
}

std::optional<Error> FailureState::find_process_failure(Proc proc) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = failed_processes_.find(proc);
  return entry == failed_processes_.end() ? std::nullopt : std::optional(entry->second);
}

std::optional<Error> FailureState::find_progress_error() const {
  const std::scoped_lock lock(mutex_);
  return progress_error_;
}

std::optional<Error> FailureState::find_member_failure(const RankMap& group) const {
  const std::scoped_lock lock(mutex_);
  for (const Proc proc : failure_order_) {
    if (group.find_rank(proc) != undefined) return failed_processes_.at(proc);
  }
  return std::nullopt;
}

bool FailureState::is_revoked(Context context) const {
  const std::scoped_lock lock(mutex_);
  return revoked_contexts_.contains(get_first_context(context));
}

std::vector<Proc> FailureState::list_failed_processes(std::size_t skipped_count) const {
  const std::scoped_lock lock(mutex_);
  return {failure_order_.begin() + skipped_count, failure_order_.end()};
}

std::vector<Context> FailureState::list_revocations(std::size_t skipped_count) const {
  const std::scoped_lock lock(mutex_);
  return {revocation_order_.begin() + skipped_count, revocation_order_.end()};
}

void FailureState::add_group(RevocableGroup& group) {
  std::unique_lock lock(mutex_);
  groups_.push_back(group);
  // The revocation may have arrived before this process created the communicator.
  if (!revoked_contexts_.contains(group.context)) return;
  lock.unlock();
  publish_change();
}

void FailureState::remove_group(RevocableGroup& group) {
  const std::scoped_lock lock(mutex_);
  groups_.remove(group);
}

std::vector<RevocableGroup> FailureState::take_unforwarded_groups() {
  const std::scoped_lock lock(mutex_);
  std::vector<RevocableGroup> found;
  for (RevocableGroup* group = groups_.front(); group; group = group->next) {
    if (revoked_contexts_.contains(group->context) &&
        std::exchange(group->forwarded_failure_count, failure_order_.size()) !=
            failure_order_.size()) {
      found.push_back(*group);
    }
  }
  return found;
}

}  // namespace dunlin
