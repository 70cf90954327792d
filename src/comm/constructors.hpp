// The constructors of communicators. Each is collective, and takes at most one round of agreement.
// A process that is not a member of the result gets null.
#pragma once

#include <string_view>

#include "comm/comm.hpp"

namespace dunlin {

// Copies the attributes, topology and error handler of `parent`.
Ref<Comm> duplicate_comm(Comm& parent);
Ref<Comm> duplicate_comm(Comm& parent, const Info* info);
// The result may be used once `request` is complete.
Ref<Comm> start_duplicate(Comm& parent, Request*& request);
Ref<Comm> start_duplicate(Comm& parent, const Info* info, Request*& request);

// The same members with a new context and no attributes or topology, for a window or a file.
Ref<Comm> create_internal_comm(Comm& parent);

Ref<Comm> create_comm(Comm& parent, const Group& group);
Ref<Comm> create_comm_for_group(Comm& parent, const Group& group, Tag tag);
Ref<Comm> create_comm_from_group(const Group& group, std::string_view tag, const Info* info,
                                 Errhandler* handler);

// A `color` of `undefined` excludes this process.
Ref<Comm> split_comm(Comm& parent, int color, int key);

enum class SplitType {
  none,
  shared,
  hw_guided,
  hw_unguided,
  resource_guided,
  // Open MPI has a split type for each kind of object.
  package,
  numa,
  l3,
  l2,
  l1,
  core,
  thread,
};
// An unguided split writes the hardware object type that it selected into `info`.
Ref<Comm> split_comm_by_type(Comm& parent, SplitType type, int key, Info* info);

// Implements MPI_Get_hw_resource_info.
Ref<Info> get_hardware_info();

// Steps shared by the constructors.

// Collective over `parent`. Holds its first `count` ranks, and is null on the others.
Ref<Comm> create_prefix_comm(Comm& parent, int count);
// Has the hints of `info` after agreement. `membership` has the members of `parent`, in any order.
Ref<Comm> create_comm_with_hints(Comm& parent, const Info* info, Membership membership);
// Inherits the error handler and the session of `parent`.
Ref<Comm> create_child_comm(const Comm& parent, Membership membership, ContextId context_id);
// Collective over the processes of `membership`, which need no communicator in common.
Ref<Comm> create_comm_by_tag(Membership membership, Session* session, std::string_view tag,
                             const Info* info, Errhandler* handler);

}  // namespace dunlin
