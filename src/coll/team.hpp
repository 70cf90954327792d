#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "base/call_site.hpp"
#include "base/error.hpp"
#include "base/failure_epoch.hpp"
#include "engine/envelope.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {
class Vci;
}

namespace dunlin::coll {

class TeamHierarchy;
struct TeamShmState;
struct Environment;
Environment& get_process_environment();

// The root of a collective in which every rank receives the result.
constexpr Rank all_ranks = -1;

// The processes that call collectives together, and the order of their calls. Construction is local
// and allocates nothing. One thread at a time may start collectives on a team, which must not be
// moved or destroyed while one of them runs.
class Team {
 public:
  Team() = default;
  // `context` is the owner's first receive context in this process. All members use the same VCI
  // index. With `remote` members, the collectives are those of an intercommunicator.
  Team(RankMap members, Rank rank, Context context, Vci& vci, RankMap remote = {},
       Environment& environment = get_process_environment())
      : members_(std::move(members)),
        remote_(std::move(remote)),
        context_(context + collective_context),
        vci_(&vci),
        environment_(&environment),
        rank_(rank) {}

  // A team for creating a communicator without a collective on its parent. It uses the setup
  // context of `context`, where `tag` identifies it. Its collectives must not overlap.
  static Team make_temporary(RankMap members, Rank rank, Context context, Vci& vci, Tag tag,
                             RankMap remote = {}) {
    Team team(std::move(members), rank, context, vci, std::move(remote));
    team.context_ = context + setup_context;
    team.fixed_tag_ = tag;
    return team;
  }

  // Creates a team with the same members and its own tag, for a Task that runs collectives
  // sequentially while the program starts others on this team. All ranks create branches in the
  // same order. A branch may outlive this team.
  Team create_branch();

  // Makes the function of the next collective only take its call number. All work is then done by
  // its Task, which any thread may advance.
  void defer_next_call() { is_next_call_deferred_ = true; }

  int size() const { return members_.size(); }
  Rank get_rank() const { return rank_; }
  const RankMap& get_members() const { return members_; }
  const RankMap& get_remote_members() const { return remote_; }
  bool is_inter() const { return remote_.size() > 0; }
  Vci& get_vci() const { return *vci_; }

  // Whether a member has failed, or the context is revoked. Then every collective fails, on all
  // members once they know, so none has to tell the others that it has left a call.
  bool has_failed() const {
    return failure_epoch.load(std::memory_order_relaxed) !=
               std::atomic_ref(checked_epoch_).load(std::memory_order_relaxed) &&
           find_failure().has_value();
  }
  void throw_if_failed() const {
    if (has_failed()) [[unlikely]]
      throw_failure();
  }
  [[gnu::cold]] std::optional<Error> find_failure() const;
  [[noreturn, gnu::cold]] void throw_failure() const;

  // Internal to coll.
  Environment& get_environment() const { return *environment_; }
  Context get_context() const { return context_; }
  // The MPI function on whose behalf the next call starts. A branch stores it, since its calls may
  // start within any later MPI call, or on the progress thread.
  const char* get_entry_point() const { return entry_point_ ? entry_point_ : current_call.name; }
  // Calls count from 1.
  std::uint64_t get_call_count() const { return call_count_; }
  std::uint64_t take_call_number() { return ++call_count_; }
  bool take_deferral() { return std::exchange(is_next_call_deferred_, false); }
  bool has_tag_per_call() const { return fixed_tag_ < 0; }
  Tag get_call_tag(std::uint64_t call) const {
    return has_tag_per_call() ? static_cast<Tag>(call % first_branch_tag) : fixed_tag_;
  }
  // Only the thread that starts a call may use this before `create_shm_state`.
  TeamHierarchy& get_hierarchy() {
    if (!hierarchy_) [[unlikely]] {
      create_hierarchy();
    }
    return *hierarchy_;
  }
  TeamShmState* get_shm_state() const { return shm_state_.get(); }
  TeamShmState& create_shm_state();

 private:
  static constexpr Tag first_branch_tag = 1 << 30;

  struct Deleter {
    void operator()(TeamShmState* state) const;
  };

  void create_hierarchy();

  RankMap members_;
  RankMap remote_;
  Context context_ = 0;
  Vci* vci_ = nullptr;
  Environment* environment_ = nullptr;
  const char* entry_point_ = nullptr;
  Rank rank_ = 0;
  Tag fixed_tag_ = -1;
  std::uint32_t branch_count_ = 0;
  mutable std::uint32_t checked_epoch_ = 0;  // a `failure_epoch` at which it had not failed
  bool is_next_call_deferred_ = false;
  std::uint64_t call_count_ = 0;
  std::unique_ptr<TeamShmState, Deleter> shm_state_;
  std::shared_ptr<TeamHierarchy> hierarchy_;
};

}  // namespace dunlin::coll
