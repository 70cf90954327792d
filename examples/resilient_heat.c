// Heat diffusion along a rod, which finishes with the right answer although ranks are killed.
//
//   mpiexec --with-ft ulfm -n 4 resilient_heat [KILL_COUNT]
//
// Each rank keeps a checkpoint of its own points and of its left neighbor's. After a failure, the
// survivors shrink their communicator and spawn replacements, which take over the ranks of the
// failed processes, and all return to the last checkpoint. Only the loss of two neighbors between
// checkpoints is fatal. The first KILL_COUNT ranks kill themselves, one after the other.

#include <math.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { point_count = 100, step_count = 1000, checkpoint_interval = 100 };

static const double pi = 3.14159265358979323846;
static const double diffusion = 0.4;  // stable below 0.5

typedef struct {
  int step;                        // -1 in a replacement that has no data yet
  double values[point_count + 2];  // with a halo value at each end
} State;

typedef struct {
  State own;
  State left;
} Checkpoint;

static int rank;
static int rank_count;

static double get_exact_value(int index, int step) {
  const double angle = pi / (rank_count * point_count + 1);
  return sin(angle * (rank * point_count + index)) *
         pow(1 - 2 * diffusion * (1 - cos(angle)), step);
}

static bool advance_step(MPI_Comm comm, State* state) {
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank + 1 < rank_count ? rank + 1 : MPI_PROC_NULL;
  double* values = state->values;
  if (MPI_Sendrecv(&values[1], 1, MPI_DOUBLE, left, 0, &values[point_count + 1], 1, MPI_DOUBLE,
                   right, 0, comm, MPI_STATUS_IGNORE) ||
      MPI_Sendrecv(&values[point_count], 1, MPI_DOUBLE, right, 0, &values[0], 1, MPI_DOUBLE, left,
                   0, comm, MPI_STATUS_IGNORE)) {
    return false;
  }
  const State old = *state;
  for (int i = 1; i <= point_count; ++i) {
    values[i] += diffusion * (old.values[i - 1] - 2 * old.values[i] + old.values[i + 1]);
  }
  ++state->step;
  return true;
}

