#pragma once

#include <span>
#include <vector>

#include "base/object.hpp"
#include "comm/session.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {

enum class GroupId : std::uint32_t { null, empty };

enum class Comparison { identical, congruent, similar, unequal };

Comparison compare(const RankMap& a, const RankMap& b);
// The first rank of `subset` whose process is not in `superset`, or `undefined`.
Rank find_first_nonmember(const RankMap& subset, const RankMap& superset);

class Group : public Object<Group> {
 public:
  // Returns MPI_GROUP_EMPTY, which exists from load time on, if `members` is empty.
  static Ref<Group> create(RankMap members, Session* session);

  Group(RankMap members, Session* session) : members_(std::move(members)), session_(session) {}
  explicit Group(GroupId id) : Object(static_cast<std::uint32_t>(id)) {}

  const RankMap& get_members() const { return members_; }
  int size() const { return members_.size(); }
  bool contains(Proc proc) const { return members_.find_rank(proc) != undefined; }
  // `undefined` if this process is not a member.
  Rank get_rank() const;
  // Null in the world model.
  Session* get_session() const { return session_.get(); }

  std::vector<Rank> translate_ranks(std::span<const Rank> ranks, const Group& target) const;

  Ref<Group> include_ranks(std::span<const Rank> ranks) const;
  Ref<Group> exclude_ranks(std::span<const Rank> ranks) const;
  // Converts (first, last, stride) triples to a list of ranks.
  std::vector<Rank> expand_ranges(std::span<const int[3]> ranges) const;

  Ref<Group> make_union(const Group& other) const;
  Ref<Group> make_intersection(const Group& other) const;
  Ref<Group> make_difference(const Group& other) const;

 private:
  RankMap members_;
  Ref<Session> session_;
};

}  // namespace dunlin
