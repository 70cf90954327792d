#include "tool/profile.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "base/call_site.hpp"
#include "base/config.hpp"
#include "base/counters.hpp"
#include "base/path_decisions.hpp"
#include "boot/job.hpp"
#include "comm/comm.hpp"
#include "comm/init.hpp"
#include "engine/request/request_awaiter.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"
#include "tool/call_log.hpp"
#include "tool/deadlock/wait_table.hpp"
#include "tool/report/profile_writer.hpp"
#include "tool/report/selection_table.hpp"
#include "tool/trace.hpp"
#include "topo/cpu_set.hpp"

namespace dunlin::tool {
namespace {

using Topic = ReportRecord::Topic;

constexpr std::size_t max_unfinished_count = 4;

constinit bool is_report_enabled = false;
constinit bool is_trace_enabled = false;
constinit std::atomic<bool> is_profile_saved = false;
constinit os::Nanoseconds start_time = 0;

// These decisions follow from the placement alone, so no code in the engine records them.
void record_placement_decisions(const boot::Placement& placement) {
  if (placement.local_ranks.size() > 1) {
    record_path_decision("messages within a node", "shared memory",
                         placement.node_count == 1
                             ? "all ranks are on one node, so no network is opened"
                             : format_text("the job has {} nodes", placement.node_count));
  }
  record_path_decision(
      "waiting", placement.is_oversubscribed ? "yield, then sleep" : "spin, yield, then sleep",
      placement.is_oversubscribed ? "oversubscribed: more ranks than CPUs" : "each rank has a CPU");
}

// The time for which this process's threads were runnable but had no CPU. The progress threads
// are not counted.
CountAndSum measure_cpu_waits() {
  CountAndSum waits;
  std::error_code ignored;  // without /proc, nothing is reported
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    const std::vector<std::string> fields =
        os::split_text(os::read_text_file(task.path() / "schedstat").value_or(""), " ");
    const bool is_internal_thread =
        os::read_text_file(task.path() / "comm").value_or("").starts_with("dunlin");
    if (fields.size() >= 2 && !is_internal_thread) waits.add(std::stoull(fields[1]));
  }
  return waits;
}

// Each record is one line: topic, count, sum and key.
std::string serialize_local_records(bool is_finalizing) {
  std::map<std::pair<Topic, std::string>, CountAndSum> records;
  const auto add = [&](Topic topic, std::string key, CountAndSum statistics) {
    std::ranges::replace(key, '\n', ' ');
    CountAndSum& total = records[{topic, std::move(key)}];
    total = {total.count + statistics.count, total.sum + statistics.sum};
  };
  const boot::Placement& placement = boot::get_job().get_placement();
  add(Topic::run,
      format_text("{} {}", os::get_host_name(),
                  topo::to_string(topo::make_cpu_set(placement.cpus))),
      {1, static_cast<std::uint64_t>(os::get_monotonic_time() - start_time)});
  add(Topic::cpu_wait, std::to_string(CPU_COUNT(&placement.cpus)), measure_cpu_waits());
  const auto add_call = [&](const char* name, const std::string& location, CountAndSum statistics) {
    add(Topic::call, name, statistics);
    add(Topic::site, format_text("{} {}", name, location), statistics);
  };
  for (CallLog* log : list_call_logs()) {
    const std::scoped_lock lock(log->mutex);
    for (const auto& [site, statistics] : log->calls) add_call(site.first, site.second, statistics);
    if (log->depth > 0) {
      add_call(log->call_name, log->location,
               {1, static_cast<std::uint64_t>(os::get_monotonic_time() - log->entry_time)});
    }
    for (const auto& [name, statistics] : log->comms) add(Topic::comm, name, statistics);
    for (const auto& [peer, statistics] : log->senders) {
      if (get_runtime().get_process_table().is_in_own_job(peer))
        add(Topic::sender, std::to_string(to_index(peer)), statistics);
    }
    for (const auto& [peer, statistics] : log->waits) {
      const bool is_own_job = get_runtime().get_process_table().is_in_own_job(peer);
      add(Topic::wait, is_own_job ? format_text("rank {}", to_index(peer)) : "another job",
          statistics);
    }
    for (const auto& [kind, statistics] : log->sizes) {
      add(Topic::size, format_text("{} {}", kind.first, static_cast<int>(kind.second)), statistics);
    }
  }
  const SelectionTable selections = get_recorded_selections();
  for (const Selection& selection : selections.get_entries()) {
    add(Topic::selection, serialize_selection(selection), {});
  }
  for (const PathDecision& decision : get_path_decisions()) {
    const std::string text =
        format_text("{}: {} ({})", decision.subject, decision.path, decision.reason);
    add(Topic::decision, text, {decision.occurrence_count});
    if (!decision.remedy.empty())
      add(Topic::slow_path, format_text("{}\t{}", text, decision.remedy), {1});
  }
  for (const Counter* counter = Counter::get_first(); counter; counter = counter->get_next()) {
    if (counter->get_value()) {
      add(Topic::counter, std::string(counter->get_name()), {counter->get_value()});
    }
  }
  const AsyncProgress& progress = get_runtime().get_async_progress();
  const std::uint64_t hidden_time = progress.get_hidden_time();
  const std::uint64_t exposed_time = progress.get_exposed_time();
  if (hidden_time + exposed_time > 0) {
    add(Topic::overlap, "hidden behind computation", {1, hidden_time});
    add(Topic::overlap, "exposed in waits", {1, exposed_time});
  }
  const auto add_unfinished = [&](std::string_view label, const TruncatedList& list) {
    for (const std::string& line : list.lines) {
      add(Topic::unfinished, format_text("{}: {}", label, line), {1});
    }
    add(Topic::unfinished, "", {list.count - list.lines.size()});
  };
  if (is_finalizing) {
    get_runtime().for_each_open_vci([](Vci& vci) { vci.progress(); });
    add_unfinished("unreceived message", list_unreceived_messages(max_unfinished_count));
    add_unfinished("unfinished request", list_unfinished_requests(max_unfinished_count));
  }

  std::string text;
  for (const auto& [name, statistics] : records) {
    text += format_text("{} {} {} {}\n", static_cast<int>(name.first), statistics.count,
                        statistics.sum, name.second);
  }
  return text;
}

using Producer = std::function<std::string(os::Nanoseconds origin)>;
using Consumer = std::function<void(Rank rank, std::string_view text)>;

// Rank 0 requests the data of one rank at a time, which bounds its memory. If `world` is null, the
// ranks do not finalize together, so each consumes only its own data.
Task gather_sequentially(const Comm* world, os::Nanoseconds origin, Producer produce,
                         Consumer consume) {
  if (!world || world->get_rank() == 0) {
    consume(boot::get_job().get_placement().rank, produce(origin));
  }
  if (!world) co_return;
  Vci& vci = world->get_vci();
  // Not the context of `world`, which the program may have revoked.
  const Context context = get_self_comm().get_context() + partitioned_context;
  constexpr Tag tag = -100;  // negative, so it matches no tag of the program
  Bytes size = 0;
  if (world->get_rank() != 0) {
    const Envelope envelope{context, Proc{0}, tag, world->get_rank()};
    const MatchKey match_key{context, Proc{0}, tag};
    co_await receive_async(vci, match_key, make_byte_buffer(&origin, sizeof origin));
    std::string text = produce(origin);
    size = text.size();
    co_await send_async(vci, envelope, make_byte_buffer(&size, sizeof size));
    co_await send_async(vci, envelope, make_byte_buffer(text.data(), size));
    co_return;
  }
  for (Rank rank = 1; rank < world->get_size(); ++rank) {
    const Envelope envelope{context, world->get_members()[rank], tag, 0};
    const MatchKey match_key{context, envelope.destination, tag};
    try {
      co_await send_async(vci, envelope, make_byte_buffer(&origin, sizeof origin));
      co_await receive_async(vci, match_key, make_byte_buffer(&size, sizeof size));
      std::string text(size, '\0');
      co_await receive_async(vci, match_key, make_byte_buffer(text.data(), size));
      consume(rank, text);
    } catch (const Error& error) {
      if (error.error_class != ErrorClass::proc_failed) throw;
    }
  }
}

// A spawned job has its parents' settings, and must not overwrite their files.
std::string make_output_path(std::string path, bool is_per_rank) {
  const boot::Placement& placement = boot::get_job().get_placement();
  if (path.empty()) return path;
  if (!placement.parent_port.empty()) path += format_text(".job-{:08x}", placement.key >> 32);
  if (is_per_rank && placement.size > 1) path += format_text(".{}", placement.rank);
  return path;
}

ProfileWriter make_profile_writer(bool is_per_rank) {
  return {make_output_path(get_config().report_path, is_per_rank),
          make_output_path(get_config().trace_path, is_per_rank)};
}

void finish_profile() {
  is_profile_saved = true;
  const bool is_collective = is_initialized() && !is_finalized() &&
                             !get_runtime().get_failure_state().find_process_failure(Proc{0});
  const Comm* world = is_collective ? &dunlin::get_world_comm() : nullptr;
  // Serialize first, so that the gather's messages and wait time are not in the report.
  const std::string records = is_report_enabled ? serialize_local_records(true) : "";
  const auto produce = [&](os::Nanoseconds origin) {
    return records + '\0' + (is_trace_enabled ? format_trace_events(origin) : "");
  };
  ProfileWriter writer = make_profile_writer(!world);
  const auto consume = [&](Rank rank, std::string_view text) {
    const std::size_t separator = text.find('\0');
    writer.add_rank(rank, text.substr(0, separator), text.substr(separator + 1));
  };
  // A second earlier, since other ranks may have started before this one.
  const os::Nanoseconds origin = start_time + os::get_realtime_offset() - os::second;
  run_task(get_runtime().get_vci(0), gather_sequentially(world, origin, produce, consume));
  print_to_stderr(writer.finish());
}

// In parts that fit a request, each of which begins with an event.
bool try_send_profile(std::string records, std::string_view events) {
  constexpr std::size_t max_part_bytes = 16_MiB;
  do {
    const std::string_view part = events.substr(0, events.find(",\n", max_part_bytes));
    events.remove_prefix(part.size());
    if (!boot::get_job().try_send_to_mpiexec({"profile",
                                              make_output_path(get_config().report_path, false),
                                              make_output_path(get_config().trace_path, false),
                                              std::exchange(records, {}), std::string(part)})) {
      return false;
    }
  } while (!events.empty());
  return true;
}

}  // namespace

bool is_profile_enabled() { return is_report_enabled || is_trace_enabled; }

// The ranks cannot communicate any more, so mpiexec merges their data. They all have its clock.
void save_unfinished_profile() {
  if (!is_profile_enabled() || is_profile_saved.exchange(true)) return;
  const std::string records = is_report_enabled ? serialize_local_records(false) : "";
  const std::string events = is_trace_enabled ? format_trace_events(os::get_realtime_offset()) : "";
  if (try_send_profile(records, events)) return;
  ProfileWriter writer = make_profile_writer(true);
  writer.add_rank(boot::get_job().get_placement().rank, records, events);
  print_to_stderr(writer.finish());
}

void start_profile() {
  is_report_enabled = get_config().is_report_enabled || !get_config().report_path.empty();
  is_trace_enabled = !get_config().trace_path.empty();
  if (!is_profile_enabled()) return;
  record_placement_decisions(boot::get_job().get_placement());
  start_time = os::get_monotonic_time();
  start_call_logs(is_trace_enabled);
  if (is_report_enabled) {
    start_selection_recording();
    get_runtime().get_async_progress().measure_exposed_time();
  }
  register_finalize_callback(FinalizeStage::report, finish_profile);
}

}  // namespace dunlin::tool
