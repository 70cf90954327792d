#include "comm/comm.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/config.hpp"
#include "base/counters.hpp"
#include "boot/job.hpp"
#include "engine/event.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

constinit std::mutex metadata_mutex;  // guards the name and the hints of every communicator

Counter dropped_messages("dropped_messages",
                         "Messages still unreceived when their communicator was freed");

constexpr const char* event_fields = "context|rank|size|lane";
Event created_event("communicator_created", event_fields,
                    "A communicator was created, including the internal one of a window or file");
Event freed_event("communicator_freed", event_fields, "The program frees a communicator");

void raise_comm_event(const Event& event, const Comm& comm) {
  if (comm.get_context() == closed_context) return;
  Vci& vci = comm.get_vci();
  const Event::Values values{static_cast<std::int64_t>(comm.get_context()), comm.get_rank(),
                             comm.get_size(), vci.get_index()};
  if (!is_progress_thread) return event.raise_event(values);
  const std::scoped_lock lock(vci);
  event.raise_event(values, &vci);
}

// Programs receive pointers to these values, so they must outlive every communicator.
std::array<int, static_cast<int>(KeyvalId::win_base)> make_predefined_values() {
  const boot::Placement& placement = boot::get_job().get_placement();
  std::array<int, static_cast<int>(KeyvalId::win_base)> values{};
  values[static_cast<int>(KeyvalId::tag_ub)] = tag_upper_bound;
  values[static_cast<int>(KeyvalId::host)] = proc_null;
  values[static_cast<int>(KeyvalId::io)] = any_source;
  values[static_cast<int>(KeyvalId::wtime_is_global)] = placement.node_count == 1;
  values[static_cast<int>(KeyvalId::universe_size)] = placement.universe_size;
  values[static_cast<int>(KeyvalId::appnum)] = placement.appnum;
  values[static_cast<int>(KeyvalId::fault_tolerance)] = get_config().is_fault_tolerant;
  return values;
}

// One entry for each consecutive range of members from another job; null if it shares no memory.
std::vector<std::shared_ptr<const ForeignSegment>> retain_foreign_segments(
    const Membership& membership) {
  const ProcessTable& process_table = get_runtime().get_process_table();
  std::vector<std::shared_ptr<const ForeignSegment>> segments;
  if (!process_table.has_foreign_processes()) return segments;
  for (const RankMap* group : {&membership.local, &membership.remote}) {
    for (Rank rank = 0; rank < group->size(); ++rank) {
      if (process_table.is_in_own_job((*group)[rank])) continue;
      auto segment = process_table.retain_segment((*group)[rank]);
      if (segments.empty() || segments.back() != segment) segments.push_back(std::move(segment));
    }
  }
  return segments;
}

}  // namespace

Membership Membership::merge_groups(bool puts_local_first) const {
  std::vector<Proc> procs;
  procs.reserve(local.size() + remote.size());
  for (const RankMap* group :
       {puts_local_first ? &local : &remote, puts_local_first ? &remote : &local}) {
    for (Rank member = 0; member < group->size(); ++member) procs.push_back((*group)[member]);
  }
  return {RankMap(std::move(procs)), puts_local_first ? rank : remote.size() + rank};
}

Comm::Comm(Membership membership, Ref<Errhandler> handler, Session* session)
    : WithErrhandler(ErrorHandlerOwner::Kind::comm, std::move(handler)),
      membership_(std::move(membership)),
      session_(session),
      foreign_segments_(retain_foreign_segments(membership_)),
      has_job_connection_(!foreign_segments_.empty()) {
  if (has_job_connection_) boot::get_job().add_job_connection();
  // The context stays closed while an MPI_Comm_idup is pending, and if it fails.
  open(ContextId{closed_context});
}

Comm::Comm(CommId id, Membership membership)
    : Object(static_cast<std::uint32_t>(id)),
      WithErrhandler(ErrorHandlerOwner::Kind::comm, {}),
      membership_(std::move(membership)),
      name_(id == CommId::world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF") {
  open(id == CommId::world ? world_context_id : self_context_id);
}

