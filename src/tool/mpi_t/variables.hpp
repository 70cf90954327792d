// MPI_T's control variables, which are the settings, and its performance variables, the counters.
#pragma once

#include "base/counters.hpp"
#include "base/settings.hpp"
#include "datatype/datatype.hpp"
#include "tool/mpi_t/interface.hpp"

namespace dunlin::mpit {

// A number is an int. Any other setting is the text that its environment variable would hold.
const IndexedRegistry<Setting>& get_cvars();
Datatype& get_cvar_type(const Setting& cvar);
int get_element_count(const Setting& cvar);

Handle open_cvar(int index);
void close_cvar(Handle handle);
void read_cvar(Handle handle, void* buffer);
void write_cvar(Handle handle, const void* buffer);

enum class PvarClass { counter, aggregate };

// A performance variable: one unsigned long long.
struct Pvar {
  std::string_view name;
  PvarClass pvar_class;
  const Counter* counter;
};

const IndexedRegistry<Pvar>& get_pvars();
int find_pvar_index(std::string_view name, PvarClass pvar_class);

Handle open_pvar_session();
void close_pvar_session(Handle session);

// A new handle is stopped at 0, and counts independently of other handles.
Handle open_pvar(Handle session, int index);
void close_pvar(Handle session, Handle handle);
// These two take `Handle::all` too.
void set_pvar_running(Handle session, Handle handle, bool is_running);
void reset_pvar(Handle session, Handle handle);

void read_pvar(Handle session, Handle handle, void* buffer, bool should_reset);
void write_pvar(Handle session, Handle handle, const void* buffer);

// Under the interface's lock.
void clear_variable_handles();

}  // namespace dunlin::mpit
