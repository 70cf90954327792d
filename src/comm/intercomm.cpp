#include "comm/intercomm.hpp"

#include <array>
#include <cstring>
#include <mutex>

#include "coll/agree.hpp"
#include "coll/collectives.hpp"
#include "comm/constructors.hpp"
#include "engine/progress/wait.hpp"
#include "engine/request/request_awaiter.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

// A serialized group is this header, followed for each member by either its rank in the leader's
// job, or the length of its address and the address.
struct GroupHeader {
  ProcName leader;
  ContextId proposed_id;
  std::uint32_t member_count;
  std::uint32_t has_addresses;
};

template <class T>
void append_value(std::string& text, const T& value) {
  text.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string_view consume_prefix(std::string_view& text, std::size_t size) {
  if (text.size() < size) fail(ErrorClass::other, "the remote leader's message is truncated");
  const std::string_view front = text.substr(0, size);
  text.remove_prefix(size);
  return front;
}

template <class T>
T consume_prefix(std::string_view& text) {
  T value;
  std::memcpy(static_cast<void*>(&value), consume_prefix(text, sizeof value).data(), sizeof value);
  return value;
}

GroupHeader read_group_header(std::string_view serialized_group) {
  return consume_prefix<GroupHeader>(serialized_group);
}

bool has_foreign_member(const RankMap& members) {
  for (Rank rank = 0; rank < members.size(); ++rank) {
    if (!get_runtime().get_process_table().is_in_own_job(members[rank])) return true;
  }
  return false;
}

bool has_only_local_peers(const RankMap& members) {
  for (Rank rank = 0; rank < members.size(); ++rank) {
    if (!get_runtime().get_process_table().find_local_peer(members[rank])) return false;
  }
  return true;
}

std::string serialize_group(const RankMap& members, ContextId proposed_id, bool with_addresses) {
  ProcessTable& process_table = get_runtime().get_process_table();
  GroupHeader header{};
  header.leader = process_table.get_name(get_runtime().get_self());
  header.proposed_id = proposed_id;
  header.member_count = members.size();
  header.has_addresses = with_addresses || has_foreign_member(members);
  std::string text;
  append_value(text, header);
  for (Rank rank = 0; rank < members.size(); ++rank) {
    if (header.has_addresses) {
      const std::string address = process_table.get_address(members[rank]);
      append_value(text, static_cast<std::uint32_t>(address.size()));
      text += address;
    } else {
      append_value(text, members[rank]);
    }
  }
  return text;
}

RankMap deserialize_group(std::string_view serialized_group) {
  const auto header = consume_prefix<GroupHeader>(serialized_group);
  if (header.member_count == 0 || header.proposed_id.vci_index >= shm::vci_count) {
    fail(ErrorClass::other, "the remote leader's message is malformed");
  }
  std::vector<Proc> procs;
  for (std::uint32_t i = 0; i < header.member_count; ++i) {
    if (header.has_addresses) {
      const auto length = consume_prefix<std::uint32_t>(serialized_group);
      procs.push_back(
          get_runtime().get_process_table().add_process(consume_prefix(serialized_group, length)));
    } else {
      procs.push_back(consume_prefix<Proc>(serialized_group));
      if (!get_runtime().get_process_table().is_in_own_job(procs.back())) {
        fail(ErrorClass::other, "the remote leader's message has a rank outside this job");
      }
    }
  }
  return RankMap(std::move(procs));
}

void check_disjoint(const Membership& membership) {
  for (Rank rank = 0; rank < membership.remote.size(); ++rank) {
    if (const Rank local_rank = membership.local.find_rank(membership.remote[rank]);
        local_rank != undefined) {
      fail(ErrorClass::comm, "the groups overlap: local rank {} is remote rank {}", local_rank,
           rank);
    }
  }
}

void check_leader(Rank leader, int size, const char* name) {
  if (leader < 0 || leader >= size) {
    fail(ErrorClass::rank, "{} is {}, expected 0 to {}", name, leader, size - 1);
  }
}

// Collective. Runs `function` on the leader, and broadcasts its result or its error.
std::string run_on_leader(Comm& local, Rank leader, const std::function<std::string()>& function) {
  struct {
    std::uint64_t length;
    std::int64_t error_class;
  } leader_result{};
  std::string text;
  if (local.get_rank() == leader) {
    try {
      text = function();
    } catch (const Error& error) {
      leader_result.error_class = static_cast<std::int64_t>(error.error_class);
      text = error.message;
    }
    leader_result.length = text.size();
  }
  run_task(local.get_vci(),
           coll::bcast(local.get_team(), make_byte_buffer(&leader_result, sizeof leader_result),
                       leader));
  text.resize(leader_result.length);
  run_task(local.get_vci(),
           coll::bcast(local.get_team(), make_byte_buffer(text.data(), text.size()), leader));
  if (leader_result.error_class != 0) {
    throw Error{static_cast<ErrorClass>(leader_result.error_class), text};
  }
  return text;
}

// The leader gets the serialized remote group from `negotiate`. The group whose leader has the
// lower process name is ordered first, and its context id is used.
Ref<Comm> join_groups(Comm& local, Rank leader,
                      const std::function<std::string(ContextId)>& negotiate) {
  local.check_intra();
  check_leader(leader, local.get_size(), "local_leader");
  // The leader can read the address only of a process that has started.
  run_task(local.get_vci(), coll::barrier(local.get_team()));

  const std::string message = run_on_leader(local, leader, [&] {
    const ContextId proposed_id = reserve_context_ids();
    std::string text;
    append_value(text, proposed_id);
    return text + negotiate(proposed_id);
  });
  std::string_view text = message;
  const auto proposed_id = consume_prefix<ContextId>(text);
  const GroupHeader remote = read_group_header(text);
  const bool is_local_first =
      get_runtime().get_process_table().get_name(local.get_members()[leader]) < remote.leader;
  Membership membership{local.get_members(), local.get_rank(), deserialize_group(text),
                        is_local_first};
  check_disjoint(membership);
  return create_child_comm(local, std::move(membership),
                           is_local_first ? proposed_id : remote.proposed_id);
}

std::string exchange_serialized_groups(const Comm& peer_comm, Rank peer, Tag tag,
                                       std::string_view local_data) {
  Vci& vci = peer_comm.get_vci();
  Envelope envelope = peer_comm.make_envelope(peer, tag);
  MatchKey match_key = peer_comm.make_match_key(peer, tag);
  envelope.context = match_key.context = peer_comm.get_context() + leaders_context;
  RequestAwaiter send_awaiter =
      send_async(vci, envelope, make_byte_buffer(local_data.data(), local_data.size()));
  std::optional<Status> probe_status;
  const auto has_arrived = [&] {
    if (is_context_revoked(match_key.context)) throw make_revocation_error();
    return (probe_status = vci.probe(match_key)).has_value();
  };
  wait_until(vci, has_arrived, {.peer = match_key.peer, .context = match_key.context});
  std::string remote_data(probe_status->bytes, '\0');
  run_task(vci, await_request(receive_async(
                    vci, match_key, make_byte_buffer(remote_data.data(), remote_data.size()))));
  run_task(vci, await_request(std::move(send_awaiter)));
  return remote_data;
}

}  // namespace

