#pragma once

#include <mutex>

#include "base/pool.hpp"
#include "datatype/contents.hpp"
#include "datatype/type_map.hpp"

namespace dunlin {

namespace device {
struct LayoutTable;
}

// The part of a Datatype that contiguous messages never access.
struct Description : Pooled {
  Description(TypeMap type_map, Contents constructor_contents);

  // The data of any number of elements. It is built on first use, which many types never have.
  const LayoutNode& get_repeating_layout() const;
  // The data of at least the first `size` packed bytes.
  const LayoutNode& get_layout(Bytes size) const {
    return size <= map.data.size ? map.data : get_repeating_layout();
  }

  TypeMap map;
  Contents contents;
  std::string name;  // guarded by names_mutex in datatype.cpp
  mutable std::shared_ptr<const device::LayoutTable> device_tables;  // see device/layout_table.hpp

 private:
  mutable std::once_flag repeating_layout_flag_;
  mutable LayoutNode repeating_layout_;
};

}  // namespace dunlin
