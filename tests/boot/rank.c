// Runs the scenario that argv[1] names. Rank 1 is the one that fails.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char* mode;

static int is_mode(const char* name) { return strcmp(mode, name) == 0; }

static void finalize(void) { MPI_Finalize(); }

static void spawn_children(char* self, char* child_mode, MPI_Info info) {
  MPI_Comm children;
  char* arguments[] = {child_mode, NULL};
  MPI_Comm_spawn(self, arguments, 2, info, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  MPI_Comm_disconnect(&children);
}

// Once both sides have disconnected, rank 0 of `failing_side` aborts, and the other side waits for
// its exit.
static void disconnect_and_fail(char** argv, int rank, const char* failing_side) {
  MPI_Comm intercomm;
  MPI_Comm_get_parent(&intercomm);
  const int is_failing = strcmp(failing_side, intercomm == MPI_COMM_NULL ? "parent" : "child") == 0;
  if (intercomm == MPI_COMM_NULL) {
    MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &intercomm,
                   MPI_ERRCODES_IGNORE);
  }
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, !is_failing ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, intercomm);
  MPI_Comm merged;
  MPI_Win window;
  MPI_Intercomm_merge(intercomm, is_failing, &merged);
  MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, merged, &window);
  MPI_Win_free(&window);
  is_mode("disconnect") ? MPI_Comm_disconnect(&merged) : MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&intercomm);
  MPI_Barrier(MPI_COMM_WORLD);
  if (is_failing && rank == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  while (!is_failing && kill(pid, 0) == 0) usleep(1000);
}

static void spawn_with_arguments(char* self, int count) {
  char** arguments = calloc(count + 1, sizeof *arguments);
  for (int i = 0; i < count; ++i) arguments[i] = i == 0 ? "count" : "word";
  MPI_Comm children;
  MPI_Comm_spawn(self, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                 MPI_ERRCODES_IGNORE);
  MPI_Comm_disconnect(&children);
  free(arguments);
}

// The first program starts, and the second cannot.
static void spawn_broken_and_abort(char* self, char* broken) {
  char* commands[] = {self, broken};
  const int ranks[] = {1, 1};
  const MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
  MPI_Comm children;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int code = MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, ranks, infos, 0,
                                           MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  MPI_Abort(MPI_COMM_WORLD, code == MPI_SUCCESS ? 1 : 7);
}

static void spawn_returning(char* self) {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_initial_errhandler", "MPI_ERRORS_RETURN");
  spawn_children(self, "invalid-argument", info);
  MPI_Info_free(&info);
}

// Each rank writes its cell once the previous one's has reached `output_path`.
static void write_rows(int rank, int size, const char* output_path) {
  for (int cell = rank; cell < 2 * size; cell += size) {
    for (struct stat output; stat(output_path, &output) == 0 && output.st_size < 2L * cell;) {
      usleep(1000);
    }
    printf("%d%c", rank, rank == size - 1 ? '\n' : ' ');
    fflush(stdout);
  }
  for (struct stat output; stat(output_path, &output) == 0 && output.st_size < 4L * size;) {
    usleep(1000);
  }
}

// Sends SIGTERM to `launcher` and waits for the forwarded signal, which this rank
// survives if `handles_signal`.
static void receive_sigterm(int rank, pid_t launcher, int handles_signal) {
  sigset_t signals;
  sigemptyset(&signals);
  if (handles_signal) sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) kill(launcher, SIGTERM);
  int received = 0;
  sigwait(&signals, &received);
}

int main(int argc, char** argv) {
  mode = argc > 1 ? argv[1] : "";
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);

  if (rank == 1) {
    if (is_mode("kill") || is_mode("abort") || is_mode("exit")) printf("final output\n");
    if (is_mode("kill")) raise(SIGKILL);
    if (is_mode("abort")) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    if (is_mode("exit")) exit(0);
    if (is_mode("system") && system(argv[0]) != 0) return 1;
    if (is_mode("fork")) {
      if (fork() == 0) exit(0);
      wait(NULL);
    }
  }
  if (is_mode("wait")) {
    printf("%d\n", (int)getpid());
    for (;;) pause();
  }
  if (is_mode("rows")) write_rows(rank, size, argv[2]);
  if (is_mode("orphan")) receive_sigterm(rank, getppid(), rank == 0);
  if (is_mode("checkpoint")) {
    receive_sigterm(rank, argc > 2 ? atoi(argv[2]) : getppid(), 1);
    sleep(2);
  }
  if (is_mode("spawn")) spawn_children(argv[0], argv[2], MPI_INFO_NULL);
  if (is_mode("spawn-arguments")) spawn_with_arguments(argv[0], atoi(argv[2]));
  if (is_mode("spawn-broken")) spawn_broken_and_abort(argv[0], argv[2]);
  if (is_mode("spawn-returning")) spawn_returning(argv[0]);
  if (is_mode("invalid-argument") && MPI_Comm_size(MPI_COMM_WORLD, NULL) != MPI_SUCCESS)
    puts("errors return");
  if (is_mode("count")) printf("%d arguments\n", argc - 1);
  if (is_mode("disconnect") || is_mode("disconnect-by-free"))
    disconnect_and_fail(argv, rank, argv[2]);
  for (int job = 0; is_mode("spawn-many") && job < 60; ++job)
    spawn_children(argv[0], "plain", MPI_INFO_NULL);

  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, sum %d\n", size, sum);
  MPI_Comm parent;
  MPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
  if (is_mode("atexit")) return atexit(finalize);
  MPI_Finalize();
  return is_mode("status") && rank == 1 ? 9 : 0;
}
