#include "tool/deadlock/detection_wave.hpp"

#include <cstring>
#include <mutex>
#include <set>

#include "engine/protocol/diagnostic_queue.hpp"
#include "engine/runtime.hpp"

namespace dunlin::tool {
namespace {

// At least 2, since a VCI that its own thread has left is first polled in the second check.
constexpr std::uint64_t required_check_count = 8;
constexpr std::size_t wave_radix = 8;
constexpr os::Nanoseconds wave_interval = 500 * os::millisecond;

const WaitRecord* find_wait_record(int local_index) {
  shm::SharedSegment& segment = get_runtime().get_local_self().get_segment();
  const SharedOffset offset =
      segment.get_control_block(local_index).diagnostics.load(std::memory_order_acquire);
  return offset == SharedOffset::none ? nullptr
                                      : reinterpret_cast<WaitRecord*>(segment.resolve(offset));
}

}  // namespace

DetectionWave::DetectionWave() {
  const boot::Placement& placement = get_runtime().get_placement();
  std::vector<Rank> leaders;
  std::set<int> nodes;
  for (Rank rank = 0; rank < placement.size; ++rank) {
    if (nodes.insert(placement.node_by_rank[rank]).second) leaders.push_back(rank);
  }
  for (std::size_t index = 1; index < leaders.size(); ++index) {
    const Rank parent = leaders[(index - 1) / wave_radix];
    if (leaders[index] == placement.rank) parent_ = parent;
    if (parent == placement.rank) children_.push_back(leaders[index]);
  }
}

std::optional<std::vector<RankWait>> DetectionWave::advance_wave(os::Nanoseconds now) {
  receive_packets();
  if (parent_ == proc_null && !is_active_ && now >= next_wave_time_) begin_wave(children_.empty());
  if (!is_active_ || missing_sum_count_ > 0) return std::nullopt;
  is_node_added_ = is_node_added_ || try_add_node();
  if (!is_node_added_ || missing_row_count_ > 0) return std::nullopt;
  is_active_ = false;
  if (parent_ == proc_null) return evaluate_wave(now);
  send_packet(
      parent_,
      {.kind = Packet::Kind::sums, .episode = sums_.episode, .properties = {sums_.packet_counts}});
  return std::nullopt;
}

void DetectionWave::send_packet(Rank destination, const Packet& packet, std::string_view rows) {
  get_runtime().get_vci(0).send_active_message(
      Proc(destination), DiagnosticQueue::id, as_byte_span(packet), std::as_bytes(std::span(rows)));
}

void DetectionWave::receive_packets() {
  Vci& vci = get_runtime().get_vci(0);
  const std::scoped_lock lock(vci);
  for (const std::string& bytes : std::exchange(vci.get_handler<DiagnosticQueue>().packets, {})) {
    const auto packet = transport::read_header<Packet>(std::as_bytes(std::span(bytes)), any_proc);
    if (packet.kind == Packet::Kind::rows) {
      waits_.at(packet.rank) = {packet.properties, bytes.substr(sizeof packet)};
      --missing_row_count_;
    } else if (packet.kind == Packet::Kind::sums) {
      sums_.episode += packet.episode;
      sums_.packet_counts += packet.properties.packet_counts;
      --missing_sum_count_;
    } else {
      begin_wave(packet.kind == Packet::Kind::query_with_rows);
    }
  }
}

void DetectionWave::begin_wave(bool with_rows) {
  is_active_ = true;
  has_rows_ = with_rows;
  is_node_added_ = false;
  missing_sum_count_ = children_.size();
  snapshots_.clear();
  sums_ = {};
  if (with_rows && parent_ == proc_null) {
    missing_row_count_ = get_runtime().get_placement().size;
    waits_.assign(missing_row_count_, {});
  }
  for (const Rank child : children_)
    send_packet(child, {with_rows ? Packet::Kind::query_with_rows : Packet::Kind::query});
}

void DetectionWave::take_snapshots() {
  const auto rank_count = static_cast<int>(get_runtime().get_placement().local_ranks.size());
  for (int index = 0; index < rank_count; ++index) {
    const WaitRecord* record = find_wait_record(index);
    if (!record) return snapshots_.clear();
    snapshots_.push_back({record->episode.load(std::memory_order_acquire), 0});
  }
  for (int index = 0; index < rank_count; ++index) {
    snapshots_[index].check_count =
        find_wait_record(index)->check_count.load(std::memory_order_acquire);
  }
}

// Returns false until all ranks of this node are known to be blocked.
bool DetectionWave::try_add_node() {
  if (snapshots_.empty()) {
    take_snapshots();
    return false;
  }
  bool have_all_checked = true;
  for (int index = 0; index < std::ssize(snapshots_); ++index) {
    const WaitRecord& record = *find_wait_record(index);
    have_all_checked &= record.check_count.load(std::memory_order_acquire) >=
                        snapshots_[index].check_count + required_check_count;
    if (record.episode.load(std::memory_order_acquire) != snapshots_[index].episode) {
      snapshots_.clear();
      return false;
    }
  }
  for (int index = 0; have_all_checked && index < std::ssize(snapshots_); ++index) {
    const WaitRecord& record = *find_wait_record(index);
    const Rank rank = get_runtime().get_placement().local_ranks[index];
    sums_.episode += snapshots_[index].episode;
    sums_.packet_counts += record.properties.packet_counts;
    if (has_rows_ && parent_ == proc_null) {
      waits_[rank] = {record.properties, record.rows.data()};
      --missing_row_count_;
    } else if (has_rows_) {
      send_packet(0, {.kind = Packet::Kind::rows, .rank = rank, .properties = record.properties},
                  record.rows.data());
    }
  }
  return have_all_checked;
}

std::optional<std::vector<RankWait>> DetectionWave::evaluate_wave(os::Nanoseconds now) {
  next_wave_time_ = now + wave_interval;
  const bool is_stable = std::exchange(previous_sums_, sums_) == sums_ || children_.empty();
  if (!is_stable || sums_.packet_counts.sent != sums_.packet_counts.received ||
      sums_.episode == reported_episode_) {
    return std::nullopt;
  }
  if (!has_rows_) {
    begin_wave(true);
    return std::nullopt;
  }
  reported_episode_ = sums_.episode;
  return std::move(waits_);
}

}  // namespace dunlin::tool
