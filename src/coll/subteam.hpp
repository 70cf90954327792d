#pragma once

#include "engine/rank_map.hpp"

namespace dunlin::coll {

// The processes that run one algorithm: an entire team, its ranks on one node, its node leaders, or
// the remote group of an intercommunicator. It refers to `members`, which must outlive it.
class Subteam {
 public:
  // `rank` is `proc_null` if this process is not a member.
  Subteam(const RankMap& members, Rank rank) : members_(&members), rank_(rank) {}
  // The same members, except that `root` is the process `root_proc`.
  Subteam(const RankMap& members, Rank rank, Rank root, Proc root_proc)
      : members_(&members), rank_(rank), root_(root), root_proc_(root_proc) {}

  int size() const { return members_->size(); }
  Rank get_rank() const { return rank_; }
  Proc get_proc(Rank rank) const { return rank == root_ ? root_proc_ : (*members_)[rank]; }

 private:
  const RankMap* members_;
  Rank rank_;
  Rank root_ = proc_null;
  Proc root_proc_{};
};

// One rank of each node, whose messages go through one of its NICs.
struct NicLeaders {
  Rank local_leader;  // in this node's team
  RankMap processes;  // in node order
};

}  // namespace dunlin::coll
