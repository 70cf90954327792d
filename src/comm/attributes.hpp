// Attribute caching, shared by communicators, datatypes and windows.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "base/object.hpp"
#include "base/types.hpp"

namespace dunlin {

// Each value is a predefined key's index; 0 is MPI_KEYVAL_INVALID.
enum class KeyvalId : std::uint32_t {
  invalid,
  tag_ub,
  host,
  io,
  wtime_is_global,
  universe_size,
  lastusedcode,
  appnum,
  fault_tolerance,
  win_base,
  win_size,
  win_disp_unit,
  win_create_flavor,
  win_model,
};

// A value as it was set: from C, from Fortran, or from Fortran's deprecated calls.
struct Attribute {
  enum class Form : std::uint8_t { pointer, address, integer };
  Form form = Form::pointer;
  Aint value = 0;

  static Attribute from_pointer(const void* pointer) {
    return {Form::pointer, reinterpret_cast<Aint>(pointer)};
  }
};

// A value as each language reads it. C sees a pointer to what Fortran set.
struct AttributeView {
  void* c_value = nullptr;
  Aint fortran_value = 0;
};

class Keyval : public Object<Keyval> {
 public:
  enum class Target : std::uint8_t { comm, type, win };

  // `object` is the index of the communicator, datatype or window. Both return the program's error
  // code. An empty one does nothing, and `copy` leaves `copied` empty to drop the attribute.
  using CopyCallback = std::function<int(std::uint32_t object, const Keyval& key, Attribute value,
                                         AttributeView view, std::optional<Attribute>& copied)>;
  using DeleteCallback =
      std::function<int(std::uint32_t object, const Keyval& key, AttributeView view)>;

  // The predefined keys exist from load time on.
  static Keyval& get_named(KeyvalId id) { return *find(static_cast<std::uint32_t>(id)); }

  Keyval(Target target, CopyCallback copy, DeleteCallback erase)
      : target_(target), copy_callback_(std::move(copy)), delete_callback_(std::move(erase)) {}
  explicit Keyval(KeyvalId id);

  // `invalid` for a program's own key.
  KeyvalId get_id() const { return static_cast<KeyvalId>(is_predefined() ? get_index() : 0); }

  // Only valid before the key is first used.
  void set_callbacks(CopyCallback copy, DeleteCallback erase) {
    copy_callback_ = std::move(copy);
    delete_callback_ = std::move(erase);
  }

  // Call before the program's handle is dropped. A key stays valid while attributes reference it,
  // and a repeated free during that time has no effect.
  void prepare_free(Target target);

 private:
  friend class AttributeAccessor;

  void check_target(Target target) const;
  void check_writable(Target target) const;

  Target target_;
  std::atomic<bool> is_freed_ = false;
  CopyCallback copy_callback_;
  DeleteCallback delete_callback_;
};

// An object holds a `std::atomic<AttributeList*>`, which is null until it has an attribute.
class AttributeList;

// The attributes of one object. Any thread may use them, and callbacks run with no lock held.
class AttributeAccessor {
 public:
  AttributeAccessor(Keyval::Target target, std::uint32_t object, std::atomic<AttributeList*>& slot)
      : target_(target), object_(object), slot_(slot) {}

  void set(Keyval& key, Attribute value) const;
  // Replaces the value of an existing attribute without running a callback.
  void overwrite_value(const Keyval& key, Attribute value) const;
  std::optional<AttributeView> get(const Keyval& key) const;
  void erase(Keyval& key) const;

  // Sets the value of a predefined key, which is read-only for the program.
  void set_predefined(KeyvalId key, Attribute value) const;

  // Runs the copy callbacks. If one fails, `destination` is cleared.
  void copy_to(const AttributeAccessor& destination) const;
  // Deletes all attributes, newest first, and frees the list. Stops at a failing callback.
  void clear() const;
  // Frees the list without running callbacks.
  void discard_entries() const;

 private:
  void add_entry(Keyval& key, Attribute value) const;
  bool delete_attribute(const Keyval* key) const;

  Keyval::Target target_;
  std::uint32_t object_;
  std::atomic<AttributeList*>& slot_;
};

}  // namespace dunlin
