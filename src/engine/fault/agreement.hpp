// Agreement among the live members of a group, which survives any number of failures.
//
// Values are combined up a tree, and the root's decision goes down it: O(log P) rounds. A member's
// parent is its nearest live ancestor, or else the lowest live rank, which is the root. When a
// parent fails, its children send again to their new one, and a new root queries the members that
// it has inherited. A member that has decided answers with that decision, so it prevails.
//
// Safety rests on two rules: a failure is reported only for a process that has really failed, and
// messages from a process that is known to have failed are dropped. So once a member has sent its
// value up, no decision can enter its subtree except through its current parent.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "engine/envelope.hpp"
#include "engine/rank_map.hpp"

namespace dunlin {

struct AgreementValue {
  struct Scalars {
    std::array<std::uint32_t, 2> flags{~0U, ~0U};  // combined by AND
    std::array<std::uint64_t, 2> proposal{};       // the result is one member's
    std::uint64_t first_undecided = UINT64_MAX;    // no member needs the decisions before it
    bool operator==(const Scalars&) const = default;
  };

  Scalars scalars;
  std::vector<Rank> failed;        // sorted; combined by union
  std::vector<Rank> acknowledged;  // sorted; combined by intersection

  void combine(const AgreementValue& other);
  bool operator==(const AgreementValue&) const = default;
};

struct AgreementMessage {
  enum class Kind : std::uint64_t { contribution, decision, query };
  struct Header {
    Kind kind;
    Context context;
    std::uint64_t sequence_number;
  };

  Header header;
  AgreementValue value;
};

struct AgreementResult {
  std::atomic<bool> is_decided = false;  // a release store publishes `value`
  AgreementValue value;
};

class AgreementTransport {
 public:
  virtual void send_message(Proc destination, const AgreementMessage& message) = 0;
  // The set only grows, and only between calls of an AgreementTable.
  virtual const std::set<Proc>& get_failed_processes() const = 0;

 protected:
  ~AgreementTransport() = default;
};

// The agreements of one process. Those of a context are matched in the order of their start.
class AgreementTable {
 public:
  explicit AgreementTable(AgreementTransport& transport) : transport_(transport) {}

  std::shared_ptr<const AgreementResult> start_agreement(Context context, RankMap members,
                                                         Rank rank, AgreementValue value);
  void handle_message(Proc source, const AgreementMessage& message);
  // Call it when the set of failed processes has grown.
  void handle_failures();
  // The processes from which the undecided agreements of `context` expect a decision.
  std::vector<Proc> list_awaited_processes(Context context) const;

 private:
  using Key = std::pair<Context, std::uint64_t>;

  struct Instance {
    std::shared_ptr<AgreementResult> result = std::make_shared<AgreementResult>();
    RankMap members;  // empty until this process has started it
    Rank rank = 0;
    std::optional<AgreementValue> value;
    std::set<Proc> contributors;
    std::set<Proc> waiting_processes;  // for the decision
    std::set<Proc> awaited_processes;  // the parents and the queried members so far
  };

  struct Sequence {
    std::uint64_t started_count = 0;
    std::uint64_t discarded_count = 0;
  };

  bool has_failed(const Instance& instance, Rank rank) const;
  std::optional<Rank> find_parent(const Instance& instance) const;
  void list_missing(const Instance& instance, Rank subtree, std::vector<Rank>& missing) const;
  void advance_instance(Key key, Instance& instance);
  void record_decision(Key key, Instance& instance, const AgreementValue& decision);

  AgreementTransport& transport_;
  std::map<Context, Sequence> sequences_;
  std::map<Key, Instance> undecided_;
  // A context's last decision stays, since a member may need it after the others have moved on.
  std::map<Key, AgreementValue> decisions_;
};

}  // namespace dunlin
