#include "coll/team.hpp"

#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/shm/team_shm_state.hpp"
#include "engine/runtime.hpp"

namespace dunlin::coll {

Team Team::create_branch() {
  Team branch(members_, rank_, 0, *vci_, remote_, *environment_);
  branch.context_ = context_;
  branch.entry_point_ = get_entry_point();
  branch.fixed_tag_ =
      fixed_tag_ >= 0
          ? fixed_tag_
          : first_branch_tag + static_cast<Tag>(branch_count_++ % (first_branch_tag - 1));
  if (!hierarchy_) create_hierarchy();
  branch.hierarchy_ = hierarchy_;
  return branch;
}

std::optional<Error> Team::find_failure() const {
  const std::uint32_t epoch = failure_epoch.load(std::memory_order_acquire);
  const FailureState& state = vci_->get_runtime().get_failure_state();
  if (state.is_revoked(context_)) return make_revocation_error();
  for (const RankMap* group : {&members_, &remote_}) {
    if (std::optional<Error> error = state.find_member_failure(*group)) return error;
  }
  std::atomic_ref(checked_epoch_).store(epoch, std::memory_order_relaxed);
  return std::nullopt;
}

void Team::throw_failure() const { throw find_failure().value(); }

void Team::create_hierarchy() {
  hierarchy_ = std::make_shared<TeamHierarchy>(members_, rank_, *environment_);
}

TeamShmState& Team::create_shm_state() {
  if (!hierarchy_) create_hierarchy();
  shm_state_.reset(new TeamShmState);
  return *shm_state_;
}

void Team::Deleter::operator()(TeamShmState* state) const { delete state; }

}  // namespace dunlin::coll
