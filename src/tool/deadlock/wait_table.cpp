#include "tool/deadlock/wait_table.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/call_site.hpp"
#include "comm/comm.hpp"
#include "engine/runtime.hpp"
#include "engine/vci.hpp"
#include "os/text_file.hpp"
#include "tool/deadlock/deadlock.hpp"
#include "tool/source/call_stack.hpp"

namespace dunlin::tool {
namespace {

constexpr std::size_t max_detail_count = 3;

Context get_base_context(Context context) { return context - context % contexts_per_owner; }

// Other threads may free any communicator but that of this thread's call.
const Comm* find_comm(Context context) {
  const auto has_context = [&](const Comm* comm) {
    return comm && comm->get_context() == get_base_context(context);
  };
  if (has_context(current_call.comm)) return current_call.comm;
  const std::uint32_t limit =
      count_mpi_threads() == 1 ? Comm::get_end_index() : IndexTable::first_dynamic_index;
  for (std::uint32_t index = 0; index < limit; ++index) {
    if (has_context(Comm::find(index))) return Comm::find(index);
  }
  return nullptr;
}

std::string describe(Proc proc, const Comm* comm) {
  if (proc == any_proc) return "any rank";
  const bool is_own_job = get_runtime().get_process_table().is_in_own_job(proc);
  const Rank job_rank = get_runtime().get_process_table().get_name(proc).rank;
  const Rank comm_rank = comm ? comm->get_peers().find_rank(proc) : job_rank;
  std::string text = format_text("rank {}{}", job_rank, is_own_job ? "" : " of another job");
  if (comm_rank < 0 || comm_rank == job_rank) return text;
  return format_text("{} (rank {} of the communicator)", text, comm_rank);
}

std::string describe(const MatchKey& match_key) {
  const Comm* comm = find_comm(match_key.context);
  const std::string peer = describe(match_key.peer, comm);
  const std::string comm_name = comm ? comm->describe() : "another communicator";
  const Context kind = match_key.context % contexts_per_owner;
  if (kind != 0 && kind != partitioned_context) return format_text("{}, on {}", peer, comm_name);
  const std::string tag =
      match_key.tag == any_tag ? "any tag" : format_text("tag {}", match_key.tag);
  return format_text("{}, {}, on {}", peer, tag, comm_name);
}

bool is_message(const Request& request) {
  return request.kind == Request::Kind::send || request.kind == Request::Kind::receive;
}
bool is_partitioned(const Request& request) {
  return request.is_persistent &&
         request.match_key.context % contexts_per_owner == partitioned_context;
}
// The library's own requests have no owner, and neither have generalized ones.
bool is_user_request(const Request& request) {
  return request.owner.kind != ErrorHandlerOwner::Kind::none ||
         request.kind == Request::Kind::generalized;
}

std::string describe(const Request& request) {
  if (is_message(request)) {
    return format_text("{}{} {}", is_partitioned(request) ? "partitioned " : "",
                       request.kind == Request::Kind::send ? "send to" : "receive from",
                       describe(request.match_key));
  }
  if (request.kind == Request::Kind::message) return "message returned by a matched probe";
  if (request.owner.kind == ErrorHandlerOwner::Kind::file) return "operation on a file";
  if (request.owner.kind == ErrorHandlerOwner::Kind::win) return "operation on a window";
  if (request.kind == Request::Kind::generalized) return "generalized request";
  const bool can_access_comm =
      request.owner.index < IndexTable::first_dynamic_index || count_mpi_threads() == 1;
  const Comm* comm = request.owner.kind == ErrorHandlerOwner::Kind::comm && can_access_comm
                         ? Comm::find(request.owner.index)
                         : nullptr;
  return "nonblocking operation" + (comm ? " on " + comm->describe() : "");
}

struct UnreceivedMessage {
  MatchKey match_key;
  Bytes size;
};

std::string describe(const UnreceivedMessage& message) {
  return format_text("{} bytes from {}", message.size, describe(message.match_key));
}

// Counts the unreceived messages of the program that satisfy `predicate`; describes `max_count`.
template <class Predicate>
TruncatedList list_messages(std::size_t max_count, Predicate predicate) {
  std::vector<UnreceivedMessage> found;
  TruncatedList list;
  get_runtime().for_each_open_vci([&](Vci& vci) {
    vci.for_each_unexpected([&](const MatchKey& match_key, const Status& status) {
      if (is_internal(match_key.context) || !predicate(match_key)) return;
      if (list.count++ < max_count) found.push_back({match_key, status.bytes});
    });
  });
  for (const UnreceivedMessage& message : found) list.lines.push_back(describe(message));
  return list;
}

// Whether the two differ in just one of source, tag and communicator.
bool is_near_match(const MatchKey& message, const MatchKey& expected) {
  const int difference_count = (message.context != expected.context) +
                               (expected.peer != any_proc && message.peer != expected.peer) +
                               (expected.tag != any_tag && message.tag != expected.tag);
  return difference_count == 1;
}

void add_lines(std::string& row, std::string_view label, const TruncatedList& list) {
  for (const std::string& line : list.lines) row += format_text("{}: {}\n", label, line);
  if (list.count > list.lines.size()) {
    row += format_text("{}: {} more\n", label, list.count - list.lines.size());
  }
}

bool is_external_wait(std::string_view call) {
  constexpr std::array prefixes = {"MPI_File_",     "MPI_Comm_accept", "MPI_Comm_connect",
                                   "MPI_Comm_join", "MPI_Comm_spawn",  "MPI_Lookup_name"};
  return std::ranges::any_of(prefixes,
                             [&](const char* prefix) { return call.starts_with(prefix); });
}

}  // namespace

// A row is the call, its location and the details, each ended by a newline, and then a form feed.
WaitDescription describe_wait(const WaitInfo& wait_info) {
  const char* const verb = wait_info.is_polling ? "polls" : "waits";
  WaitDescription wait;
  wait.is_external = is_external_wait(current_call.name);
  wait.row = current_call.name;
  if (current_call.comm) wait.row += " on " + current_call.comm->describe();
  wait.row += format_text("\n@{}\n", get_call_location(current_call.return_address));

  const Request* request = wait_info.target.request;
  TruncatedList others;
  const auto add_other_request = [&](const Request& other) {
    if (other.get_state() != Request::State::active || &other == request) return;
    if (!is_user_request(other)) return;
    if (others.count++ < max_detail_count) others.lines.push_back(describe(other));
  };
  // Iterating over the other requests is safe only if no other thread can modify them.
  if (count_mpi_threads() == 1) Request::for_each(add_other_request);

  const MatchKey* expected = wait_info.target.match_key;
  if (expected) wait.row += format_text("{} for: message from {}\n", verb, describe(*expected));
  if (request) wait.row += format_text("{} for: {}\n", verb, describe(*request));
  if (request && is_message(*request)) {
    wait.peer = request->match_key.peer;
    if (request->kind == Request::Kind::receive) expected = &request->match_key;
  } else if (expected) {
    wait.peer = expected->peer;
  } else if (const auto [peer, is_lock] = wait_info.blocking_peer; !request && peer != any_proc) {
    wait.row += format_text("{} for: {}{}\n", verb, is_lock ? "the lock at " : "",
                            describe(peer, current_call.comm));
    if (!is_lock) wait.peer = peer;
  }
  add_lines(wait.row, "pending", others);
  if (expected) {
    add_lines(wait.row, "near match", list_messages(max_detail_count, [&](const MatchKey& message) {
                return is_near_match(message, *expected);
              }));
  } else {
    add_lines(wait.row, "unreceived", list_unreceived_messages(max_detail_count));
  }
  wait.row += '\f';
  return wait;
}

std::string format_rows(std::string_view label, std::string_view rows, Symbolizer& symbolizer) {
  std::string text;
  for (const std::string& row : os::split_text(rows, "\f")) {
    const std::vector<std::string> lines = os::split_text(row, "\n");
    if (lines.size() < 2) continue;
    const std::string& location = symbolizer.describe(lines[1].substr(1));
    text += format_text("{}: {}{}{}\n", label, lines[0], location.empty() ? "" : ", at ", location);
    for (std::size_t i = 2; i < lines.size(); ++i) text += format_text("      {}\n", lines[i]);
  }
  return text;
}

void flush_program_output() {
  if (ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

void print_to_stderr(std::string_view text) {
  flush_program_output();
  for (ssize_t written = 0; !text.empty() && written >= 0;) {
    written = write(STDERR_FILENO, text.data(), text.size());
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

TruncatedList list_unreceived_messages(std::size_t max_count) {
  return list_messages(max_count, [](const MatchKey&) { return true; });
}

TruncatedList list_unfinished_requests(std::size_t max_count) {
  Request::sweep_abandoned();
  TruncatedList list;
  Request::for_each([&](const Request& request) {
    if (request.get_state() == Request::State::inactive || !is_user_request(request)) return;
    if (list.count++ >= max_count) return;
    const bool is_unwaited = request.is_complete() && request.kind != Request::Kind::message;
    list.lines.push_back(describe(request) +
                         (is_unwaited ? ": complete, but never waited for" : ""));
  });
  return list;
}

}  // namespace dunlin::tool
