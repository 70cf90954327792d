#include "engine/fault/agreement.hpp"

#include <algorithm>
#include <iterator>

namespace dunlin {
namespace {

using MessageKind = AgreementMessage::Kind;

constexpr std::int64_t tree_radix = 4;

std::vector<Rank> make_union(const std::vector<Rank>& a, const std::vector<Rank>& b) {
  std::vector<Rank> result;
  std::ranges::set_union(a, b, std::back_inserter(result));
  return result;
}

}  // namespace

void AgreementValue::combine(const AgreementValue& other) {
  scalars.flags[0] &= other.scalars.flags[0];
  scalars.flags[1] &= other.scalars.flags[1];
  scalars.first_undecided = std::min(scalars.first_undecided, other.scalars.first_undecided);
  failed = make_union(failed, other.failed);
  std::erase_if(acknowledged,
                [&](Rank rank) { return !std::ranges::binary_search(other.acknowledged, rank); });
}

std::shared_ptr<const AgreementResult> AgreementTable::start_agreement(Context context,
                                                                       RankMap members, Rank rank,
                                                                       AgreementValue value) {
  const Key key{context, sequences_[context].started_count++};
  Instance& instance = undecided_[key];
  value.scalars.first_undecided = undecided_.lower_bound({context, 0})->first.second;
  if (instance.value) value.combine(*instance.value);
  instance.value = std::move(value);
  instance.members = std::move(members);
  instance.rank = rank;
  std::shared_ptr<const AgreementResult> result = instance.result;
  advance_instance(key, instance);
  return result;
}

void AgreementTable::handle_message(Proc source, const AgreementMessage& message) {
  const auto [kind, context, sequence_number] = message.header;
  const Key key{context, sequence_number};
  if (transport_.get_failed_processes().contains(source) ||
      sequence_number < sequences_[context].discarded_count)
    return;
  if (const auto decided = decisions_.find(key); decided != decisions_.end()) {
    if (kind == MessageKind::decision) return;
    return transport_.send_message(
        source, {{MessageKind::decision, context, sequence_number}, decided->second});
  }
  Instance& instance = undecided_[key];
  if (kind == MessageKind::decision) {
    instance.waiting_processes.erase(source);
    return record_decision(key, instance, message.value);
  }
  instance.waiting_processes.insert(source);
  if (kind == MessageKind::query) return;
  instance.contributors.insert(source);
  instance.value ? instance.value->combine(message.value) : void(instance.value = message.value);
  advance_instance(key, instance);
}

void AgreementTable::handle_failures() {
  for (auto next = undecided_.begin(); next != undecided_.end();) {
    auto& [key, instance] = *next++;
    advance_instance(key, instance);
  }
}

std::vector<Proc> AgreementTable::list_awaited_processes(Context context) const {
  std::vector<Proc> procs;
  for (const auto& [key, instance] : undecided_) {
    if (key.first != context) continue;
    std::ranges::set_difference(instance.awaited_processes, transport_.get_failed_processes(),
                                std::back_inserter(procs));
  }
  return procs;
}

bool AgreementTable::has_failed(const Instance& instance, Rank rank) const {
  return transport_.get_failed_processes().contains(instance.members[rank]);
}

std::optional<Rank> AgreementTable::find_parent(const Instance& instance) const {
  for (Rank ancestor = instance.rank; ancestor > 0;) {
    ancestor = static_cast<Rank>((ancestor - 1) / tree_radix);
    if (!has_failed(instance, ancestor)) return ancestor;
  }
  for (Rank lower = 0; lower < instance.rank; ++lower) {
    if (!has_failed(instance, lower)) return lower;
  }
  return std::nullopt;
}

// Lists the live members whose values would complete that of the subtree at rank `subtree`.
void AgreementTable::list_missing(const Instance& instance, Rank subtree,
                                  std::vector<Rank>& missing) const {
  if (instance.contributors.contains(instance.members[subtree])) return;
  if (subtree != instance.rank && !has_failed(instance, subtree)) return missing.push_back(subtree);
  const std::int64_t end =
      std::min<std::int64_t>((subtree + 1) * tree_radix + 1, instance.members.size());
  for (std::int64_t child = subtree * tree_radix + 1; child < end; ++child) {
    list_missing(instance, static_cast<Rank>(child), missing);
  }
}

void AgreementTable::advance_instance(Key key, Instance& instance) {
  if (instance.members.size() == 0) return;
  const auto send_once = [&](Rank rank, MessageKind kind, const AgreementValue& value) {
    if (!instance.awaited_processes.insert(instance.members[rank]).second) return;
    transport_.send_message(instance.members[rank], {{kind, key.first, key.second}, value});
  };
  const std::optional<Rank> parent = find_parent(instance);
  std::vector<Rank> missing;
  list_missing(instance, parent ? instance.rank : 0, missing);
  if (!parent && instance.rank != 0) {
    for (const Rank rank : missing) send_once(rank, MessageKind::query, {});
  }
  if (!missing.empty()) return;

  std::vector<Rank> known_failures;
  for (const Proc proc : transport_.get_failed_processes()) {
    if (const Rank rank = instance.members.find_rank(proc); rank != undefined)
      known_failures.push_back(rank);
  }
  std::ranges::sort(known_failures);
  AgreementValue value = *instance.value;
  value.failed = make_union(value.failed, known_failures);
  parent ? send_once(*parent, MessageKind::contribution, value)
         : record_decision(key, instance, value);
}

// A decision needs this process's value, so `instance` has been started.
void AgreementTable::record_decision(Key key, Instance& instance, const AgreementValue& decision) {
  for (const Proc proc : instance.waiting_processes) {
    transport_.send_message(proc, {{MessageKind::decision, key.first, key.second}, decision});
  }
  instance.result->value = decision;
  instance.result->is_decided.store(true, std::memory_order_release);
  std::uint64_t& discarded_count = sequences_[key.first].discarded_count;
  discarded_count = std::max(discarded_count, decision.scalars.first_undecided);
  decisions_[key] = decision;
  decisions_.erase(decisions_.lower_bound({key.first, 0}),
                   decisions_.lower_bound({key.first, discarded_count}));
  undecided_.erase(key);
}

}  // namespace dunlin
