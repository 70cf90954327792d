#include "base/settings.hpp"

namespace dunlin {
namespace {

using enum Setting::Type;

constexpr Setting table[] = {
    {"DUNLIN_COLL_ALGORITHM", text, "", "",
     "Forces collective algorithms, as a comma-separated list of collective:algorithm, such as "
     "allreduce:ring. Must be the same on all ranks."},

    {"DUNLIN_CONNECT_TIMEOUT", number, "180", "",
     "Timeout in seconds for MPI_Comm_connect, unless its info argument sets one."},

    {"DUNLIN_COPY", choice, "auto", "auto|ring|direct",
     "The copy method for large messages within a host: whichever measures faster (auto), "
     "copy-in/copy-out through shared memory (ring), or a single copy (direct)."},

    {"DUNLIN_CUDA", choice, "auto", "auto|off",
     "Whether calls accept CUDA device buffers: if the host has a CUDA driver (auto), or not "
     "(off), "
     "which saves a query of each buffer."},

    {"DUNLIN_DEADLINE", text, "", "",
     "The time, in milliseconds since 1970, at which each waiting rank prints what it waits for. "
     "mpiexec --timeout sets it."},

    {"DUNLIN_DEADLOCK", choice, "abort", "abort|print|ignore",
     "The action on a detected deadlock: print the wait table and abort the job, only print the "
     "table so that a debugger can attach, or do nothing."},

    {"DUNLIN_FAULT_TOLERANCE", flag, "0", "",
     "Lets the job continue when a rank dies, so that the program can recover with the ULFM calls. "
     "mpiexec --with-ft ulfm sets it."},

    {"DUNLIN_HIERARCHY", text, "auto", "",
     "The hierarchy levels that collectives use within a host: auto, flat, or a list such as "
     "l3,numa,package."},

    {"DUNLIN_INITIAL_ERRHANDLER", choice, "mpi_errors_are_fatal",
     "mpi_errors_are_fatal|mpi_errors_abort|mpi_errors_return",
     "The error handler before MPI_Init, and the initial error handler of MPI_COMM_WORLD and "
     "MPI_COMM_SELF."},

    {"DUNLIN_MEMORY_ALLOC_KINDS", text, "", "",
     "The memory allocation kinds that the program requests, as in mpi_memory_alloc_kinds."},

    {"DUNLIN_NETWORK_ENDPOINTS", choice, "auto", "auto|shared|per_vci",
     "When a VCI gets a network endpoint of its own: once threads communicate concurrently (auto), "
     "never (shared), or on first use (per_vci)."},

    {"DUNLIN_NETWORK_PORTS", flag, "0", "",
     "Lets other hosts and users connect to the ports that a single-host job opens with "
     "MPI_Open_port."},

    {"DUNLIN_NETWORK_RENDEZVOUS", choice, "auto", "auto|rma",
     "How large messages cross nodes: as tagged sends on efa and by RMA elsewhere (auto), or "
     "always by RMA (rma). It must be the same on all ranks."},

    {"DUNLIN_NETWORK_TCP", choice, "auto", "auto|libfabric",
     "Which provider carries TCP: the built-in one unless a variable configures libfabric's "
     "(auto), or libfabric's. It must be the same on all ranks."},

    {"DUNLIN_NETWORK_TIMEOUT", number, "0", "",
     "Timeout in seconds after which an unresponsive host aborts the job. With 0, an unresponsive "
     "host only causes a warning."},

    {"DUNLIN_NICS", text, "", "",
     "The NICs that ranks may use, as a shell pattern such as mlx5_* or @(eth0|eth1). By "
     "default, the fastest."},

    {"DUNLIN_NIC_CLAIMS", choice, "user", "user|job",
     "Whether NICs are balanced over all of the user's jobs on a host, or only within this job, "
     "which makes the assignment reproducible."},

    {"DUNLIN_PROGRESS", choice, "auto", "auto|off",
     "Whether nonblocking operations advance while the program computes (auto), or only in MPI "
     "calls (off)."},

    {"DUNLIN_RANKS_PER_NODE", number, "0", "",
     "Splits each host into nodes of this many ranks, which communicate through libfabric. 0 "
     "means one node for each host."},

    {"DUNLIN_REDIRECT", flag, "1", "",
     "Lets mpiexec replace the MPI library that a prebuilt program is linked against with "
     "Dunlin's."},

    {"DUNLIN_REORDER", choice, "auto", "auto|nodes|off",
     "What a topology constructor does if reorder is true: keeps neighbors within nodes and NUMA "
     "domains (auto), only within nodes (nodes), or keeps the order (off). It must be the same on "
     "all ranks."},

    {"DUNLIN_REPORT", flag, "0", "", "Prints the report of mpiexec --report when the job ends."},

    {"DUNLIN_REPORT_FILE", text, "", "",
     "Writes that report to this file instead, as JSON or HTML if its name ends in .json or "
     ".html."},

    {"DUNLIN_RMA", choice, "auto", "auto|messages",
     "The path of one-sided operations: the fastest available (auto), or always active messages "
     "that the target executes (messages)."},

    {"DUNLIN_SIGNAL", choice, "USR1", "USR1|USR2|none",
     "The signal on which each rank prints what it waits for, unless the program handles it."},

    {"DUNLIN_TASK_FARM", flag, "0", "",
     "Lets each task run as a singleton job, under a launcher that provides neither PMI nor PMIx, "
     "or under mpiexec with another MPI library."},

    {"DUNLIN_TRACE", text, "", "", "The file to write a timeline of MPI calls to, for Perfetto."},

    {"DUNLIN_XPMEM", text, "auto", "",
     "Whether ranks map each other's buffers through XPMEM: auto (if /dev/xpmem exists), off, or "
     "the path of the library."},
};

}  // namespace

std::span<const Setting> get_all_settings() { return table; }

}  // namespace dunlin
