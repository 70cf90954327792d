#include "comm/info.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "base/settings.hpp"
#include "boot/job.hpp"
#include "comm/init.hpp"
#include "engine/runtime.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"

namespace dunlin {
namespace {

NoDestructor<Info> environment_info{InfoId::env};

void check_key(std::string_view key) {
  if (key.empty() || key.size() > Info::max_key_length) {
    fail(ErrorClass::info_key, "key has {} characters, expected 1 to {}", key.size(),
         Info::max_key_length);
  }
}

Info::Entries::iterator find_entry(Info::Entries& entries, std::string_view key) {
  check_key(key);
  return std::ranges::find_if(entries, [&](const auto& entry) { return entry.first == key; });
}

void set_entry(Info::Entries& entries, std::string_view key, std::string_view value) {
  if (const auto entry = find_entry(entries, key); entry != entries.end()) {
    entry->second = value;
  } else {
    entries.emplace_back(key, value);
  }
}

}  // namespace

// Also populates MPI_INFO_ENV; its job-related keys are available once MPI is initialized.
std::unique_lock<std::mutex> Info::lock_entries() const {
  std::unique_lock lock(mutex_);
  if (!is_predefined()) return lock;
  if (entries_.empty()) entries_ = describe_launch();
  if (is_mpi_active()) {
    set_entry(entries_, "maxprocs", std::to_string(boot::get_job().get_placement().size));
    const auto nic_counts = get_runtime().get_network().get_nic_counts();
    set_entry(entries_, "num_nics_available", std::to_string(nic_counts.available));
    set_entry(entries_, "num_close_nics", std::to_string(nic_counts.local));
  }
  return lock;
}

void Info::set(std::string_view key, std::string_view value) {
  if (value.size() > max_value_length) {
    fail(ErrorClass::info_value, "value has {} characters, expected at most {}", value.size(),
         max_value_length);
  }
  const auto lock = lock_entries();
  set_entry(entries_, key, value);
}

void Info::erase(std::string_view key) {
  const auto lock = lock_entries();
  const auto entry = find_entry(entries_, key);
  if (entry == entries_.end()) fail(ErrorClass::info_nokey, "info has no key \"{}\"", key);
  entries_.erase(entry);
}

std::optional<std::string> Info::get(std::string_view key) const {
  const auto lock = lock_entries();
  const auto entry = find_entry(entries_, key);
  return entry == entries_.end() ? std::nullopt : std::optional(entry->second);
}

int Info::size() const {
  const auto lock = lock_entries();
  return static_cast<int>(entries_.size());
}

std::string Info::get_key(int index) const {
  const auto lock = lock_entries();
  if (index < 0 || index >= std::ssize(entries_)) {
    fail(ErrorClass::arg, "n is {}, but info has {} keys", index, entries_.size());
  }
  return entries_[index].first;
}

Info::Entries Info::get_entries() const {
  const auto lock = lock_entries();
  return entries_;
}

Info::Entries describe_launch(std::vector<std::string> command_line) {
  Info::Entries entries;
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) entries.emplace_back(key, value.substr(0, Info::max_value_length));
  };
  if (command_line.empty()) {
    const std::string cmdline_text = os::read_text_file("/proc/self/cmdline").value_or("");
    command_line = os::split_text(cmdline_text, std::string_view("\0", 1));
  }
  std::string arguments;
  for (std::size_t i = 1; i < command_line.size(); ++i) {
    arguments += (i > 1 ? " " : "") + command_line[i];
  }
  if (!command_line.empty()) add("command", command_line[0]);
  add("argv", arguments);

  utsname system{};
  uname(&system);
  add("host", system.nodename);
  add("arch", system.machine);
  add("wdir", os::get_working_directory());
  add("mpi_initial_errhandler", get_setting("DUNLIN_INITIAL_ERRHANDLER").get_text());
  add("mpi_memory_alloc_kinds", get_setting("DUNLIN_MEMORY_ALLOC_KINDS").get_text());
  return entries;
}

}  // namespace dunlin
