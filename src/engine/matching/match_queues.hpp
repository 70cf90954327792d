// Matching in constant time, in MPI's order.
// Posted receives are in a FIFO list, whose head most messages match. Receives that a message skips
// move to a hash table. A message looks up its exact key there and, only while wildcard receives
// exist, its three wildcard forms too; the receive that was posted first matches.
// Unexpected messages are hashed once for each wildcard mask, so any receive finds its first match
// in one lookup. The two indexes with a single wildcard are built on first use.
#pragma once

#include <array>
#include <vector>

#include "base/intrusive_list.hpp"
#include "engine/matching/match_header.hpp"
#include "engine/request/request.hpp"

namespace dunlin {

struct Connection;

// Items with equal keys stay in insertion order.
template <class Item>
class MatchHashTable {
 public:
  bool empty() const { return size_ == 0; }

  Item* find_first(MatchKey match_key) {
    Item* item = get_bucket(match_key).front();
    while (item && item->match_key != match_key) item = item->next;
    return item;
  }
  void push(Item& item) {
    if (++size_ > buckets_.size()) [[unlikely]] {
      grow_buckets();
    }
    get_bucket(item.match_key).push_back(item);
  }
  void remove(Item& item) {
    get_bucket(item.match_key).remove(item);
    --size_;
  }

  template <class Visitor>
  void for_each(Visitor visitor) const {
    for (const IntrusiveList<Item>& list : buckets_) {
      for (Item* item = list.front(); item; item = item->next) visitor(*item);
    }
  }

 private:
  IntrusiveList<Item>& get_bucket(MatchKey match_key) {
    const std::uint64_t peer_and_tag =
        std::uint64_t{to_index(match_key.peer)} << 32 | static_cast<std::uint32_t>(match_key.tag);
    return buckets_[(match_key.context * 0xc2b2ae3d27d4eb4f + peer_and_tag * 0x9e3779b97f4a7c15) >>
                    shift_];
  }

  [[gnu::noinline]] void grow_buckets() {
    std::vector<IntrusiveList<Item>> old_buckets(buckets_.size() * 4);
    old_buckets.swap(buckets_);
    shift_ -= 2;
    for (IntrusiveList<Item>& list : old_buckets) {
      while (Item* item = list.pop_front()) get_bucket(item->match_key).push_back(*item);
    }
  }

  std::vector<IntrusiveList<Item>> buckets_ = std::vector<IntrusiveList<Item>>(256);
  int shift_ = 64 - 8;
  std::size_t size_ = 0;
};

// The bits of a wildcard mask, which says which fields of a MatchKey are wildcards.
constexpr int wildcard_source = 1;
constexpr int wildcard_tag = 2;
constexpr int wildcard_mask_count = 4;

constexpr int get_wildcard_mask(MatchKey match_key) {
  return (match_key.peer == any_proc ? wildcard_source : 0) |
         (match_key.tag == any_tag ? wildcard_tag : 0);
}
constexpr MatchKey apply_wildcard_mask(int wildcard_mask, MatchKey exact_key) {
  return {exact_key.context, wildcard_mask & wildcard_source ? any_proc : exact_key.peer,
          wildcard_mask & wildcard_tag ? any_tag : exact_key.tag};
}

class PostedQueue {
 public:
  bool empty() const { return unhashed_.empty() && hashed_.empty(); }
  bool has_any_source_receive() {
    while (Request* receive = unhashed_.pop_front()) move_to_hash_table(*receive);
    return counts_by_mask_[wildcard_source] + counts_by_mask_[wildcard_source | wildcard_tag] > 0;
  }

  void add(Request& receive) {
    receive.post_order = not_hashed;
    unhashed_.push_back(receive);
  }
  void remove(Request& receive) {
    if (receive.post_order == not_hashed) return unhashed_.remove(receive);
    update_wildcard_counts(receive, -1);
    hashed_.remove(receive);
  }

  // Removes and returns the oldest matching receive, or null.
  Request* pop_match(MatchKey exact_key) {
    const Request* head = unhashed_.front();
    if (head && hashed_.empty() && head->match_key == exact_key) [[likely]] {
      return unhashed_.pop_front();
    }
    return search_match(exact_key);
  }

  template <class Visitor>
  void for_each(Visitor visitor) const {
    hashed_.for_each(visitor);
    for (Request* receive = unhashed_.front(); receive; receive = receive->next) visitor(*receive);
  }

 private:
  static constexpr std::uint64_t not_hashed = 0;