Comm::~Comm() {
  if (!is_freed_) release_job_connection();  // the internal communicator of a window or a file
  get_attributes().discard_entries();
  if (context_ != closed_context) get_runtime().get_failure_state().remove_group(revocable_group_);
  dropped_messages.add(vci_->drop_unexpected(context_));
  vci_->set_nic_policy(context_, {});
}

void Comm::open(ContextId context_id) {
  vci_ = &get_runtime().get_vci(static_cast<int>(context_id.vci_index));
  context_ = context_id.context;
  peers_ = is_inter() ? membership_.remote : membership_.local;
  team_ = coll::Team(membership_.local, get_rank(), context_, *vci_, membership_.remote);
  if (context_ != closed_context) {
    revocable_group_ = {
        .context = context_, .first = membership_.local, .second = membership_.remote};
    if (!membership_.is_local_first) std::swap(revocable_group_.first, revocable_group_.second);
    get_runtime().get_failure_state().add_group(revocable_group_);
  }
  raise_comm_event(created_event, *this);
}

void Comm::open(ContextId context_id, Hints hints) {
  if (const std::int64_t requested_vci = hints.get_number("vci"); requested_vci >= 0) {
    context_id.vci_index = requested_vci % shm::vci_count;
    hints.set("vci", std::to_string(context_id.vci_index));
  }
  open(context_id);
  set_hints(std::move(hints));
}

coll::Team& Comm::get_merged_team() {
  if (!is_inter()) return team_;
  if (!merged_team_) {
    Membership merged = membership_.merge_groups(membership_.is_local_first);
    merged_team_ = std::make_unique<coll::Team>(std::move(merged.local), merged.rank,
                                                context_ + secondary_context_offset, *vci_);
  }
  return *merged_team_;
}

Ref<Group> Comm::get_remote_group() const {
  check_inter();
  return Group::create(membership_.remote, get_session());
}

void Comm::check_inter() const {
  if (!is_inter()) fail(ErrorClass::comm, "{} is not an intercommunicator", describe());
}

void Comm::check_intra() const {
  if (is_inter()) {
    fail(ErrorClass::comm, "{} is an intercommunicator, expected an intracommunicator", describe());
  }
}

std::string Comm::get_name() const {
  const std::scoped_lock lock(metadata_mutex);
  return name_;
}

void Comm::set_name(std::string_view name) {
  const std::scoped_lock lock(metadata_mutex);
  name_ = name;
}

std::string Comm::describe() const {
  const std::string user_name = get_name();
  return user_name.empty() ? format_text("an unnamed communicator of {} ranks", get_size())
                           : user_name;
}

Hints Comm::get_hints() const {
  std::unique_lock lock(metadata_mutex);
  Hints hints = hints_;
  lock.unlock();
  hints.set(memory_kinds_key, get_memory_kinds(get_session()));
  return hints;
}

void Comm::set_hints(Hints hints) {
  if (get_runtime().get_network().get_nic_counts().available > 1) {
    vci_->set_nic_policy(context_, {static_cast<int>(hints.get_number("multi_nic_pref_nic")),
                                    hints.get_flag("enable_multi_nic_striping"),
                                    hints.get_flag("enable_multi_nic_hashing")});
  }
  const std::scoped_lock lock(metadata_mutex);
  hints_ = std::move(hints);
}

std::optional<AttributeView> Comm::get_attribute(const Keyval& key) {
  if (!key.is_predefined() || key.get_id() >= KeyvalId::win_base) return get_attributes().get(key);
  static auto values = make_predefined_values();
  int& value = values[key.get_index()];
  return AttributeView{&value, value};
}

void Comm::prepare_free() {
  if (is_predefined()) fail(ErrorClass::comm, "{} is predefined, and cannot be freed", describe());
  get_attributes().clear();
  send_buffer.reset();
  is_freed_ = true;
  raise_comm_event(freed_event, *this);
}

void Comm::release_job_connection() {
  if (std::exchange(has_job_connection_, false)) boot::get_job().remove_job_connection();
}

Comparison compare(const Comm& a, const Comm& b) {
  if (&a == &b) return Comparison::identical;
  return std::max({Comparison::congruent, compare(a.get_members(), b.get_members()),
                   compare(a.get_membership().remote, b.get_membership().remote)});
}

}  // namespace dunlin
