#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/object.hpp"
#include "coll/team.hpp"
#include "comm/attributes.hpp"
#include "comm/context_id.hpp"
#include "comm/errhandler.hpp"
#include "comm/group.hpp"
#include "comm/hints.hpp"
#include "comm/session.hpp"
#include "engine/envelope.hpp"
#include "engine/failure_state.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {

class Vci;
struct ForeignSegment;
struct Topology;

// The predefined communicators exist from MPI_Init to MPI_Finalize.
enum class CommId : std::uint32_t { null, world, self };

// The groups of a communicator, from the perspective of one member.
struct Membership {
  RankMap local;
  Rank rank = 0;
  RankMap remote{};            // empty in an intracommunicator
  bool is_local_first = true;  // both groups of an intercommunicator agree on their order

  // Concatenates both groups, starting with the local one if `puts_local_first`.
  Membership merge_groups(bool puts_local_first) const;
};

// Use the functions of constructors.hpp to create communicators.
class Comm : public Object<Comm>, public WithErrhandler {
 public:
  // It cannot communicate before `open`.
  Comm(Membership membership, Ref<Errhandler> handler, Session* session);
  Comm(CommId id, Membership membership);
  ~Comm();
  void open(ContextId context_id);
  // The hint `vci` overrides `context_id.vci_index`.
  void open(ContextId context_id, Hints hints);

  // Before `open`: replaces the groups, which a shrink knows only when it completes.
  void set_membership(Membership membership) { membership_ = std::move(membership); }

  Rank get_rank() const { return membership_.rank; }
  int get_size() const { return membership_.local.size(); }
  bool is_inter() const { return membership_.remote.size() != 0; }
  const Membership& get_membership() const { return membership_; }
  const RankMap& get_members() const { return membership_.local; }
  // The group that source and destination ranks index: for an intercommunicator, the remote one.
  const RankMap& get_peers() const { return peers_; }
  int get_peer_count() const { return peers_.size(); }

  Vci& get_vci() const { return *vci_; }
  Context get_context() const { return context_; }
  ErrorHandlerOwner get_owner() const { return {ErrorHandlerOwner::Kind::comm, get_index()}; }

  // Neither takes `proc_null`.
  Envelope make_envelope(Rank destination, Tag tag) const {
    return {context_, peers_[destination], tag, get_rank()};
  }
  MatchKey make_match_key(Rank source, Tag tag) const {
    return {context_, source == any_source ? any_proc : peers_[source], tag};
  }

  coll::Team& get_team() { return team_; }
  const coll::Team& get_team() const { return team_; }
  // For an intercommunicator, a team of both groups in their agreed order; otherwise `get_team()`.
  coll::Team& get_merged_team();

  // Null in the world model.
  Session* get_session() const { return session_.get(); }
  Ref<Group> get_group() const { return Group::create(get_members(), get_session()); }
  Ref<Group> get_remote_group() const;
  // Both throw MPI_ERR_COMM if the communicator is of the other kind.
  void check_inter() const;
  void check_intra() const;

  std::string get_name() const;
  void set_name(std::string_view name);
  // For messages: its name, or else its size.
  std::string describe() const;

  Hints get_hints() const;
  void set_hints(Hints hints);

  AttributeAccessor get_attributes() { return {Keyval::Target::comm, get_index(), attributes_}; }
  bool has_attributes() const { return attributes_.load(std::memory_order_relaxed) != nullptr; }
  // Also returns the predefined attributes.
  std::optional<AttributeView> get_attribute(const Keyval& key);

  // What MPI_Comm_free does before it drops the handle: deletes the attributes, and resets
  // `send_buffer`. Pending operations continue.
  void prepare_free();
  // Jobs with members in this communicator stay connected after `prepare_free`, until this call.
  void release_job_connection();

  std::shared_ptr<SendBuffer> send_buffer;
  std::shared_ptr<const Topology> topology;          // null if it has none
  std::shared_ptr<ContextIdLease> context_id_lease;  // context ids for its next duplicates
  std::atomic<int> acknowledged_failure_count = 0;

 private:
  Vci* vci_ = nullptr;
  Context context_ = 0;
  RankMap peers_;
  Membership membership_;
  coll::Team team_;
  std::unique_ptr<coll::Team> merged_team_;
  RevocableGroup revocable_group_;
  Ref<Session> session_;
  std::atomic<AttributeList*> attributes_ = nullptr;
  Hints hints_{Hint::Target::comm};
  std::string name_;
  std::vector<std::shared_ptr<const ForeignSegment>> foreign_segments_;
  bool has_job_connection_ = false;  // it has members of other jobs
  bool is_freed_ = false;
};

Comparison compare(const Comm& a, const Comm& b);

}  // namespace dunlin
