// A type signature: the basic types of the packed form, in order.
#pragma once

#include <memory>
#include <vector>

#include "datatype/datatype.hpp"

namespace dunlin {

// The kinds of numbers in a signature. Types that programs use interchangeably, such as MPI_LONG
// and MPI_UINT64_T, are one kind, and types of one byte are none.
class SignatureDigest {
 public:
  SignatureDigest() = default;
  explicit SignatureDigest(TypeId id);

  void append(SignatureDigest other) {
    if (kind_mask_ == 0) first_kind_ = other.first_kind_;
    kind_mask_ |= other.kind_mask_;
  }
  // Four bits, which do not depend on how often the signature repeats. 0 matches every type.
  std::uint8_t get_hash() const;
  static std::string describe_hash(std::uint8_t hash);

 private:
  std::uint8_t kind_mask_ = 0;
  std::uint8_t first_kind_ = 0;
};

// One period of a signature, which repeats indefinitely. Only a struct creates a new one.
struct Signature {
  // `size` bytes of the basic type `id`, or complete periods of `inner`.
  struct Entry {
    Bytes size;
    TypeId id;
    std::shared_ptr<const Signature> inner;
  };

  std::vector<Entry> entries;
  Bytes size = 0;
  Bytes external32_size = 0;
  Count element_count = 0;
  SignatureDigest digest;

  void append(Entry entry);
};

// Of a type whose size is not zero.
const Signature& get_signature(const Datatype& type);

// The basic elements in the first `size` packed bytes, or `undefined` if those end inside one.
Count count_elements(const Datatype& type, Bytes size);
// The inverse: the packed size of the first `element_count` basic elements.
Bytes compute_elements_size(const Datatype& type, Count element_count);

// Calls `visit(id, count)` for each sequence of one basic type in `size` bytes of complete periods.
template <class Visit>
void for_each_basic_type(const Signature& signature, Bytes size, Visit&& visit) {
  const auto visit_entry = [&](const Signature::Entry& entry, Bytes bytes) {
    if (entry.inner) return for_each_basic_type(*entry.inner, bytes, visit);
    visit(entry.id, static_cast<Count>(bytes / Datatype::get_named(entry.id).size()));
  };
  if (signature.entries.size() == 1) return visit_entry(signature.entries[0], size);
  for (Bytes offset = 0; offset < size; offset += signature.size) {
    for (const Signature::Entry& entry : signature.entries) visit_entry(entry, entry.size);
  }
}

}  // namespace dunlin
