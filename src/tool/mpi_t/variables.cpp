#include "tool/mpi_t/variables.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/no_destructor.hpp"

namespace dunlin::mpit {
namespace {

constexpr int max_text_bytes = PATH_MAX;

// A handle's value is `accumulated`, plus the counter's increase over `baseline` while it runs.
struct PvarHandle {
  const Counter* counter;
  bool is_running = false;
  std::uint64_t accumulated = 0;
  std::uint64_t baseline = 0;

  std::uint64_t update_value() {
    const std::uint64_t current_value = counter->get_value();
    if (is_running) accumulated += current_value - baseline;
    baseline = current_value;
    return accumulated;
  }
};

struct HandleTables {
  HandleMap<const Setting*> cvars;
  HandleMap<HandleMap<PvarHandle>, ErrorClass::t_invalid_session> sessions;
};

HandleTables& get_handle_tables() {
  static NoDestructor<HandleTables> instance;
  return *instance;
}

void check_buffer(const void* buffer) {
  if (!buffer) fail(ErrorClass::t_invalid, "buf is null");
}

template <class Update>
void update_pvar_handles(Handle session, Handle handle, Update update) {
  const auto lock = lock_initialized_interface();
  HandleMap<PvarHandle>& pvar_handles = get_handle_tables().sessions[session];
  const auto apply = [&](PvarHandle& pvar_handle) {
    pvar_handle.update_value();
    update(pvar_handle);
  };
  if (handle != Handle::all) return apply(pvar_handles[handle]);
  for (auto& entry : pvar_handles) apply(entry.second);
}

std::vector<Pvar> list_pvars() {
  std::vector<Pvar> list;
  for (const Counter* counter = Counter::get_first(); counter; counter = counter->get_next()) {
    const bool is_aggregate = counter->get_name().ends_with("bytes");
    list.push_back(
        {counter->get_name(), is_aggregate ? PvarClass::aggregate : PvarClass::counter, counter});
  }
  std::ranges::sort(list, [](auto& a, auto& b) { return a.name < b.name; });
  return list;
}

}  // namespace

const IndexedRegistry<Setting>& get_cvars() {
  lock_initialized_interface();
  static NoDestructor<IndexedRegistry<Setting>> instance(
      std::vector(get_all_settings().begin(), get_all_settings().end()));
  return *instance;
}

Datatype& get_cvar_type(const Setting& cvar) {
  return Datatype::get_named(cvar.type == Setting::Type::number ? TypeId::c_int : TypeId::c_char);
}

int get_element_count(const Setting& cvar) {
  return cvar.type == Setting::Type::number ? 1 : max_text_bytes;
}

Handle open_cvar(int index) {
  const Setting& definition = get_setting(get_cvars()[index].name);
  const auto lock = lock_initialized_interface();
  return get_handle_tables().cvars.add(&definition);
}

void close_cvar(Handle handle) {
  const auto lock = lock_initialized_interface();
  get_handle_tables().cvars.remove(handle);
}

void read_cvar(Handle handle, void* buffer) {
  const auto lock = lock_initialized_interface();
  const Setting& cvar = *get_handle_tables().cvars[handle];
  check_buffer(buffer);
  if (cvar.type == Setting::Type::number) {
    *static_cast<int*>(buffer) = static_cast<int>(cvar.get_number());
  } else {
    const std::string text = cvar.get_text().substr(0, max_text_bytes - 1);
    std::memcpy(buffer, text.c_str(), text.size() + 1);
  }
}

void write_cvar(Handle handle, const void* buffer) {
  const auto lock = lock_initialized_interface();
  const Setting& cvar = *get_handle_tables().cvars[handle];
  check_buffer(buffer);
  if (cvar.type == Setting::Type::number) {
    cvar.set_value(std::to_string(*static_cast<const int*>(buffer)));
  } else {
    const auto* text = static_cast<const char*>(buffer);
    cvar.set_value({text, strnlen(text, max_text_bytes - 1)});
  }
}

const IndexedRegistry<Pvar>& get_pvars() {
  lock_initialized_interface();
  static NoDestructor<IndexedRegistry<Pvar>> instance(list_pvars());
  return *instance;
}

int find_pvar_index(std::string_view name, PvarClass pvar_class) {
  const int index = get_pvars().find_index(name);
  if (get_pvars()[index].pvar_class != pvar_class) {
    fail(ErrorClass::t_invalid_name, "{} has a different variable class", name);
  }
  return index;
}

Handle open_pvar_session() {
  const auto lock = lock_initialized_interface();
  return get_handle_tables().sessions.add({});
}

void close_pvar_session(Handle session) {
  const auto lock = lock_initialized_interface();
  get_handle_tables().sessions.remove(session);
}

Handle open_pvar(Handle session, int index) {
  const Counter* counter = get_pvars()[index].counter;
  const auto lock = lock_initialized_interface();
  return get_handle_tables().sessions[session].add({counter});
}

void close_pvar(Handle session, Handle handle) {
  const auto lock = lock_initialized_interface();
  get_handle_tables().sessions[session].remove(handle);
}

void set_pvar_running(Handle session, Handle handle, bool is_running) {
  update_pvar_handles(session, handle,
                      [&](PvarHandle& pvar_handle) { pvar_handle.is_running = is_running; });
}

void reset_pvar(Handle session, Handle handle) {
  update_pvar_handles(session, handle,
                      [](PvarHandle& pvar_handle) { pvar_handle.accumulated = 0; });
}

void read_pvar(Handle session, Handle handle, void* buffer, bool should_reset) {
  const auto lock = lock_initialized_interface();
  PvarHandle& pvar_handle = get_handle_tables().sessions[session][handle];
  check_buffer(buffer);
  *static_cast<unsigned long long*>(buffer) = pvar_handle.update_value();
  if (should_reset) pvar_handle.accumulated = 0;
}

void write_pvar(Handle session, Handle handle, const void* buffer) {
  const auto lock = lock_initialized_interface();
  PvarHandle& pvar_handle = get_handle_tables().sessions[session][handle];
  check_buffer(buffer);
  pvar_handle.update_value();
  pvar_handle.accumulated = *static_cast<const unsigned long long*>(buffer);
}

void clear_variable_handles() { get_handle_tables() = {}; }

}  // namespace dunlin::mpit
