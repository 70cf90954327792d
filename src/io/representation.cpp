#include "io/representation.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <mutex>

#include "base/checked_arithmetic.hpp"
#include "base/no_destructor.hpp"
#include "base/text.hpp"
#include "datatype/constructors.hpp"
#include "datatype/external32.hpp"
#include "datatype/signature.hpp"

namespace dunlin {
namespace {

using io::Representation;

// The longest name that fits MPI_MAX_DATAREP_STRING in both ABIs.
constexpr std::size_t max_name_length = 127;

struct Registry {
  const Representation* find(std::string_view name) const {
    const auto found =
        std::ranges::find_if(representations, [&](const Representation& representation) {
          return equals_ignoring_case(representation.get_name(), name);
        });
    return found == representations.end() ? nullptr : &*found;
  }

  std::mutex mutex;
  std::list<Representation> representations{{"native", Representation::Kind::native},
                                            {"internal", Representation::Kind::native},
                                            {"external32", Representation::Kind::external32}};
};

Registry& get_registry() {
  static NoDestructor<Registry> instance;
  return *instance;
}

}  // namespace

void register_datarep(std::string_view name, DatarepFunctions functions) {
  if (name.empty() || name.size() > max_name_length) {
    fail(ErrorClass::arg, "datarep has {} characters, expected 1 to {}", name.size(),
         max_name_length);
  }
  const std::scoped_lock lock(get_registry().mutex);
  if (get_registry().find(name)) {
    fail(ErrorClass::dup_datarep, "the representation \"{}\" is already registered", name);
  }
  get_registry().representations.emplace_back(name, Representation::Kind::user,
                                              std::move(functions));
}

const Representation& Representation::get_named(std::string_view name) {
  const std::scoped_lock lock(get_registry().mutex);
  if (const Representation* found = get_registry().find(name)) return *found;
  fail(ErrorClass::unsupported_datarep,
       "datarep is \"{}\", but must be native, internal, external32 or a registered one", name);
}

Aint Representation::get_extent(TypeId id) const {
  if (kind_ == Kind::external32) return get_external32_size(id);
  Aint extent = 0;
  const int code = functions_.extent(Datatype::get_named(id), extent);
  if (code != 0 || extent <= 0) {
    fail(code == 0 && extent == undefined ? ErrorClass::value_too_large : ErrorClass::conversion,
         "the extent function of \"{}\" returned {}, and an extent of {} for {}", name_, code,
         extent, Datatype::get_named(id).get_name());
  }
  return extent;
}

Ref<const Datatype> Representation::get_file_type(const Datatype& type) const {
  if (is_native()) return type;
  return rescale_type(type, [this](TypeId id) { return get_extent(id); });
}

Bytes Representation::get_file_bytes(const ConstBuffer& data) const {
  if (is_native() || data.size() == 0) return data.size();
  if (kind_ == Kind::external32) return get_external32_size(*data.type, data.count);
  return checked_multiply(get_file_type(*data.type)->size(), data.count,
                          "the data's size in the file", ErrorClass::count);
}

// Passes the complete elements of `file_bytes` to `function`, at most `max_count` in each call.
Bytes Representation::convert(const DatarepFunctions::Convert& function, const ConstBuffer& data,
                              std::span<const std::byte> file_bytes) const {
  Count converted_count = 0;
  Count pending_count = 0;
  Bytes start = 0;
  Bytes end = 0;
  const auto flush = [&] {
    const int code = function(const_cast<std::byte*>(data.base), *data.type, pending_count,
                              const_cast<std::byte*>(file_bytes.data()) + start, converted_count);
    if (code != 0) {
      fail(ErrorClass::conversion, "a conversion function of \"{}\" returned {}", name_, code);
    }
    converted_count += std::exchange(pending_count, 0);
    start = end;
  };
  std::array<Aint, type_id_count> extents{};
  Bytes limit = file_bytes.size();
  for_each_basic_type(get_signature(*data.type), data.size(), [&](TypeId id, Count count) {
    Aint& extent = extents[static_cast<int>(id)];
    if (!extent) extent = get_extent(id);
    const Count available_count = std::min<Count>(count, (limit - end) / extent);
    for (Count remaining_count = available_count, batch_count = 0; remaining_count > 0;
         remaining_count -= batch_count) {
      batch_count = std::min(remaining_count, functions_.max_count - pending_count);
      end += batch_count * extent;
      if ((pending_count += batch_count) == functions_.max_count) flush();
    }
    if (available_count < count) limit = end;
  });
  if (pending_count) flush();
  return compute_elements_size(*data.type, converted_count);
}

void Representation::encode(const ConstBuffer& source, std::span<std::byte> out) const {
  if (out.empty()) return;
  if (kind_ == Kind::external32) return pack_external32(source, out.data());
  if (functions_.write) {
    convert(functions_.write, source, out);
  } else if (out.size() == source.size()) {
    pack(source, 0, out);
  } else {
    fail(ErrorClass::conversion, "\"{}\" changes sizes, but has no write conversion function",
         name_);
  }
}

Bytes Representation::decode(std::span<const std::byte> in, const Buffer& destination) const {
  if (in.empty()) return 0;
  if (kind_ == Kind::external32) return unpack_external32(in, destination);
  if (functions_.read) return convert(functions_.read, destination, in);
  if (get_file_bytes(destination) != destination.size()) {
    fail(ErrorClass::conversion, "\"{}\" changes sizes, but has no read conversion function",
         name_);
  }
  unpack(destination, 0, in);
  return in.size();
}

}  // namespace dunlin
