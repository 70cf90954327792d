#include "comm/attributes.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "comm/callback_handle.hpp"

namespace dunlin {
namespace {

constexpr std::size_t predefined_key_count = static_cast<std::size_t>(KeyvalId::win_model);

template <std::size_t... i>
std::array<NoDestructor<Keyval>, sizeof...(i)> make_keys(std::index_sequence<i...> /*positions*/) {
  return {NoDestructor<Keyval>(static_cast<KeyvalId>(i + 1))...};
}
// Never destroyed, so exit handlers can still use them.
const auto predefined_keys = make_keys(std::make_index_sequence<predefined_key_count>());

struct Entry {
  Entry(Keyval& entry_key, Attribute entry_value)
      : key(entry_key), value(entry_value), as_int(static_cast<int>(entry_value.value)) {}

  AttributeView get_view() {
    switch (value.form) {
      case Attribute::Form::address:
        return {&value.value, value.value};
      case Attribute::Form::integer:
        return {&as_int, as_int};
      default:
        return {reinterpret_cast<void*>(value.value), value.value};
    }
  }

  Keyval& key;
  CallbackHandle<Keyval> handle{key};
  Attribute value;
  int as_int;
  bool is_being_deleted = false;  // its callback may still read it, but not delete it again
};

const char* get_plural_name(Keyval::Target target) {
  constexpr std::array names = {"communicators", "datatypes", "windows"};
  return names[static_cast<int>(target)];
}

[[noreturn]] void throw_callback_error(const char* callback_name, int code) {
  throw Error{ErrorClass::other,
              format_text("the attribute {} callback returned error code {}", callback_name, code),
              code};
}

}  // namespace

class AttributeList {
 public:
  std::mutex mutex;
  std::list<std::shared_ptr<Entry>> entries;  // newest first
};

Keyval::Keyval(KeyvalId id)
    : Object(static_cast<std::uint32_t>(id)),
      target_(id < KeyvalId::win_base ? Target::comm : Target::win) {}

void Keyval::check_target(Target target) const {
  if (target != target_) {
    fail(ErrorClass::keyval, "keyval was created for {}, expected one for {}",
         get_plural_name(target_), get_plural_name(target));
  }
}

void Keyval::check_writable(Target target) const {
  check_target(target);
  if (is_predefined()) fail(ErrorClass::keyval, "keyval is predefined and read-only");
}

void Keyval::prepare_free(Target target) {
  check_writable(target);
  if (is_freed_.exchange(true, std::memory_order_relaxed)) add_handle();
}

void AttributeAccessor::add_entry(Keyval& key, Attribute value) const {
  AttributeList* list = slot_.load(std::memory_order_acquire);
  if (!list) {
    auto new_list = std::make_unique<AttributeList>();
    if (slot_.compare_exchange_strong(list, new_list.get(), std::memory_order_acq_rel)) {
      list = new_list.release();
    }
  }
  const std::scoped_lock lock(list->mutex);
  list->entries.push_front(std::make_shared<Entry>(key, value));
}

// Deletes the attribute of `key`, or the newest one if `key` is null. Returns false if none exists.
bool AttributeAccessor::delete_attribute(const Keyval* key) const {
  AttributeList* list = slot_.load(std::memory_order_acquire);
  if (!list) return false;
  std::unique_lock lock(list->mutex);
  const auto position = std::ranges::find_if(list->entries, [&](const auto& candidate) {
    return !candidate->is_being_deleted && (!key || &candidate->key == key);
  });
  if (position == list->entries.end()) return false;
  Entry& entry = **position;
  if (entry.key.delete_callback_) {
    entry.is_being_deleted = true;
    lock.unlock();
    const int code = entry.key.delete_callback_(object_, entry.key, entry.get_view());
    lock.lock();
    entry.is_being_deleted = false;
    if (code != 0) throw_callback_error("delete", code);
  }
  list->entries.erase(position);
  return true;
}

void AttributeAccessor::overwrite_value(const Keyval& key, Attribute value) const {
  AttributeList* list = slot_.load(std::memory_order_acquire);
  if (!list) return;
  const std::scoped_lock lock(list->mutex);
  for (const auto& entry : list->entries) {
    if (&entry->key != &key || entry->is_being_deleted) continue;
    entry->value = value;
    entry->as_int = static_cast<int>(value.value);
  }
}

void AttributeAccessor::set(Keyval& key, Attribute value) const {
  const Ref<Keyval> retained_key(key);
  erase(key);
  add_entry(key, value);
}

void AttributeAccessor::set_predefined(KeyvalId key, Attribute value) const {
  add_entry(Keyval::get_named(key), value);
}

std::optional<AttributeView> AttributeAccessor::get(const Keyval& key) const {
  key.check_target(target_);
  AttributeList* list = slot_.load(std::memory_order_acquire);
  if (!list) return std::nullopt;
  const std::scoped_lock lock(list->mutex);
  for (const auto& entry : list->entries) {
    if (&entry->key == &key) return entry->get_view();
  }
  return std::nullopt;
}

void AttributeAccessor::erase(Keyval& key) const {
  key.check_writable(target_);
  delete_attribute(&key);
}

void AttributeAccessor::copy_to(const AttributeAccessor& destination) const {
  AttributeList* list = slot_.load(std::memory_order_acquire);
  if (!list) return;
  std::unique_lock lock(list->mutex);
  const std::vector oldest_first(list->entries.rbegin(), list->entries.rend());
  lock.unlock();
  for (const auto& entry : oldest_first) {
    Keyval& key = entry->key;
    if (!key.copy_callback_) continue;
    std::optional<Attribute> copied;
    if (const int code = key.copy_callback_(object_, key, entry->value, entry->get_view(), copied);
        code != 0) {
      destination.clear();
      throw_callback_error("copy", code);
    }
    if (copied) destination.add_entry(key, *copied);
  }
}

void AttributeAccessor::clear() const {
  while (delete_attribute(nullptr)) {
  }
  discard_entries();
}

void AttributeAccessor::discard_entries() const {
  if (slot_.load(std::memory_order_relaxed)) {
    delete slot_.exchange(nullptr, std::memory_order_acquire);
  }
}

}  // namespace dunlin
