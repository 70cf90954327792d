// Sends, receives and probes.
#pragma once

#include <optional>

#include "api/requests.hpp"
#include "comm/comm.hpp"
#include "engine/vci.hpp"

namespace dunlin::api {

// What a receive from MPI_PROC_NULL reports.
constexpr Status proc_null_status{proc_null, any_tag};

// For calls that do not reach the engine, which checks all others.
[[gnu::cold]] void throw_if_revoked(const Comm& comm);
inline void check_not_revoked(const Comm& comm) {
  if (has_any_failure()) throw_if_revoked(comm);
}

inline Request* isend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm) {
  if (dest == proc_null) return &Request::get_completed();
  return &comm.get_vci().send_cancellable(comm.make_envelope(dest, tag), data, comm.get_owner());
}

inline Request* issend(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm) {
  if (dest == proc_null) return &Request::get_completed();
  return &comm.get_vci().send(comm.make_envelope(dest, tag), data, comm.get_owner(),
                              SendMode::synchronous);
}

// Waits for an internal request, which has no user handle, and releases it.
void wait_and_release(Request& request, Status& status);

inline void send(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm,
                 SendMode mode = SendMode::standard) {
  if (dest == proc_null) return check_not_revoked(comm);
  Request& request =
      comm.get_vci().send(comm.make_envelope(dest, tag), data, comm.get_owner(), mode);
  if (&request == &Request::get_completed()) return;
  Status unused;
  wait_and_release(request, unused);
}

Request* make_proc_null_receive(Vci& vci);

inline Request* irecv(const Buffer& receive_buffer, Rank source, Tag tag, Comm& comm) {
  if (source == proc_null) return make_proc_null_receive(comm.get_vci());
  return &comm.get_vci().receive(comm.make_match_key(source, tag), receive_buffer,
                                 comm.get_owner());
}

inline void recv(const Buffer& receive_buffer, Rank source, Tag tag, Comm& comm, Status& status) {
  if (source != proc_null &&
      comm.get_vci().try_receive(comm.make_match_key(source, tag), receive_buffer, status)) {
    if (call_observer) [[unlikely]] {
      call_observer->record_receive(comm, status);
    }
    return;
  }
  if (source == proc_null) check_not_revoked(comm);
  wait_and_release(*irecv(receive_buffer, source, tag, comm), status);
}

// One side of a send-receive.
struct RankAndTag {
  Rank rank;
  Tag tag;
};

void sendrecv(const ConstBuffer& data, RankAndTag destination, const Buffer& receive_buffer,
              RankAndTag source, Comm& comm, Status& status);
void sendrecv_replace(const Buffer& buffer, RankAndTag destination, RankAndTag source, Comm& comm,
                      Status& status);
Request* isendrecv(const ConstBuffer& data, RankAndTag destination, const Buffer& receive_buffer,
                   RankAndTag source, Comm& comm);
Request* isendrecv_replace(const Buffer& buffer, RankAndTag destination, RankAndTag source,
                           Comm& comm);

Request* send_init(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm, SendMode mode);
Request* recv_init(const Buffer& receive_buffer, Rank source, Tag tag, Comm& comm);

// Empty is MPI_MESSAGE_NULL, and null is MPI_MESSAGE_NO_PROC.
using Message = std::optional<Request*>;

bool iprobe(Rank source, Tag tag, Comm& comm, Status& status);
void probe(Rank source, Tag tag, Comm& comm, Status& status);
Message improbe(Rank source, Tag tag, Comm& comm, Status& status);
Message mprobe(Rank source, Tag tag, Comm& comm, Status& status);
Request* imrecv(const Buffer& receive_buffer, Message& message);

}  // namespace dunlin::api
