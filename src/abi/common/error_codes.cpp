#include "abi/common/error_codes.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "base/call_site.hpp"
#include "base/no_destructor.hpp"
#include "base/per_thread.hpp"
#include "boot/job.hpp"
#include "comm/init.hpp"

namespace dunlin::abi {
namespace {

constexpr int class_bits = 7;
constexpr int class_mask = (1 << class_bits) - 1;
constexpr int min_sequence_number = 8;  // keeps codes above the standard ABI's MPI_T classes
constexpr int max_sequence_number = (MPI_ERR_LASTCODE >> class_bits) - 1;
// Otherwise a code is its class, and MPI_Error_string gives the thread's last message of that
// class.
constexpr bool has_sequence_numbers = max_sequence_number >= min_sequence_number;

struct ErrorMessage {
  int code = MPI_SUCCESS;
  std::string text;
};

struct UserCode {
  int error_class;  // equals the code itself for a class
  std::optional<std::string> text;
};

struct ErrorRegistry {
  std::mutex mutex;
  std::array<ErrorMessage, 128> recent_messages;  // an evicted code gets its class's text
  int sequence_number = max_sequence_number;
  std::map<int, UserCode> user_codes;
  int last_class = MPI_ERR_LASTCODE;
};

ErrorRegistry& get_registry() {
  static NoDestructor<ErrorRegistry> instance;
  return *instance;
}

const ErrorClassInfo* find_error_class_info(int value) {
  const auto classes = get_error_classes();
  const auto found = std::ranges::find_if(
      classes, [&](const ErrorClassInfo& class_info) { return class_info.value == value; });
  return found == classes.end() ? nullptr : &*found;
}

const ErrorClassInfo& get_predefined_class_info(int code) {
  const ErrorClassInfo* found = find_error_class_info(code);
  if (!found && code > 0 && (code & class_mask)) found = find_error_class_info(code & class_mask);
  if (code == MPI_ERR_LASTCODE) found = &get_error_class_info(ErrorClass::unknown);
  if (!found) fail(ErrorClass::arg, "{} is not an error code", code);
  return *found;
}

// The next two functions require the registry's mutex to be held.
UserCode& get_user_code(int code) {
  const auto found = get_registry().user_codes.find(code);
  if (found == get_registry().user_codes.end()) {
    fail(ErrorClass::arg, "{} is not an error class or code that the program added", code);
  }
  return found->second;
}

int get_next_user_code() {
  const auto& codes = get_registry().user_codes;
  return (codes.empty() ? MPI_ERR_LASTCODE : codes.rbegin()->first) + 1;
}

void remove_user_code(int code, bool is_class) {
  const std::scoped_lock lock(get_registry().mutex);
  const UserCode& entry = get_user_code(code);
  if ((entry.error_class == code) != is_class) {
    fail(ErrorClass::arg, "{} is not an error {}", code, is_class ? "class" : "code");
  }
  if (entry.text) {
    fail(ErrorClass::arg, "error code {} has a string; call MPI_Remove_error_string first", code);
  }
  int last_class = MPI_ERR_LASTCODE;
  for (const auto& [other_code, other_entry] : get_registry().user_codes) {
    if (other_code == code) continue;
    if (other_entry.error_class == code) {
      fail(ErrorClass::arg, "class {} still has code {}", code, other_code);
    }
    if (other_entry.error_class == other_code) last_class = other_code;
  }
  get_registry().user_codes.erase(code);
  get_registry().last_class = last_class;
}

}  // namespace

const ErrorClassInfo& get_error_class_info(ErrorClass error_class) {
  const auto classes = get_error_classes();
  return *std::ranges::find_if(
      classes, [&](const ErrorClassInfo& class_info) { return class_info.core == error_class; });
}

std::string describe_call() {
  if (!is_mpi_active() && !is_finalized()) return current_call.name;
  return format_text("rank {}, {}", boot::get_job().get_placement().rank, current_call.name);
}

int make_error_code(const Error& error) {
  if (error.user_code) return error.user_code;
  const ErrorClassInfo& class_info = get_error_class_info(error.error_class);
  // Programs compare these codes with ==, so they carry no sequence number.
  if (class_info.core == ErrorClass::in_status || class_info.core == ErrorClass::pending ||
      class_info.core >= ErrorClass::t_cannot_init) {
    return class_info.value;
  }
  std::string text = format_text("{}: {} ({})", describe_call(), error.message, class_info.name);
  if constexpr (!has_sequence_numbers) {
    PerThread<ErrorMessage>::get() = {class_info.value, std::move(text)};
    return class_info.value;
  }
  ErrorRegistry& registry = get_registry();
  const std::scoped_lock lock(registry.mutex);
  registry.sequence_number = registry.sequence_number == max_sequence_number
                                 ? min_sequence_number
                                 : registry.sequence_number + 1;
  const int code = registry.sequence_number << class_bits | class_info.value;
  registry.recent_messages[registry.sequence_number % registry.recent_messages.size()] =
      PerThread<ErrorMessage>::get() = {code, std::move(text)};
  return code;
}

int get_error_class(int code) {
  if (code <= MPI_ERR_LASTCODE) return get_predefined_class_info(code).value;
  const std::scoped_lock lock(get_registry().mutex);
  return get_user_code(code).error_class;
}

std::string get_error_string(int code) {
  ErrorRegistry& registry = get_registry();
  const std::scoped_lock lock(registry.mutex);
  if (code > MPI_ERR_LASTCODE) return get_user_code(code).text.value_or("");
  const ErrorClassInfo& class_info = get_predefined_class_info(code);
  // The standard ABI has about 100 sequence numbers, so another thread may have reused this one.
  const ErrorMessage& thread_message = PerThread<ErrorMessage>::get();
  const ErrorMessage& message =
      thread_message.code == code
          ? thread_message
          : registry.recent_messages[(code >> class_bits) % registry.recent_messages.size()];
  const bool has_message = has_sequence_numbers ? code != class_info.value : code != MPI_SUCCESS;
  if (has_message && message.code == code) return message.text;
  return format_text("{} ({})", class_info.text, class_info.name);
}

int add_error_class() {
  const std::scoped_lock lock(get_registry().mutex);
  const int error_class = get_next_user_code();
  get_registry().user_codes[error_class] = {error_class};
  return get_registry().last_class = error_class;
}

int add_error_code(int error_class) {
  if (error_class == MPI_SUCCESS || get_error_class(error_class) != error_class) {
    fail(ErrorClass::arg, "errorclass is {}, which is not an error class", error_class);
  }
  const std::scoped_lock lock(get_registry().mutex);
  const int code = get_next_user_code();
  get_registry().user_codes[code] = {error_class};
  return code;
}

void add_error_string(int code, std::string_view text) {
  if (text.size() >= MPI_MAX_ERROR_STRING) {
    fail(ErrorClass::arg, "string has {} characters; expected fewer than {}", text.size(),
         MPI_MAX_ERROR_STRING);
  }
  const std::scoped_lock lock(get_registry().mutex);
  get_user_code(code).text = text;
}

void remove_error_class(int error_class) { remove_user_code(error_class, true); }
void remove_error_code(int code) { remove_user_code(code, false); }

void remove_error_string(int code) {
  const std::scoped_lock lock(get_registry().mutex);
  std::optional<std::string>& text = get_user_code(code).text;
  if (!text) fail(ErrorClass::arg, "error code {} has no string", code);
  text.reset();
}

const int* get_last_used_class_address() { return &get_registry().last_class; }

}  // namespace dunlin::abi
