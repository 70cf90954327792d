#include "tool/call_log.hpp"

#include <bit>
#include <mutex>
#include <vector>

#include "base/call_site.hpp"
#include "base/no_destructor.hpp"
#include "base/per_thread.hpp"
#include "comm/comm.hpp"
#include "engine/request/request.hpp"
#include "engine/runtime.hpp"
#include "tool/source/call_stack.hpp"

namespace dunlin::tool {
namespace {

constexpr std::size_t max_spans_per_thread = 1 << 20;  // for each thread

constinit std::mutex logs_mutex;
constinit NoDestructor<std::vector<CallLog*>> logs;
constinit bool keeps_spans = false;

void add_span(CallLog& log, const Span& span) {
  if (!log.spans.empty()) {
    Span& last = log.spans.back();
    const bool have_no_peer = last.peer == any_proc && span.peer == any_proc;
    const bool is_adjacent = span.begin >= last.end && span.end - last.end < os::microsecond;
    if (last.name == span.name && have_no_peer && is_adjacent) {
      last.end = span.end;
      last.bytes += span.bytes;
      ++last.call_count;
      return;
    }
  }
  if (log.spans.size() < max_spans_per_thread) return log.spans.push_back(span);
  ++log.dropped_span_count;
}

// Messages with the same envelope arrive in order, so both ends count to the same id.
void add_flow_end(CallLog& log, const MatchKey& key, bool is_send, os::Nanoseconds time) {
  static constinit std::mutex mutex;
  static NoDestructor<std::unordered_map<std::uint64_t, std::uint64_t>> message_counts[2];
  if (!keeps_spans || log.dropped_span_count > 0 ||
      log.flow_ends.size() >= 2 * max_spans_per_thread || key.context % contexts_per_owner != 0)
    return;
  const std::uint64_t self = to_index(get_runtime().get_self());
  const std::uint64_t peer = to_index(key.peer);
  std::uint64_t id = 0;
  const auto mix_field = [&](std::uint64_t field) {
    id = std::rotl((id ^ field) * 0x9e3779b97f4a7c15, 29);
  };
  mix_field(key.context);
  mix_field(is_send ? self << 32 | peer : peer << 32 | self);
  mix_field(static_cast<std::uint32_t>(key.tag));
  const std::scoped_lock lock(mutex);
  log.flow_ends.push_back({id + (*message_counts[is_send ? 1 : 0])[id]++, time, is_send});
}

CountAndSum* find_comm_time(CallLog& log, const Comm& comm) {
  const std::string_view call = current_call.name;
  if (call.ends_with("_free") || call.ends_with("_disconnect")) return nullptr;
  CallLog::CommEntry& entry = log.comms_by_index[comm.get_index()];
  if (!entry.time || entry.context != comm.get_context() || call.ends_with("_set_name")) {
    entry = {comm.get_context(), &log.comms[comm.describe()]};
  }
  return entry.time;
}

Proc find_peer(const Comm& comm, Rank rank) {
  return rank >= 0 && rank < comm.get_peers().size() ? comm.get_peers()[rank] : any_proc;
}

class CallRecorder final : public CallObserver {
 public:
  std::uint64_t enter_call() noexcept override {
    CallLog& log = PerThread<CallLog>::get();
    std::string location = log.depth == 0 ? get_call_location(current_call.return_address) : "";
    const std::scoped_lock lock(log.mutex);
    log.peer = any_proc;
    log.bytes = 0;
    log.accounted_until = os::get_monotonic_time();
    if (log.depth++ == 0) {
      log.call_name = current_call.name;
      log.location = std::move(location);
      log.entry_time = log.accounted_until;
      log.comm_time = nullptr;
    }
    return log.accounted_until;
  }

  void leave_call(std::uint64_t entry_time) noexcept override {
    CallLog& log = PerThread<CallLog>::get();
    const os::Nanoseconds now = os::get_monotonic_time();
    const auto begin = static_cast<os::Nanoseconds>(entry_time);
    const std::scoped_lock lock(log.mutex);
    if (keeps_spans) add_span(log, {current_call.name, begin, now, 1, log.peer, log.bytes});
    // A callback's calls are part of the call that ran it.
    if (--log.depth > 0) return;
    log.calls[{log.call_name, std::move(log.location)}].add(now - begin);
    if (current_call.comm) log.comm_time = find_comm_time(log, *current_call.comm);
    if (log.comm_time) log.comm_time->add(now - begin);
  }

  void record_completion(const Request& request) noexcept override {
    if (request.owner.kind != ErrorHandlerOwner::Kind::comm || request.status.cancelled) return;
    CallLog& log = PerThread<CallLog>::get();
    if (const auto entry = log.comms_by_index.find(request.owner.index);
        entry != log.comms_by_index.end())
      log.comm_time = entry->second.time;
    const MatchKey& key = request.match_key;
    if (request.kind == Request::Kind::send) record_message(key, std::nullopt);
    if (request.kind == Request::Kind::receive)
      record_message({key.context, key.peer, request.status.tag}, request.status.bytes);
  }

  void record_receive(const Comm& comm, const Status& status) noexcept override {
    if (status.source >= 0)
      record_message(comm.make_match_key(status.source, status.tag), status.bytes);
  }

  void record_send(const Comm& comm, Rank destination, Tag tag, Bytes size) noexcept override {
    CallLog& log = PerThread<CallLog>::get();
    const std::scoped_lock lock(log.mutex);
    log.peer = find_peer(comm, destination);
    if (log.peer == any_proc) return;
    log.bytes += size;
    add_flow_end(log, {comm.get_context(), log.peer, tag}, true, log.accounted_until);
  }

  void record_posted_receive(const Comm& comm, Rank source, Bytes size) noexcept override {
    CallLog& log = PerThread<CallLog>::get();
    const std::scoped_lock lock(log.mutex);
    log.peer = find_peer(comm, source);
    log.bytes += size;
  }

  void record_transfer(Traffic traffic, Bytes size) noexcept override {
    CallLog& log = PerThread<CallLog>::get();
    const std::scoped_lock lock(log.mutex);
    log.sizes[{std::bit_width(size), traffic}].add(size);
    log.bytes += size;
  }

 private:
  // Attributes the time since the start of the call, or since its previous message, to the peer.
  void record_message(const MatchKey& key, std::optional<Bytes> received_bytes) {
    if (received_bytes) record_transfer(Traffic::point_to_point, *received_bytes);
    CallLog& log = PerThread<CallLog>::get();
    const std::scoped_lock lock(log.mutex);
    const os::Nanoseconds now = os::get_monotonic_time();
    const os::Nanoseconds duration = now - std::exchange(log.accounted_until, now);
    log.peer = key.peer;
    if (key.peer == any_proc) return;
    log.waits[key.peer].add(duration);
    if (!received_bytes) return;
    log.senders[key.peer].add(*received_bytes);
    add_flow_end(log, key, false, now);
  }
};

}  // namespace

CallLog::CallLog() {
  const std::scoped_lock lock(logs_mutex);
  logs->push_back(this);
}

void start_call_logs(bool with_spans) {
  static constinit CallRecorder recorder;
  keeps_spans = with_spans;
  PerThread<CallLog>::get();  // so that this thread comes first
  call_observer = &recorder;
}

std::vector<CallLog*> list_call_logs() {
  const std::scoped_lock lock(logs_mutex);
  return *logs;
}

}  // namespace dunlin::tool