bool spans_jobs(const Comm& comm) {
  return has_foreign_member(comm.get_members()) || has_foreign_member(comm.get_membership().remote);
}

void join_network(Comm& comm) {
  {
    Vci& first_vci = get_runtime().get_vci(0);
    const std::scoped_lock lock(first_vci);
    first_vci.get_network_endpoint();
  }
  ProcessTable& process_table = get_runtime().get_process_table();
  const std::string own_address = process_table.get_address(get_runtime().get_self());
  std::string all_addresses(own_address.size() * comm.get_size(), '\0');
  run_task(
      comm.get_vci(),
      coll::allgather(comm.get_team(), make_byte_buffer(own_address.data(), own_address.size()),
                      make_byte_buffer(all_addresses.data(), own_address.size())));
  for (std::size_t start = 0; start < all_addresses.size(); start += own_address.size()) {
    process_table.add_process(std::string_view(all_addresses).substr(start, own_address.size()));
  }
}

Ref<Comm> connect_groups(Comm& local, Rank leader, const LeaderExchange& exchange) {
  return join_groups(local, leader, [&](ContextId proposed_id) {
    return exchange(serialize_group(local.get_members(), proposed_id, true));
  });
}

Ref<Comm> create_intercomm(Comm& local, Rank leader, Comm* peer_comm, Rank remote_leader, Tag tag) {
  Ref<Comm> intercomm = join_groups(local, leader, [&](ContextId proposed_id) {
    if (!peer_comm) fail(ErrorClass::comm, "peer_comm is not a communicator on the local leader");
    if (tag < 0) fail(ErrorClass::tag, "tag is {}, expected 0 to {}", tag, tag_upper_bound);
    check_leader(remote_leader, peer_comm->get_peer_count(), "remote_leader");
    if (local.get_members().find_rank(peer_comm->get_peers()[remote_leader]) != undefined) {
      fail(ErrorClass::rank, "remote_leader is {}, which is in the local group", remote_leader);
    }
    // Ranks suffice within one job. Otherwise both leaders repeat the exchange with addresses.
    const std::string local_data = serialize_group(local.get_members(), proposed_id, false);
    std::string remote_data =
        exchange_serialized_groups(*peer_comm, remote_leader, tag, local_data);
    const GroupHeader local_header = read_group_header(local_data),
                      remote_header = read_group_header(remote_data);
    if (local_header.leader.job == remote_header.leader.job && !local_header.has_addresses &&
        !remote_header.has_addresses) {
      return remote_data;
    }
    return exchange_serialized_groups(*peer_comm, remote_leader, tag,
                                      serialize_group(local.get_members(), proposed_id, true));
  });
  if (!spans_jobs(*intercomm)) return intercomm;
  // A second exchange carries the addresses of processes that open the network only now. It also
  // keeps each process from exiting before all others have mapped its memory.
  if (has_only_local_peers(local.get_members()) && has_only_local_peers(intercomm->get_peers())) {
    run_task(local.get_vci(), coll::barrier(local.get_team()));
  } else {
    join_network(local);
  }
  deserialize_group(run_on_leader(local, leader, [&] {
    return exchange_serialized_groups(*peer_comm, remote_leader, tag,
                                      serialize_group(local.get_members(), {}, true));
  }));
  return intercomm;
}

