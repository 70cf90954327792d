#include "tool/mpi_t/events.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>

#include "base/no_destructor.hpp"
#include "comm/init.hpp"
#include "engine/runtime.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpit {
namespace {

constexpr std::size_t max_queued_events = 4096;
constexpr std::uintptr_t first_enumeration_handle = 512;

struct Registration {
  Handle handle{};
  Event* event = nullptr;
  std::array<std::pair<EventCallback, void*>, 4> callbacks{};  // by Safety
  DroppedCallback on_dropped;
  std::int64_t dropped_count = 0;
  FreeCallback on_free;
};

// Delivers the queued events when its VCI is polled.
struct EventDispatcher final : ProgressHook {
  EventDispatcher() : ProgressHook(ProgressMode::foreground) {}
  Result advance() noexcept override;
  bool is_registered = false;
};

// Under the interface's lock.
struct EventRegistry {
  HandleMap<std::shared_ptr<Registration>> registrations;
  std::deque<EventInstance> queued_events;
  std::array<EventDispatcher, shm::vci_count> dispatchers;
};

EventRegistry& get_event_registry() {
  static NoDestructor<EventRegistry> registry;
  return *registry;
}

// The event that is being passed to a callback on this thread.
constinit thread_local const EventInstance* current_instance = nullptr;

Safety get_required_safety(Safety min_safety) {
  const bool is_multithreaded =
      is_mpi_active() && get_runtime().get_thread_level() == ThreadLevel::multiple;
  return is_multithreaded ? Safety::thread_safe : min_safety;
}

// Calls the program, so the last reference must be released with no lock held.
void destroy_registration(Registration* registration) {
  const std::unique_ptr<Registration> owned(registration);
  if (owned->on_free) owned->on_free(owned->handle, get_required_safety(Safety::none));
}

// Calls each registration's callback of the lowest sufficient safety level, after reporting its
// dropped events.
void deliver_event(const EventInstance& event_instance, Safety min_safety) {
  const Safety required = get_required_safety(min_safety);
  std::vector<std::shared_ptr<Registration>> listeners;
  auto lock = lock_interface();
  for (const auto& [handle, registration] : get_event_registry().registrations) {
    if (registration->event == event_instance.event) listeners.push_back(registration);
  }
  lock.unlock();
  for (const auto& listener : listeners) {
    lock.lock();
    const auto usable =
        std::find_if(listener->callbacks.begin() + static_cast<int>(required),
                     listener->callbacks.end(), [](auto& entry) { return !!entry.first; });
    if (usable == listener->callbacks.end()) {
      ++listener->dropped_count;
      lock.unlock();
      continue;
    }
    const auto [callback, data] = *usable;
    const DroppedCallback on_dropped = listener->on_dropped;
    const std::int64_t dropped_count = std::exchange(listener->dropped_count, 0);
    lock.unlock();
    if (dropped_count > 0 && on_dropped) {
      on_dropped(dropped_count, listener->handle, required, data);
    }
    const EventInstance* outer_instance = std::exchange(current_instance, &event_instance);
    callback(static_cast<Handle>(reinterpret_cast<std::uintptr_t>(&event_instance)),
             listener->handle, required);
    current_instance = outer_instance;
  }
}

void handle_event(const Event& event, const Event::Values& values, Vci* locked_vci) {
  const EventInstance event_instance{&event, values, os::get_monotonic_time()};
  if (!locked_vci) return deliver_event(event_instance, Safety::none);
  const auto lock = lock_interface();
  EventRegistry& registry = get_event_registry();
  if (registry.queued_events.size() < max_queued_events) {
    registry.queued_events.push_back(event_instance);
  } else {
    for (auto& [handle, registration] : registry.registrations) {
      if (registration->event == &event) ++registration->dropped_count;
    }
  }
  EventDispatcher& dispatcher = registry.dispatchers[locked_vci->get_index()];
  if (!std::exchange(dispatcher.is_registered, true)) locked_vci->add_progress_hook(dispatcher);
}

ProgressHook::Result EventDispatcher::advance() noexcept {
  deliver_queued_events();
  const auto lock = lock_interface();
  is_registered = !get_event_registry().queued_events.empty();
  return is_registered ? Result::progressed : Result::done;
}

// Under the interface's lock.
void update_listener(Event& event) {
  const auto& entries = get_event_registry().registrations;
  const auto is_listening = [&](const auto& entry) { return entry.second->event == &event; };
  event.set_listener(std::ranges::any_of(entries, is_listening) ? handle_event : nullptr);
}

std::vector<EventType> list_event_types() {
  std::vector<EventType> list;
  for (Event* event = Event::get_first(); event; event = event->get_next()) {
    list.push_back({event->get_name(), os::split_text(event->get_fields(), "|"), event});
  }
  std::ranges::sort(list, [](auto& a, auto& b) { return a.name < b.name; });
  return list;
}

std::span<const std::int64_t> get_elements(Handle instance) {
  const EventInstance& event_instance = get_event_instance(instance);
  return std::span(event_instance.values)
      .first(get_event_types()[get_event_types().find_index(event_instance.event->get_name())]
                 .fields.size());
}

void store_elements(std::span<const std::int64_t> elements, void* buffer) {
  if (!buffer) fail(ErrorClass::t_invalid, "buffer is null");
  std::memcpy(buffer, elements.data(), elements.size_bytes());
}

}  // namespace

