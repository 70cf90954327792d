#include "datatype/signature.hpp"

#include <array>
#include <bit>

#include "base/checked_arithmetic.hpp"
#include "datatype/description.hpp"
#include "datatype/named_types.hpp"

namespace dunlin {
namespace {

Count count_entry_elements(const Signature::Entry& entry) {
  return entry.inner ? entry.size / entry.inner->size * entry.inner->element_count
                     : entry.size / Datatype::get_named(entry.id).size();
}

Count count_elements(const Signature& signature, Bytes size) {
  Count count = size / signature.size * signature.element_count;
  size %= signature.size;
  auto entry = signature.entries.begin();
  for (; size >= entry->size; size -= entry->size, ++entry) count += count_entry_elements(*entry);
  if (entry->inner) {
    const Count inner_count = count_elements(*entry->inner, size);
    return inner_count == undefined ? undefined : count + inner_count;
  }
  const Bytes element_size = Datatype::get_named(entry->id).size();
  return size % element_size ? undefined : count + static_cast<Count>(size / element_size);
}

Bytes compute_elements_size(const Signature& signature, Count count) {
  Bytes size = checked_multiply(count / signature.element_count, signature.size,
                                "the elements' size", ErrorClass::count);
  count %= signature.element_count;
  auto entry = signature.entries.begin();
  for (; count >= count_entry_elements(*entry); count -= count_entry_elements(*entry), ++entry) {
    size += entry->size;
  }
  return size + (entry->inner ? compute_elements_size(*entry->inner, count)
                              : count * Datatype::get_named(entry->id).size());
}

constexpr std::array kind_names = {
    "bytes",        "2-byte integers", "4-byte integers",        "8-byte integers",
    "4-byte reals", "8-byte reals",    "numbers of another size"};

std::uint8_t get_number_kind(const NamedType& type) {
  const bool is_real = type.group == TypeGroup::real || type.group == TypeGroup::complex;
  const int size = type.group == TypeGroup::complex ? type.size / 2 : type.size;
  if (size <= 1) return 0;
  if (size == 4) return is_real ? 4 : 2;
  if (size == 8) return is_real ? 5 : 3;
  return size == 2 ? 1 : 6;
}

}  // namespace

SignatureDigest::SignatureDigest(TypeId id) {
  const NamedType& type = get_named_type(id);
  if (type.group == TypeGroup::pair) {
    append(SignatureDigest(type.value));
    append(SignatureDigest(type.index));
    return;
  }
  first_kind_ = get_number_kind(type);
  kind_mask_ = first_kind_ == 0 ? 0 : 1U << first_kind_;
}

std::uint8_t SignatureDigest::get_hash() const {
  constexpr unsigned mixture_hash_count = 16 - kind_names.size();
  if (std::popcount(kind_mask_) <= 1) return first_kind_;
  return kind_names.size() + (kind_mask_ + first_kind_) % mixture_hash_count;
}

std::string SignatureDigest::describe_hash(std::uint8_t hash) {
  return hash < kind_names.size() ? kind_names[hash]
                                  : format_text("mixed types (hash {})", int{hash});
}

void Signature::append(Entry entry) {
  digest.append(entry.inner ? entry.inner->digest : SignatureDigest(entry.id));
  if (entry.inner && entry.inner->entries.size() == 1) {
    const Entry single_entry = entry.inner->entries[0];
    entry = {entry.size, single_entry.id, single_entry.inner};
  }
  size += entry.size;
  external32_size += entry.inner
                         ? entry.size / entry.inner->size * entry.inner->external32_size
                         : count_entry_elements(entry) * get_named_type(entry.id).external_size;
  element_count += count_entry_elements(entry);
  if (!entries.empty() && entries.back().id == entry.id && entries.back().inner == entry.inner) {
    entries.back().size += entry.size;
  } else {
    entries.push_back(std::move(entry));
  }
}

const Signature& get_signature(const Datatype& type) {
  return *type.get_description().map.signature;
}

Count count_elements(const Datatype& type, Bytes size) {
  if (type.size() == 0) return size == 0 ? 0 : undefined;
  return count_elements(get_signature(type), size);
}

Bytes compute_elements_size(const Datatype& type, Count element_count) {
  if (element_count < 0) {
    fail(ErrorClass::count, "count is {}, but must not be negative", element_count);
  }
  return type.size() == 0 ? 0 : compute_elements_size(get_signature(type), element_count);
}

}  // namespace dunlin