Ref<Comm> create_intercomm(const Group& local, Rank leader, const Group& remote, Rank remote_leader,
                           std::string_view tag, const Info* info, Errhandler* handler) {
  if (local.size() == 0 || remote.size() == 0) return {};
  check_leader(leader, local.size(), "local_leader");
  check_leader(remote_leader, remote.size(), "remote_leader");
  if (local.get_rank() == undefined) fail(ErrorClass::group, "this process is not in local_group");
  const ProcessTable& process_table = get_runtime().get_process_table();
  const bool is_local_first = process_table.get_name(local.get_members()[0]) <
                              process_table.get_name(remote.get_members()[0]);
  Membership membership{local.get_members(), local.get_rank(), remote.get_members(),
                        is_local_first};
  check_disjoint(membership);
  return create_comm_by_tag(std::move(membership), local.get_session(), tag, info, handler);
}

Ref<Comm> merge_intercomm(Comm& intercomm, bool high) {
  intercomm.check_inter();
  const bool is_local_first = intercomm.get_membership().is_local_first;
  coll::Team& team = intercomm.get_merged_team();
  // The new context id, then one bit for each pair of a group and a value of `high`.
  std::array<std::uint64_t, context_id_word_count + 1> words{};
  const auto context_id_words = std::span(words).first<context_id_word_count>();
  const auto get_bit = [](bool is_first_group, bool is_high) {
    return std::uint64_t{1} << (2 * is_first_group + is_high);
  };
  if (team.get_rank() == 0) propose_context_id(context_id_words);
  words.back() = get_bit(is_local_first, high);
  run_task(intercomm.get_vci(), coll::agree(team, words));
  for (const bool is_first_group : {false, true}) {
    const std::uint64_t both_values =
        get_bit(is_first_group, false) | get_bit(is_first_group, true);
    if ((words.back() & both_values) == both_values) {
      fail(ErrorClass::not_same,
           "high differs within a group, but must be the same on all its ranks");
    }
  }
  const bool remote_high = (words.back() & get_bit(!is_local_first, true)) != 0;
  return create_child_comm(
      intercomm,
      intercomm.get_membership().merge_groups(high == remote_high ? is_local_first : remote_high),
      read_context_id(context_id_words));
}

}  // namespace dunlin
