#include "comm/hints.hpp"

namespace dunlin {
namespace {

using enum Hint::Target;
using enum Hint::Type;
using enum Hint::Agreement;
using enum Hint::Mutability;

constexpr Hint make_memory_kinds_hint(Hint::Target target) {
  return {target, "mpi_memory_alloc_kinds",
          text,   "mpi,system",
          "",     local,
          never,  "The memory kinds that calls accept."};
}

constexpr Hint make_asserted_memory_kinds_hint(Hint::Target target) {
  return {target,   "mpi_assert_memory_alloc_kinds",
          text,     "",
          "",       local,
          any_time, "The memory kinds that this rank passes. Ignored if one is not supported."};
}

constexpr Hint table[] = {
    {comm, "mpi_assert_no_any_tag", flag, "false", "", unanimous, any_time,
     "This rank does not use MPI_ANY_TAG."},
    {comm, "mpi_assert_no_any_source", flag, "false", "", unanimous, any_time,
     "This rank does not use MPI_ANY_SOURCE."},
    {comm, "mpi_assert_exact_length", flag, "false", "", unanimous, any_time,
     "Each receive buffer of this rank has the size of its message."},
    {comm, "mpi_assert_allow_overtaking", flag, "false", "", unanimous, any_time,
     "This rank does not rely on the order of its messages."},
    {comm, "mpi_assert_strict_persistent_collective_ordering", flag, "false", "", equal, any_time,
     "All ranks start their persistent collectives in the same order."},
    {comm, "vci", number, "", "", equal, at_creation,
     "The communicator's VCI index, modulo the number of VCIs."},
    {comm, "multi_nic_pref_nic", number, "", "", local, any_time,
     "The only NIC for this rank's large messages; 0 is the nearest."},
    {comm, "enable_multi_nic_striping", flag, "true", "", local, any_time,
     "Each large message of this rank is striped across its NICs."},
    {comm, "enable_multi_nic_hashing", flag, "false", "", local, any_time,
     "The destination and tag of a large message select its first NIC."},
    {comm, "mpi_hw_resource_type", text, "", "", local, at_creation,
     "The hardware object type that MPI_Comm_split_type splits by."},
    {comm, "mpi_pset_name", text, "", "", local, at_creation,
     "The process set that MPI_Comm_split_type splits by."},
    make_memory_kinds_hint(comm),
    make_asserted_memory_kinds_hint(comm),

    {win, "no_locks", flag, "false", "", unanimous, any_time, "No rank locks this rank's window."},
    {win, "accumulate_ordering", list, "rar,raw,war,waw", "rar|raw|war|waw", local, any_time,
     "The accumulate orderings that this rank relies on."},
    {win, "accumulate_ops", choice, "same_op_no_op", "same_op|same_op_no_op", unanimous, any_time,
     "The operations that may concurrently update one address."},
    {win, "mpi_accumulate_granularity", number, "0", "", equal, any_time,
     "Stored, but not used: an accumulate updates at most 16 KiB under one lock."},
    {win, "same_size", flag, "false", "", unanimous, at_creation, "All ranks pass the same size."},
    {win, "same_disp_unit", flag, "false", "", unanimous, at_creation,
     "All ranks pass the same displacement unit."},
    {win, "alloc_shared_noncontig", flag, "false", "", unanimous, at_creation,
     "The ranks' segments of a shared window need not be contiguous."},
    {win, "mpi_minimum_memory_alignment", number, "", "", local, at_creation,
     "The alignment of the memory that the window allocates, if more than 128 bytes."},
    {win, "coll_attach", flag, "false", "", equal, at_creation,
     "All ranks call MPI_Win_attach and MPI_Win_detach collectively, and exchange their rkeys "
     "there."},
    make_memory_kinds_hint(win),
    make_asserted_memory_kinds_hint(win),

    {file, "collective_buffering", flag, "true", "", equal, any_time,
     "Whether collective accesses may use two-phase I/O."},
    {file, "cb_nodes", number, "", "", equal, any_time,
     "The number of aggregator ranks in two-phase I/O."},
    {file, "cb_buffer_size", number, "", "", equal, any_time,
     "The size of each aggregator's buffer, in bytes."},
    {file, "file_perm", text, "", "", local, at_creation,
     "The permissions of a new file, in octal. Rank 0's value is used."},
    {file, "striping_factor", number, "", "", local, at_creation,
     "The number of storage targets of a new Lustre file. Rank 0's value is used."},
    {file, "striping_unit", number, "", "", local, at_creation,
     "The stripe size of a new Lustre file, in bytes. Rank 0's value is used."},
    {file, "filename", text, "", "", local, never, "The name that the file was opened by."},
    make_memory_kinds_hint(file),
    make_asserted_memory_kinds_hint(file),

    {session, "thread_level", choice, "MPI_THREAD_MULTIPLE",
     "MPI_THREAD_SINGLE|MPI_THREAD_FUNNELED|MPI_THREAD_SERIALIZED|MPI_THREAD_MULTIPLE", local,
     at_creation, "The thread support that the session needs."},
    {session, "mpi_memory_alloc_kinds", text, "mpi,system", "", local, at_creation,
     "The requested memory kinds. The supported ones are added to the default."},
};

}  // namespace

std::span<const Hint> get_all_hints() { return table; }

}  // namespace dunlin
