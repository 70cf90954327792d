#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace dunlin {

class Comm;
class Request;
struct Status;

enum class Traffic { point_to_point, collective, one_sided };

// Times MPI calls, for a profile or a trace. `current_call` names the call in every function.
class CallObserver {
 public:
  // Returns a value, not 0, to be passed to `leave_call`.
  virtual std::uint64_t enter_call() noexcept = 0;
  virtual void leave_call(std::uint64_t entry_time) noexcept = 0;
  // The call has found this request complete, or has received a message without one.
  virtual void record_completion(const Request& request) noexcept = 0;
  virtual void record_receive(const Comm& comm, const Status& status) noexcept = 0;
  // The call starts a send, or a nonblocking receive. The rank may be any integer.
  virtual void record_send(const Comm& comm, Rank destination, Tag tag, Bytes size) noexcept = 0;
  virtual void record_posted_receive(const Comm& comm, Rank source, Bytes size) noexcept = 0;
  // The call starts a collective or a one-sided operation of this size.
  virtual void record_transfer(Traffic traffic, Bytes size) noexcept = 0;

 protected:
  ~CallObserver() = default;
};

// Set at most once, before the program starts a second thread in MPI.
inline constinit CallObserver* call_observer = nullptr;

}  // namespace dunlin