  [[gnu::noinline]] Request* search_match(MatchKey exact_key) {
    Request* oldest = hashed_.empty() ? nullptr : hashed_.find_first(exact_key);
    for (int wildcard_mask = 1; wildcard_count_ != 0 && wildcard_mask < wildcard_mask_count;
         ++wildcard_mask) {
      Request* candidate = counts_by_mask_[wildcard_mask]
                               ? hashed_.find_first(apply_wildcard_mask(wildcard_mask, exact_key))
                               : nullptr;
      if (candidate && (!oldest || candidate->post_order < oldest->post_order)) oldest = candidate;
    }
    if (oldest) {
      remove(*oldest);
      return oldest;
    }
    while (Request* receive = unhashed_.pop_front()) {
      if (apply_wildcard_mask(get_wildcard_mask(receive->match_key), exact_key) ==
          receive->match_key)
        return receive;
      move_to_hash_table(*receive);
    }
    return nullptr;
  }

  void move_to_hash_table(Request& receive) {
    receive.post_order = ++last_order_;
    update_wildcard_counts(receive, 1);
    hashed_.push(receive);
  }

  void update_wildcard_counts(const Request& receive, int delta) {
    if (const int wildcard_mask = get_wildcard_mask(receive.match_key)) {
      counts_by_mask_[wildcard_mask] += delta;
      wildcard_count_ += delta;
    }
  }

  IntrusiveList<Request> unhashed_;  // all were posted after those in `hashed_`
  MatchHashTable<Request> hashed_;
  std::uint64_t last_order_ = not_hashed;
  int wildcard_count_ = 0;
  std::array<int, wildcard_mask_count> counts_by_mask_{};
};

// A message that arrived before its receive. Its body follows it in memory.
struct UnexpectedMessage {
  enum class Protocol : std::uint8_t {
    eager,       // the body is the data
    rendezvous,  // the body is the RTS packet
    self,        // from this process: the data is still in the buffer of `send_request`
  };
  struct Entry : ListNode<Entry> {
    MatchKey match_key;
    UnexpectedMessage* message;
  };

  static UnexpectedMessage& create(Protocol protocol, Bytes body_size,
                                   packet::RequestId send_request = 0) {
    auto* unexpected =
        new (Pool::allocate(sizeof(UnexpectedMessage) + body_size)) UnexpectedMessage;
    unexpected->protocol = protocol;
    unexpected->send_request = send_request;
    unexpected->body_size = body_size;
    return *unexpected;
  }
  void destroy() { Pool::free(this, sizeof(UnexpectedMessage) + body_size); }

  const MatchKey& get_match_key() const { return entries[0].match_key; }
  Status get_status() const { return {source, get_match_key().tag, size}; }
  std::byte* get_body() { return reinterpret_cast<std::byte*>(this + 1); }

  std::array<Entry, wildcard_mask_count> entries;
  Connection* connection;
  packet::SequenceNumber sequence_number;
  Bytes size;
  Rank source;
  packet::RequestId send_request;  // if the sender waits for an acknowledgment
  std::uint32_t body_size;
  Protocol protocol;
};

class UnexpectedQueue {
 public:
  bool empty() const { return indexes_[0].empty(); }

  void add(UnexpectedMessage& unexpected, MatchKey exact_key) {
    unexpected.entries[0].match_key = exact_key;
    for (int wildcard_mask = 0; wildcard_mask < wildcard_mask_count; ++wildcard_mask) {
      if (is_indexed_[wildcard_mask]) add_to_index(wildcard_mask, unexpected);
    }
  }
  void remove(UnexpectedMessage& unexpected) {
    for (int wildcard_mask = 0; wildcard_mask < wildcard_mask_count; ++wildcard_mask) {
      if (is_indexed_[wildcard_mask])
        indexes_[wildcard_mask].remove(unexpected.entries[wildcard_mask]);
    }
  }

  UnexpectedMessage* find_first(MatchKey match_key) {
    return empty() ? nullptr : search_match(match_key);
  }

  // Visits the messages of each context in arrival order.
  template <class Visitor>
  void for_each(Visitor visitor) const {
    indexes_[wildcard_source | wildcard_tag].for_each(
        [&](UnexpectedMessage::Entry& entry) { visitor(*entry.message); });
  }

 private:
  [[gnu::noinline]] UnexpectedMessage* search_match(MatchKey match_key) {
    const int wildcard_mask = get_wildcard_mask(match_key);
    if (!std::exchange(is_indexed_[wildcard_mask], true)) {
      for_each([&](UnexpectedMessage& unexpected) { add_to_index(wildcard_mask, unexpected); });
    }
    const UnexpectedMessage::Entry* entry = indexes_[wildcard_mask].find_first(match_key);
    return entry ? entry->message : nullptr;
  }

  void add_to_index(int wildcard_mask, UnexpectedMessage& unexpected) {
    UnexpectedMessage::Entry& entry = unexpected.entries[wildcard_mask];
    entry.match_key = apply_wildcard_mask(wildcard_mask, unexpected.get_match_key());
    entry.message = &unexpected;
    indexes_[wildcard_mask].push(entry);
  }

  std::array<MatchHashTable<UnexpectedMessage::Entry>, wildcard_mask_count> indexes_;
  std::array<bool, wildcard_mask_count> is_indexed_{true, false, false, true};
};

}  // namespace dunlin
