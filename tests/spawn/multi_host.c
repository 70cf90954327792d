// multi_host shared|private|undumpable HOST...
//
// Spawns two jobs of itself: one with a rank on each HOST, and one with a rank on the first HOST.
// Checks the shared-memory groups of the first two jobs, and then of all three, whose children know
// each other only through MPI_Intercomm_create. The mode says whether the parents are expected to
// share memory with other processes of their host; `undumpable` also makes them not dumpable.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "shared_window.h"

enum { max_process_count = 16, name_length = 96, block_length = 1 << 14 };

// Equal for the processes that are expected to share memory.
static char node_name[name_length];

static void check_condition(int condition, const char* description) {
  if (condition) return;
  fprintf(stderr, "on %s: expected %s\n", node_name, description);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check_shared_group(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  char names[max_process_count][name_length];
  MPI_Allgather(node_name, name_length, MPI_CHAR, names, name_length, MPI_CHAR, comm);
  MPI_Comm shared;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
  MPI_Group group;
  MPI_Group shared_group;
  MPI_Comm_group(comm, &group);
  MPI_Comm_group(shared, &shared_group);
  for (int rank = 0; rank < size; ++rank) {
    int shared_rank = 0;
    MPI_Group_translate_ranks(group, 1, &rank, shared_group, &shared_rank);
    check_condition((shared_rank != MPI_UNDEFINED) == (strcmp(names[rank], node_name) == 0),
                    "the shared group to consist of the processes of this node");
  }
  MPI_Group_free(&group);
  MPI_Group_free(&shared_group);
  check_condition(count_window_errors(shared, "false") == 0, "correct values in a shared window");
  MPI_Comm_free(&shared);
}

// Every pair exchanges a large message, and each rank accumulates into every rank's window.
static void check_all_pairs(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  static int block[block_length];
  for (int distance = 1; distance < size; ++distance) {
    const int source = (rank + size - distance) % size;
    block[block_length - 1] = rank;
    MPI_Sendrecv_replace(block, block_length, MPI_INT, (rank + distance) % size, 0, source, 0, comm,
                         MPI_STATUS_IGNORE);
    check_condition(block[block_length - 1] == source, "the source's rank in its message");
  }
  int* counter;
  MPI_Win window;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &counter, &window);
  *counter = 0;
  const int increment = 1;
  MPI_Win_fence(0, window);
  for (int target = 0; target < size; ++target) {
    MPI_Accumulate(&increment, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
  }
  MPI_Win_fence(0, window);
  check_condition(*counter == size, "one increment from each rank");
  MPI_Win_free(&window);
}

static MPI_Comm merge_and_check(MPI_Comm intercomm, int is_high) {
  MPI_Comm merged;
  MPI_Intercomm_merge(intercomm, is_high, &merged);
  check_shared_group(merged);
  check_all_pairs(merged);
  return merged;
}

static MPI_Comm spawn_children(char* program, char* role, char** hosts, int host_count) {
  char* child_arguments[] = {role, NULL};
  char* programs[max_process_count] = {0};
  char** arguments[max_process_count] = {0};
  int rank_counts[max_process_count] = {0};
  MPI_Info infos[max_process_count] = {0};
  for (int i = 0; i < host_count; ++i) {
    programs[i] = program;
    arguments[i] = child_arguments;
    rank_counts[i] = 1;
    MPI_Info_create(&infos[i]);
    MPI_Info_set(infos[i], "host", hosts[i]);
  }
  MPI_Comm children;
  MPI_Comm_spawn_multiple(host_count, programs, arguments, rank_counts, infos, 0, MPI_COMM_WORLD,
                          &children, MPI_ERRCODES_IGNORE);
  for (int i = 0; i < host_count; ++i) MPI_Info_free(&infos[i]);
  return children;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const char* mode = argv[1];
  const int is_undumpable = strcmp(mode, "undumpable") == 0;
  if (is_undumpable) prctl(PR_SET_DUMPABLE, 0);
  MPI_Init(NULL, NULL);
  if (is_undumpable || strcmp(mode, "private") == 0) {
    snprintf(node_name, sizeof node_name, "process %d", (int)getpid());
  } else {
    gethostname(node_name, sizeof node_name - 1);
  }

  MPI_Comm parents;
  MPI_Comm_get_parent(&parents);
  const int is_parent = parents == MPI_COMM_NULL;
  const int is_second_job = strcmp(mode, "second") == 0;
  MPI_Comm first_intercomm = is_second_job ? MPI_COMM_NULL : parents;
  MPI_Comm second_intercomm = is_second_job ? parents : MPI_COMM_NULL;
  if (is_parent) {
    first_intercomm = spawn_children(argv[0], "first", argv + 2, argc - 2);
    second_intercomm = spawn_children(argv[0], "second", argv + 2, 1);
  }
  MPI_Comm local = is_second_job ? MPI_COMM_WORLD : merge_and_check(first_intercomm, !is_parent);
  MPI_Comm intercomm;
  MPI_Intercomm_create(local, 0, second_intercomm, 0, 0, &intercomm);
  MPI_Comm all = merge_and_check(intercomm, is_second_job);

  MPI_Comm_disconnect(&all);
  MPI_Comm_disconnect(&intercomm);
  if (!is_second_job) {
    MPI_Comm_disconnect(&local);
    MPI_Comm_disconnect(&first_intercomm);
  }
  if (second_intercomm != MPI_COMM_NULL) MPI_Comm_disconnect(&second_intercomm);
  MPI_Finalize();
  return 0;
}
