#include "engine/fault/fault_protocol.hpp"

#include <algorithm>
#include <cstring>

#include "engine/runtime.hpp"

namespace dunlin {
namespace {

// Two lists of ranks follow it. A failure notice has only the first, with ranks of the job.
struct FaultPacket {
  enum class Kind : std::uint32_t { failure_notice, revocation, agreement };

  Kind kind;
  std::uint32_t failed_count;
  AgreementMessage::Header header;  // a revocation has only the context
  AgreementValue::Scalars scalars;
};
static_assert(sizeof(FaultPacket) + 2 * FaultProtocol::max_failure_count * sizeof(Rank) <=
              Vci::max_active_message_bytes);

void send_fault_packet(Vci& vci, Proc destination, FaultPacket::Kind kind,
                       const AgreementMessage& message) {
  const AgreementValue& value = message.value;
  if (value.failed.size() > FaultProtocol::max_failure_count) {
    FailureState::abort_job(
        {ErrorClass::intern, format_text("{} ranks have failed; a job can survive at most {}",
                                         value.failed.size(), FaultProtocol::max_failure_count)});
  }
  const FaultPacket packet{kind, static_cast<std::uint32_t>(value.failed.size()), message.header,
                           value.scalars};
  std::vector<Rank> ranks = value.failed;
  ranks.append_range(value.acknowledged);
  vci.send_active_message(destination, ActiveMessageId::fault, as_byte_span(packet),
                          std::as_bytes(std::span(ranks)));
  // After a failure, others may depend on a process that is computing.
  if (has_any_failure()) vci.request_remote_progress(destination);
}

}  // namespace

void record_reported_failure(Runtime& runtime, Proc proc) {
  const Rank rank = runtime.get_process_table().get_name(proc).rank;
  if (proc == runtime.get_self()) {
    boot::get_job().exit_alone(
        1, format_text(
               "dunlin: rank {} exits, since other ranks cannot reach it and count it as failed",
               rank));
  }
  runtime.get_failure_state().record_process_failure(
      proc, make_failure_error(runtime.get_process_table(), proc));
}

void FaultProtocol::handle_active_message(Vci& vci, Proc source,
                                          std::span<const std::byte> packet) {
  const auto fields = transport::read_header<FaultPacket>(packet, source);
  std::vector<Rank> ranks((packet.size() - sizeof fields) / sizeof(Rank));
  copy_bytes(reinterpret_cast<std::byte*>(ranks.data()), packet.data() + sizeof fields,
             ranks.size() * sizeof(Rank));
  const auto failed_end =
      ranks.begin() + std::min<std::ptrdiff_t>(fields.failed_count, std::ssize(ranks));
  Runtime& runtime = vci.get_runtime();
  if (fields.kind == FaultPacket::Kind::agreement) {
    agreements_.handle_message(
        source,
        {fields.header, {fields.scalars, {ranks.begin(), failed_end}, {failed_end, ranks.end()}}});
  } else if (fields.kind == FaultPacket::Kind::revocation) {
    runtime.get_failure_state().record_revocation(fields.header.context);
  } else {
    for (const Rank rank : ranks) {
      if (runtime.get_process_table().is_in_own_job(Proc(rank)))
        record_reported_failure(runtime, Proc(rank));
    }
  }
}

void FaultProtocol::handle_failures(Vci& vci) {
  FailureState& state = vci.get_runtime().get_failure_state();
  const std::vector<Proc> new_failures = state.list_failed_processes(failed_processes_.size());
  failed_processes_.insert_range(new_failures);
  if (!new_failures.empty()) {
    forward_failure_notices(new_failures);
    agreements_.handle_failures();
  }
  for (const RevocableGroup& group : state.take_unforwarded_groups()) {
    for (const Proc neighbor : list_neighbors(group)) {
      send_fault_packet(vci, neighbor, FaultPacket::Kind::revocation, {{.context = group.context}});
    }
  }
}

void FaultProtocol::send_message(Proc destination, const AgreementMessage& message) {
  if (failed_processes_.contains(destination)) return;
  send_fault_packet(*vci_, destination, FaultPacket::Kind::agreement, message);
}

// The first live member at or beyond each distance of a power of two, in both directions.
std::set<Proc> FaultProtocol::list_neighbors(const RevocableGroup& group) const {
  const Proc self = vci_->get_runtime().get_self();
  const std::int64_t size = group.first.size() + group.second.size();
  const Rank first_rank = group.first.find_rank(self);
  const Rank own_rank =
      first_rank != undefined ? first_rank : group.first.size() + group.second.find_rank(self);
  const auto get_member = [&](std::int64_t offset) {
    const auto rank = static_cast<Rank>((own_rank + offset + size) % size);
    return rank < group.first.size() ? group.first[rank] : group.second[rank - group.first.size()];
  };
  std::set<Proc> neighbors;
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    for (const int direction : {1, -1}) {
      std::int64_t offset = direction * distance;
      while (failed_processes_.contains(get_member(offset))) offset += direction;
      neighbors.insert(get_member(offset));
    }
  }
  neighbors.erase(self);
  return neighbors;
}

// Each notice lists all known failures, since a failure may have changed the neighbors.
void FaultProtocol::forward_failure_notices(std::span<const Proc> new_failures) {
  Runtime& runtime = vci_->get_runtime();
  const boot::Placement& placement = runtime.get_placement();
  ProcessTable& processes = runtime.get_process_table();
  const auto is_in_own_job = [&](Proc proc) { return processes.is_in_own_job(proc); };
  if (placement.node_count == 1 || std::ranges::none_of(new_failures, is_in_own_job)) return;
  AgreementMessage notice{};
  for (const Proc proc : failed_processes_) {
    if (is_in_own_job(proc)) notice.value.failed.push_back(static_cast<Rank>(proc));
  }
  for (const Proc neighbor : list_neighbors({.first = RankMap(Proc{0}, placement.size)})) {
    send_fault_packet(*vci_, neighbor, FaultPacket::Kind::failure_notice, notice);
  }
  // The ring of failure detectors closes around the failed ranks.
  auto next = static_cast<Rank>(runtime.get_self());
  do {
    next = (next + 1) % placement.size;
  } while (failed_processes_.contains(Proc(next)));
  if (Proc(next) != runtime.get_self()) vci_->get_network_endpoint().monitor_peer(Proc(next));
}

}  // namespace dunlin
