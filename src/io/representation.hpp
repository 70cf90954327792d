// Data representations: how basic types are stored in a file.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "datatype/buffer.hpp"

namespace dunlin {

// A program's callbacks. Each returns the program's error code.
struct DatarepFunctions {
  // Converts `count` basic elements, from element `position` of the buffer on. An empty function
  // stands for MPI_CONVERSION_FN_NULL.
  using Convert = std::function<int(void* user_buffer, const Datatype& type, Count count,
                                    void* file_buffer, Count position)>;
  Convert read;
  Convert write;
  std::function<int(const Datatype& type, Aint& extent)> extent;
  Count max_count = INT32_MAX;  // more elements take several calls
};

void register_datarep(std::string_view name, DatarepFunctions functions);

namespace io {

class Representation {
 public:
  // Throws MPI_ERR_UNSUPPORTED_DATAREP for an unknown name. Representations are never destroyed.
  static const Representation& get_named(std::string_view name);

  enum class Kind { native, external32, user };
  Representation(std::string_view name, Kind kind, DatarepFunctions functions = {})
      : name_(name), kind_(kind), functions_(std::move(functions)) {}

  const std::string& get_name() const { return name_; }
  bool is_native() const { return kind_ == Kind::native; }
  bool is_user_defined() const { return kind_ == Kind::user; }

  // The layout of `type` in a file.
  Ref<const Datatype> get_file_type(const Datatype& type) const;
  Bytes get_file_bytes(const ConstBuffer& data) const;

  // Not for the native representation. `out` must have `get_file_bytes(source)` bytes.
  void encode(const ConstBuffer& source, std::span<std::byte> out) const;
  // Converts the complete basic elements of `in`, and returns their size in memory.
  Bytes decode(std::span<const std::byte> in, const Buffer& destination) const;

 private:
  Aint get_extent(TypeId id) const;
  Bytes convert(const DatarepFunctions::Convert& function, const ConstBuffer& data,
                std::span<const std::byte> file_bytes) const;

  std::string name_;
  Kind kind_;
  DatarepFunctions functions_;
};

}  // namespace io
}  // namespace dunlin
