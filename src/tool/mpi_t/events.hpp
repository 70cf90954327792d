// MPI_T's events. Callbacks run on the program's threads with no lock held, so an event that is
// raised under a VCI's lock waits in a bounded queue until the VCI is next polled.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/event.hpp"
#include "os/clock.hpp"
#include "tool/mpi_t/interface.hpp"

namespace dunlin::mpit {

// An event's elements are contiguous 64-bit integers.
struct EventType {
  std::string_view name;
  std::vector<std::string> fields;
  Event* event;
};

const IndexedRegistry<EventType>& get_event_types();

// Each type of event has an enumeration, which names its elements.
Handle get_enumeration_handle(int event_index);
const EventType& get_enumeration(Handle handle);
const std::string& get_enumeration_item(Handle handle, int index);

// Throws unless `index` is 0, the only source. Its clock is `os::get_monotonic_time`.
void check_source(int index);

// The safety level that a callback supports, or a context requires. Each implies the lower ones.
enum class Safety { none, mpi_restricted, thread_safe, async_signal_safe };

using EventCallback = std::function<void(Handle instance, Handle registration, Safety)>;
using DroppedCallback =
    std::function<void(std::int64_t count, Handle registration, Safety, void* data)>;
using FreeCallback = std::function<void(Handle registration, Safety)>;

Handle open_registration(int event_index);
void check_registration(Handle registration);
// `on_free` runs once no callback of the registration is running.
void close_registration(Handle registration, FreeCallback on_free);
// An empty callback removes the old one. `data` is passed to the dropped handler.
void set_callback(Handle registration, Safety safety, EventCallback callback, void* data);
void set_dropped_handler(Handle registration, DroppedCallback callback);

struct EventInstance {
  const Event* event;
  Event::Values values;
  os::Nanoseconds time;
};

// Valid in a callback only.
const EventInstance& get_event_instance(Handle instance);
void read_element(Handle instance, int index, void* buffer);
void copy_elements(Handle instance, void* buffer);

void deliver_queued_events();
// Under the interface's lock.
void clear_registrations();

}  // namespace dunlin::mpit
