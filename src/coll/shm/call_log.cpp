#include "coll/shm/call_log.hpp"

#include <algorithm>

namespace dunlin::coll {
namespace {

// Returns an empty snapshot if the entry is being written.
CallLogSnapshot read_log_entry(const CallLogEntry& entry) {
  constexpr auto order = std::memory_order_acquire;
  CallLogSnapshot snapshot{entry.call.load(order),
                           entry.history_hash.load(order),
                           {entry.kind.load(order), entry.root.load(order), entry.bytes.load(order),
                            entry.type_hash.load(order), entry.op.load(order)}};
  for (std::size_t i = 0; i < entry.name.size(); ++i) {
    if ((snapshot.name[i] = entry.name[i].load(order)) == 0) break;
  }
  return entry.call.load(std::memory_order_relaxed) == snapshot.call ? snapshot : CallLogSnapshot{};
}

}  // namespace

CallLogSnapshot CallLog::find_call(const RankControl& control, SequenceNumber call_id) {
  for (const CallLogEntry& entry : control.log) {
    if (entry.call.load(std::memory_order_relaxed) == call_id) return read_log_entry(entry);
  }
  return {};
}

std::vector<CallLogSnapshot> CallLog::read_history(const RankControl& control) {
  std::vector<CallLogSnapshot> history;
  for (const CallLogEntry& entry : control.log) {
    if (const CallLogSnapshot snapshot = read_log_entry(entry); snapshot.call != 0) {
      history.push_back(snapshot);
    }
  }
  std::ranges::sort(history, [](const CallLogSnapshot& a, const CallLogSnapshot& b) {
    return !has_reached(a.call, b.call);
  });
  return history;
}

void CallLog::write_name(int index, const char* name) {
  names_[index] = name;
  for (std::atomic<char>& character : local_control_.log[index].name) {
    character.store(*name, std::memory_order_release);
    if (*name++ == 0) break;
  }
}

}  // namespace dunlin::coll