const IndexedRegistry<EventType>& get_event_types() {
  lock_initialized_interface();
  static NoDestructor<IndexedRegistry<EventType>> entries(list_event_types());
  return *entries;
}

Handle get_enumeration_handle(int event_index) {
  return static_cast<Handle>(first_enumeration_handle + event_index);
}

const EventType& get_enumeration(Handle handle) {
  const std::uintptr_t index = static_cast<std::uintptr_t>(handle) - first_enumeration_handle;
  if (index >= static_cast<std::size_t>(get_event_types().size())) {
    fail(ErrorClass::t_invalid_handle, "the enumeration handle is invalid");
  }
  return get_event_types()[static_cast<int>(index)];
}

const std::string& get_enumeration_item(Handle handle, int index) {
  const std::vector<std::string>& items = get_enumeration(handle).fields;
  if (index < 0 || index >= std::ssize(items)) {
    fail(ErrorClass::t_invalid_index, "item index {} is out of range", index);
  }
  return items[index];
}

void check_source(int index) {
  lock_initialized_interface();
  if (index != 0) fail(ErrorClass::t_invalid_index, "source index is {}, expected 0", index);
}

Handle open_registration(int event_index) {
  Event& event = *get_event_types()[event_index].event;
  register_finalize_callback(FinalizeStage::report, deliver_queued_events);
  const std::shared_ptr<Registration> registration(new Registration, destroy_registration);
  const auto lock = lock_initialized_interface();
  registration->event = &event;
  registration->handle = get_event_registry().registrations.add(registration);
  update_listener(event);
  return registration->handle;
}

void check_registration(Handle registration) {
  const auto lock = lock_initialized_interface();
  get_event_registry().registrations[registration];
}

void close_registration(Handle registration, FreeCallback on_free) {
  deliver_queued_events();
  std::shared_ptr<Registration> closed;  // destroyed after the lock is released
  const auto lock = lock_initialized_interface();
  closed = get_event_registry().registrations[registration];
  closed->on_free = std::move(on_free);
  get_event_registry().registrations.remove(registration);
  update_listener(*closed->event);
}

void set_callback(Handle registration, Safety safety, EventCallback callback, void* data) {
  const auto lock = lock_initialized_interface();
  get_event_registry().registrations[registration]->callbacks[static_cast<int>(safety)] = {
      std::move(callback), data};
}

void set_dropped_handler(Handle registration, DroppedCallback callback) {
  const auto lock = lock_initialized_interface();
  get_event_registry().registrations[registration]->on_dropped = std::move(callback);
}

const EventInstance& get_event_instance(Handle instance) {
  lock_initialized_interface();
  if (!current_instance ||
      static_cast<std::uintptr_t>(instance) != reinterpret_cast<std::uintptr_t>(current_instance)) {
    fail(ErrorClass::t_invalid_handle, "an event instance is valid only in its callback");
  }
  return *current_instance;
}

void read_element(Handle instance, int index, void* buffer) {
  const std::span<const std::int64_t> elements = get_elements(instance);
  if (index < 0 || index >= std::ssize(elements)) {
    fail(ErrorClass::t_invalid_index, "element index {} is out of range", index);
  }
  store_elements(elements.subspan(index, 1), buffer);
}

void copy_elements(Handle instance, void* buffer) {
  store_elements(get_elements(instance), buffer);
}

void deliver_queued_events() {
  auto lock = lock_interface();
  const std::deque<EventInstance> batch = std::exchange(get_event_registry().queued_events, {});
  lock.unlock();
  for (const EventInstance& event_instance : batch) {
    deliver_event(event_instance, Safety::mpi_restricted);
  }
}

void clear_registrations() {
  get_event_registry().registrations.clear();
  for (Event* event = Event::get_first(); event; event = event->get_next()) {
    event->set_listener(nullptr);
  }
}

}  // namespace dunlin::mpit
