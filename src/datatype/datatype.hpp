#pragma once

#include <string>
#include <string_view>

#include "base/object.hpp"
#include "base/pool.hpp"
#include "base/types.hpp"
#include "datatype/type_id.hpp"

namespace dunlin {

class AttributeList;
struct Contents;
struct Description;
struct TypeMap;

// The size and bounds of a type map, in bytes. The true bounds enclose the data; the lower bound
// and extent determine where the next element begins.
struct TypeBounds {
  Bytes size = 0;
  Aint lower_bound = 0;
  Aint extent = 0;
  Aint true_lower_bound = 0;
  Aint true_extent = 0;
  bool is_single_block = true;  // one element's memory layout equals its packed form
};

// An MPI datatype. constructors.hpp creates derived types, and buffer.hpp packs and unpacks them.
class Datatype : public Object<Datatype>, public Pooled {
 public:
  // The predefined types exist from load time on.
  static Datatype& get_named(TypeId id);
  static const Datatype& get_byte_type() { return get_named(TypeId::byte); }

  Datatype(TypeMap map, Contents contents);
  ~Datatype();

  const TypeBounds& get_bounds() const { return bounds_; }
  Bytes size() const { return bounds_.size; }
  Aint get_lower_bound() const { return bounds_.lower_bound; }
  Aint get_extent() const { return bounds_.extent; }
  Aint get_true_lower_bound() const { return bounds_.true_lower_bound; }
  Aint get_true_extent() const { return bounds_.true_extent; }

  // Whether `count` elements are one contiguous block, which starts at the true lower bound.
  bool is_contiguous(Count count) const {
    return static_cast<Bytes>(count) <= static_cast<Bytes>(max_contiguous_count_);
  }

  // The predefined type that all the data consists of, or null for a mixture or an empty struct.
  // A pair such as MPI_DOUBLE_INT counts as one type.
  const Datatype* get_element_type() const { return element_; }
  // Of a predefined type only.
  TypeId get_id() const { return static_cast<TypeId>(get_index()); }
  bool is_integer() const { return is_integer_; }
  // See SignatureDigest.
  std::uint8_t get_signature_hash() const { return signature_hash_; }

  bool is_committed() const { return is_committed_.load(std::memory_order_relaxed); }
  void commit() { is_committed_.store(true, std::memory_order_relaxed); }

  std::string get_name() const;
  void set_name(std::string_view name);

  // The layer that implements attributes sets this pointer, and clears it when the type is freed.
  std::atomic<AttributeList*>& get_attributes() const { return attributes_; }

  // Internal to src/datatype: see description.hpp.
  const Description& get_description() const;

 private:
  friend union NamedTypes;
  explicit Datatype(TypeId id);

  std::atomic<bool> is_committed_ = false;
  bool is_integer_ = false;
  std::uint8_t signature_hash_;
  Count max_contiguous_count_;
  TypeBounds bounds_;
  const Datatype* element_;
  mutable std::atomic<Description*> description_ = nullptr;  // created lazily for a predefined type
  mutable std::atomic<AttributeList*> attributes_ = nullptr;
};

union NamedTypes {
  NamedTypes();
  ~NamedTypes() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted
  Datatype all[type_id_count];
};
[[gnu::visibility("hidden")]] extern NamedTypes named_types;

inline Datatype& Datatype::get_named(TypeId id) { return named_types.all[static_cast<int>(id)]; }

}  // namespace dunlin
