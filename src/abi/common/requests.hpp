// Request and message handles, and arrays of requests and statuses.
#pragma once

#include "abi/common/errors.hpp"
#include "abi/common/handles.hpp"
#include "abi/common/status.hpp"
#include "engine/request/request.hpp"

namespace dunlin::abi {

inline constexpr HandleDescription request_description{ErrorClass::request, "request"};
inline constexpr HandleDescription message_description{ErrorClass::request, "message"};

template <class Handle>
[[gnu::always_inline]] inline Request& get_request_of_kind(const HandleDescription& description,
                                                           Handle handle, Handle null_handle,
                                                           const char* name) {
  Request* found = Request::find(Abi::request_to_index(handle));
  const bool expects_message = &description == &message_description;
  if (!found || (found->kind == Request::Kind::message) != expects_message) [[unlikely]] {
    throw_invalid_handle(description, get_handle_value(handle), handle == null_handle, name);
  }
  return *found;
}

// Returns null if `handle` is invalid.
inline Request* find_request(MPI_Request handle) {
  return Request::find(Abi::request_to_index(handle));
}

inline Request& get_request(MPI_Request handle, const char* name) {
  return get_request_of_kind(request_description, handle, MPI_REQUEST_NULL, name);
}

inline Request* get_request_or_null(MPI_Request handle, const char* name) {
  return handle == MPI_REQUEST_NULL ? nullptr : &get_request(handle, name);
}

inline MPI_Request get_request_handle(const Request* request) {
  return request ? Abi::request_from_index<MPI_Request>(request->get_index()) : MPI_REQUEST_NULL;
}

inline MPI_Message get_message_handle(std::optional<Request*> message) {
  if (!message) return MPI_MESSAGE_NULL;
  return *message ? Abi::request_from_index<MPI_Message>((*message)->get_index())
                  : MPI_MESSAGE_NO_PROC;
}

// Sets the handle to null if `value` is null on exit, also on error: a failed request is freed too.
class RequestArgument {
 public:
  RequestArgument(MPI_Request* handle, const char* name)
      : value(get_request_or_null(*handle, name)), handle_(handle) {}
  RequestArgument(const RequestArgument&) = delete;
  RequestArgument& operator=(const RequestArgument&) = delete;
  ~RequestArgument() {
    if (!value) *handle_ = MPI_REQUEST_NULL;
  }

  Request* value;

 private:
  MPI_Request* handle_;
};

class MessageArgument {
 public:
  MessageArgument(MPI_Message* handle, const char* name) : value(nullptr), handle_(handle) {
    if (*handle == MPI_MESSAGE_NO_PROC) return;
    value = &get_request_of_kind(message_description, *handle, MPI_MESSAGE_NULL, name);
  }
  MessageArgument(const MessageArgument&) = delete;
  MessageArgument& operator=(const MessageArgument&) = delete;
  ~MessageArgument() {
    if (!value) *handle_ = MPI_MESSAGE_NULL;
  }

  std::optional<Request*> value;

 private:
  MPI_Message* handle_;
};

template <class MaybeConst>
class RequestArray {
 public:
  explicit RequestArray(std::span<MaybeConst> handles) : handles_(handles) {}

  int size() const { return static_cast<int>(handles_.size()); }
  Request* operator[](int i) const {
    return get_request_or_null(handles_[i], "one of the requests");
  }
  void clear(int i) const { handles_[i] = MPI_REQUEST_NULL; }

 private:
  std::span<MaybeConst> handles_;
};

class StatusArray {
 public:
  explicit StatusArray(MPI_Status* statuses) : statuses_(statuses) {}

  bool is_ignored() const { return statuses_ == MPI_STATUSES_IGNORE; }
  void set(int i, const Status& status) const {
    if (!is_ignored()) write_status(get_element(i), status);
  }
  // A null `error` stores MPI_SUCCESS.
  void set_error(int i, const Error* error) const {
    if (!is_ignored()) get_element(i).MPI_ERROR = error ? make_error_code(*error) : MPI_SUCCESS;
  }

 private:
  MPI_Status& get_element(int i) const {
    check_not_null(statuses_, "array_of_statuses");
    return statuses_[i];
  }

  MPI_Status* statuses_;
};

}  // namespace dunlin::abi
