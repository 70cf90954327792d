#include "comm/group.hpp"

#include "base/no_destructor.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

NoDestructor<Group> empty_group{GroupId::empty};

void check_rank(std::int64_t rank, int size, const char* array_name, std::size_t index) {
  if (rank < 0 || rank >= size) {
    fail(ErrorClass::rank, "{}[{}] specifies rank {}, but the group has {} members", array_name,
         index, rank, size);
  }
}

// Returns a mask of `size` bits with those of `ranks` set. Throws on an invalid or duplicate rank.
std::vector<bool> mark_ranks(std::span<const Rank> ranks, int size) {
  std::vector<bool> is_listed(size);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    check_rank(ranks[i], size, "ranks", i);
    if (is_listed[ranks[i]]) fail(ErrorClass::rank, "rank {} occurs twice in ranks", ranks[i]);
    is_listed[ranks[i]] = true;
  }
  return is_listed;
}

// Appends to `procs` the members of `source` whose ranks satisfy `predicate`.
template <class Predicate>
RankMap select_members(const RankMap& source, Predicate predicate, std::vector<Proc> procs = {}) {
  for (Rank rank = 0; rank < source.size(); ++rank) {
    if (predicate(rank)) procs.push_back(source[rank]);
  }
  return RankMap(std::move(procs));
}

Session* get_common_session(const Group& a, const Group& b) {
  return a.size() > 0 ? a.get_session() : b.get_session();
}

}  // namespace

Rank find_first_nonmember(const RankMap& subset, const RankMap& superset) {
  if (subset == superset) return undefined;
  for (Rank rank = 0; rank < subset.size(); ++rank) {
    if (superset.find_rank(subset[rank]) == undefined) return rank;
  }
  return undefined;
}

Comparison compare(const RankMap& a, const RankMap& b) {
  if (a == b) return Comparison::identical;
  const bool is_same_set = a.size() == b.size() && find_first_nonmember(a, b) == undefined;
  return is_same_set ? Comparison::similar : Comparison::unequal;
}

Ref<Group> Group::create(RankMap members, Session* session) {
  return members.size() == 0 ? *empty_group : make_ref<Group>(std::move(members), session);
}

Rank Group::get_rank() const { return members_.find_rank(get_runtime().get_self()); }

std::vector<Rank> Group::translate_ranks(std::span<const Rank> ranks, const Group& target) const {
  std::vector<Rank> translated(ranks.size(), proc_null);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == proc_null) continue;
    check_rank(ranks[i], size(), "ranks1", i);
    translated[i] = target.members_.find_rank(members_[ranks[i]]);
  }
  return translated;
}

Ref<Group> Group::include_ranks(std::span<const Rank> ranks) const {
  mark_ranks(ranks, size());
  std::vector<Proc> procs;
  procs.reserve(ranks.size());
  for (const Rank rank : ranks) procs.push_back(members_[rank]);
  return create(RankMap(std::move(procs)), get_session());
}

Ref<Group> Group::exclude_ranks(std::span<const Rank> ranks) const {
  const std::vector<bool> is_listed = mark_ranks(ranks, size());
  return create(select_members(members_, [&](Rank rank) { return !is_listed[rank]; }),
                get_session());
}

std::vector<Rank> Group::expand_ranges(std::span<const int[3]> ranges) const {
  std::vector<Rank> ranks;
  std::vector<bool> is_listed(size());
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const std::int64_t first = ranges[i][0], last = ranges[i][1], stride = ranges[i][2];
    if (stride == 0 || (last - first) * stride < 0) {
      fail(ErrorClass::arg, "ranges[{}] has stride {}, which does not lead from {} to {}", i,
           stride, first, last);
    }
    for (std::int64_t rank = first; (last - rank) * stride >= 0; rank += stride) {
      check_rank(rank, size(), "ranges", i);
      if (is_listed[rank]) fail(ErrorClass::arg, "ranges[{}] repeats rank {}", i, rank);
      is_listed[rank] = true;
      ranks.push_back(static_cast<Rank>(rank));
    }
  }
  return ranks;
}

Ref<Group> Group::make_union(const Group& other) const {
  std::vector<Proc> procs(size());
  for (Rank rank = 0; rank < size(); ++rank) procs[rank] = members_[rank];
  const auto is_new = [&](Rank rank) { return !contains(other.members_[rank]); };
  return create(select_members(other.members_, is_new, std::move(procs)),
                get_common_session(*this, other));
}

Ref<Group> Group::make_intersection(const Group& other) const {
  return create(select_members(members_, [&](Rank rank) { return other.contains(members_[rank]); }),
                get_session());
}

Ref<Group> Group::make_difference(const Group& other) const {
  return create(
      select_members(members_, [&](Rank rank) { return !other.contains(members_[rank]); }),
      get_session());
}

}  // namespace dunlin
