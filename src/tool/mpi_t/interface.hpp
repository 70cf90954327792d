// The common state of the tool information interface, MPI_T: initialization, lock and handles.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace dunlin::mpit {

// Calls nest. The last `finalize` ends all sessions and handles.
void initialize();
void finalize();

// One lock guards all MPI_T state. The second function throws unless MPI_T is initialized.
std::unique_lock<std::mutex> lock_interface();
std::unique_lock<std::mutex> lock_initialized_interface();

// Values are never reused, so a stale handle is always detected.
enum class Handle : std::uintptr_t { null, all };
Handle allocate_handle();

// Objects of one kind by handle, under the interface's lock.
template <class T, ErrorClass invalid_handle_error = ErrorClass::t_invalid_handle>
struct HandleMap : std::map<Handle, T> {
  Handle add(T value) { return this->emplace(allocate_handle(), std::move(value)).first->first; }
  T& operator[](Handle handle) {
    const auto found = this->find(handle);
    if (found == this->end()) fail(invalid_handle_error, "the handle is not valid");
    return found->second;
  }
  void remove(Handle handle) {
    (*this)[handle];
    this->erase(handle);
  }
};

// An immutable list of variables, events or categories, each with a `name`.
template <class T>
class IndexedRegistry {
 public:
  explicit IndexedRegistry(std::vector<T> entries) : entries_(std::move(entries)) {}

  int size() const { return static_cast<int>(entries_.size()); }
  const T& operator[](int index) const {
    if (index < 0 || index >= size()) {
      fail(ErrorClass::t_invalid_index, "index {} is out of range", index);
    }
    return entries_[index];
  }
  int find_index(std::string_view name) const {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const T& entry) { return entry.name == name; });
    if (found == entries_.end()) fail(ErrorClass::t_invalid_name, "name {} is unknown", name);
    return static_cast<int>(found - entries_.begin());
  }

 private:
  std::vector<T> entries_;
};

struct Category {
  std::string_view name;
  std::string_view description;
  std::vector<int> cvars{};
  std::vector<int> pvars{};
  std::vector<int> events{};
  std::vector<int> categories{};
};

// Like the accessors of the other registries, it throws unless MPI_T is initialized.
const IndexedRegistry<Category>& get_categories();

}  // namespace dunlin::mpit