// Sends `outgoing` by `distance` ranks around the ring.
static bool shift_state(MPI_Comm comm, int distance, const State* outgoing, State* incoming) {
  return MPI_Sendrecv(outgoing, sizeof(State), MPI_BYTE,
                      (rank + rank_count + distance) % rank_count, 1, incoming, sizeof(State),
                      MPI_BYTE, (rank + rank_count - distance) % rank_count, 1, comm,
                      MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

// Returns the same on all live ranks. The revocation interrupts those that wait for this one.
static bool agree_on_success(MPI_Comm comm, bool has_succeeded) {
  int flag = has_succeeded;
  if (!has_succeeded) MPIX_Comm_revoke(comm);
  return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

static bool restore_state(MPI_Comm comm, const Checkpoint* checkpoint, State* state) {
  if (!shift_state(comm, -1, &checkpoint->left, state)) return false;
  if (checkpoint->own.step >= 0) *state = checkpoint->own;
  if (state->step >= 0) return true;
  fprintf(stderr, "resilient_heat: both copies of the checkpoint of rank %d are lost\n", rank);
  MPI_Abort(comm, 1);
  return false;
}

// Collective over the survivors and the replacements. Returns MPI_COMM_NULL after another failure.
static MPI_Comm merge_groups(MPI_Comm inter) {
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Comm ordered = MPI_COMM_NULL;
  if (MPI_Intercomm_merge(inter, 0, &merged) == MPI_SUCCESS) {
    if (MPI_Comm_split(merged, 0, rank, &ordered) != MPI_SUCCESS) ordered = MPI_COMM_NULL;
    MPI_Comm_free(&merged);
  }
  return ordered;
}

static void send_failed_ranks(MPI_Comm broken, MPI_Comm survivors, MPI_Comm inter) {
  MPI_Group old_group, new_group;
  MPI_Comm_group(broken, &old_group);
  MPI_Comm_group(survivors, &new_group);
  for (int old_rank = 0, replacement = 0; old_rank < rank_count; ++old_rank) {
    int new_rank = 0;
    MPI_Group_translate_ranks(old_group, 1, &old_rank, new_group, &new_rank);
    if (new_rank == MPI_UNDEFINED) MPI_Send(&old_rank, 1, MPI_INT, replacement++, 0, inter);
  }
  MPI_Group_free(&old_group);
  MPI_Group_free(&new_group);
}

// The replacements join only at the barrier, once the survivors have agreed to keep them.
static void repair_comm(MPI_Comm* comm, const char* program) {
  for (bool is_repaired = false; !is_repaired;) {
    MPI_Comm survivors, inter, repaired = MPI_COMM_NULL;
    int survivor_rank = 0, survivor_count = 0;
    MPIX_Comm_shrink(*comm, &survivors);
    MPI_Comm_rank(survivors, &survivor_rank);
    MPI_Comm_size(survivors, &survivor_count);
    const bool has_spawned =
        MPI_Comm_spawn(program, MPI_ARGV_NULL, rank_count - survivor_count, MPI_INFO_NULL, 0,
                       survivors, &inter, MPI_ERRCODES_IGNORE) == MPI_SUCCESS;
    if (has_spawned) {
      if (survivor_rank == 0) send_failed_ranks(*comm, survivors, inter);
      repaired = merge_groups(inter);
      MPI_Comm_free(&inter);
    }
    is_repaired = agree_on_success(survivors, repaired != MPI_COMM_NULL);
    MPI_Comm_free(&survivors);
    if (is_repaired) {
      MPI_Comm_free(comm);
      *comm = repaired;
      MPI_Barrier(*comm);
    } else if (repaired != MPI_COMM_NULL) {
      MPIX_Comm_revoke(repaired);
      MPI_Comm_free(&repaired);
    }
  }
}

static MPI_Comm join_survivors(MPI_Comm parent) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
  if (MPI_Recv(&rank, 1, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE) == MPI_SUCCESS)
    comm = merge_groups(parent);
  if (comm == MPI_COMM_NULL || MPI_Barrier(comm) != MPI_SUCCESS) raise(SIGKILL);
  MPI_Comm_free(&parent);
  return comm;
}

static bool compute_max_error(MPI_Comm comm, const State* state, double* error) {
  *error = 0;
  for (int i = 1; i <= point_count; ++i)
    *error = fmax(*error, fabs(state->values[i] - get_exact_value(i, state->step)));
  return MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE, MPI_MAX, comm) == MPI_SUCCESS;
}

int main(int argc, char** argv) {
  MPI_Comm comm, parent;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_get_parent(&parent);
  if (parent == MPI_COMM_NULL) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  } else {
    comm = join_survivors(parent);
  }
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &rank_count);
  const int kill_step = argc > 1 && rank < atoi(argv[1]) ? 150 + 220 * rank : -1;

  Checkpoint checkpoint = {.own.step = parent == MPI_COMM_NULL ? 0 : -1, .left.step = -1};
  for (int i = 1; i <= point_count; ++i) checkpoint.own.values[i] = get_exact_value(i, 0);
  double error = 0;
  // After a start or a repair, the first checkpoint only restores the second copies.
  for (bool is_restoring = true; is_restoring || checkpoint.own.step < step_count;) {
    Checkpoint next = checkpoint;
    bool has_succeeded = !is_restoring || restore_state(comm, &checkpoint, &next.own);
    for (int i = 0; has_succeeded && !is_restoring && i < checkpoint_interval; ++i) {
      if (next.own.step == kill_step) raise(SIGKILL);
      has_succeeded = advance_step(comm, &next.own);
    }
    has_succeeded = has_succeeded && shift_state(comm, 1, &next.own, &next.left) &&
                    compute_max_error(comm, &next.own, &error);
    is_restoring = !agree_on_success(comm, has_succeeded);
    if (is_restoring) {
      repair_comm(&comm, argv[0]);
    } else {
      checkpoint = next;
    }
  }

  const bool is_correct = error < 1e-11;
  if (rank == 0)
    printf("resilient_heat: largest error %.1e after %d steps: %s\n", error, step_count,
           is_correct ? "correct" : "WRONG");
  MPI_Comm_free(&comm);
  MPI_Finalize();
  return is_correct ? 0 : 1;
}
