// Programs that deadlock, only appear to deadlock, or generate report data: `scenarios NAME`.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank;
static int size;
static int value;

// Sleeps long enough for a false deadlock detection to trigger.
static void sleep_past_detection(void) {
  for (struct timespec remaining = {3, 0}; nanosleep(&remaining, &remaining) != 0;) {
  }
}

static void run_ring(void) {
  printf("unflushed output of rank %d\n", rank);
  MPI_Recv(&value, 1, MPI_INT, (rank + 1) % size, 7, WORLD, IGNORE);
}

static void run_wrong_tag(void) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  MPI_Comm_set_name(reversed, "halo");
  if (rank == 0) MPI_Probe(0, 7, reversed, IGNORE);
  if (rank == size - 1) MPI_Send(&value, 1, MPI_INT, size - 1, 8, reversed);
}

static void run_head_to_head(void) {
  static char large[1 << 20];
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(large, sizeof large, MPI_CHAR, !rank, 3, WORLD, &request);
  MPI_Wait(&request, IGNORE);
}

static void run_missing_participant(void) {
  if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 3, WORLD, IGNORE);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
}

static void run_crossed_locks(void) {
  void* base = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(1, 1, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  MPI_Barrier(WORLD);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, window);
}

static void run_unready_partition(void) {
  static int data[1 << 20];
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Psend_init(data, 2, 1 << 19, MPI_INT, 1, 5, WORLD, MPI_INFO_NULL, &request);
  if (rank == 1) MPI_Precv_init(data, 2, 1 << 19, MPI_INT, 0, 5, WORLD, MPI_INFO_NULL, &request);
  MPI_Start(&request);
  if (rank == 0) MPI_Pready(0, request);
  MPI_Wait(&request, IGNORE);
}

static void* receive_from_self(void* unused) {
  int received = 0;
  MPI_Recv(&received, 1, MPI_INT, rank, 0, WORLD, IGNORE);
  return unused;
}

static void run_threads_deadlocked(void) {
  pthread_t thread = 0;
  pthread_create(&thread, NULL, receive_from_self, NULL);
  run_ring();
}

static void run_threads_slow(void) {
  pthread_t thread = 0;
  pthread_create(&thread, NULL, receive_from_self, NULL);
  sleep_past_detection();
  MPI_Send(&value, 1, MPI_INT, rank, 0, WORLD);
  pthread_join(thread, NULL);
}

static void* exit_after_timeout(void* unused) {
  sleep(4);
  puts("the timer thread has run");
  exit(3);
  return unused;
}

// All ranks are blocked, but a thread outside MPI can still run.
static void run_deadlock_with_timer_thread(void) {
  pthread_t thread = 0;
  if (rank == 1) pthread_create(&thread, NULL, exit_after_timeout, NULL);
  run_ring();
}

static void run_slow_rank(void) {
  if (rank == 1) sleep_past_detection();
  MPI_Barrier(WORLD);
}

// Every rank is inside a wait, but one of them is stopped with a message in its queue.
static void run_stopped_rank(void) {
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
  if (rank == 1) {
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    return;
  }
  usleep(1500000);
  kill(pid, SIGSTOP);
  if (fork() == 0) {
    sleep_past_detection();
    _exit(kill(pid, SIGCONT));
  }
  MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
  MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, IGNORE);
}

// Rank 0 blocks, rank 1 polls and rank 2 computes, while rank 2 sends `signal` to the launcher.
static void block_poll_and_compute(int signal) {
  MPI_Barrier(WORLD);
  if (rank == 0) MPI_Recv(&value, 1, MPI_INT, 2, 4, WORLD, IGNORE);
  if (rank == 1) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, 2, 5, WORLD, &request);
    for (int done = 0; !done; usleep(50)) MPI_Test(&request, &done, IGNORE);
  }
  if (rank != 2) return;
  usleep(500000);
  kill(getppid(), signal);
  sleep_past_detection();
  if (signal == 0) pause();
  for (int to = 0; to < 2; to++) MPI_Send(&value, 1, MPI_INT, to, 4 + to, WORLD);
}
static void run_signaled(void) { block_poll_and_compute(SIGUSR1); }
static void run_endless(void) { block_poll_and_compute(0); }

static void* sleep_forever(void* unused) {
  for (;;) pause();
  return unused;
}

// Both ranks poll for two messages and sleep between polls; each has a thread that never calls MPI.
static void run_threads_polling(void) {
  pthread_t thread = 0;
  pthread_create(&thread, NULL, sleep_forever, NULL);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, !rank, 5, WORLD, &request);
  MPI_Send(&rank, 1, MPI_INT, !rank, 9, WORLD);
  for (int done = 0, iteration = 0; !done; usleep(rank == 0 ? 20000 : 300000)) {
    MPI_Iprobe(!rank, 6, WORLD, &done, IGNORE);
    MPI_Test(&request, &done, IGNORE);
    if (rank == 0 && ++iteration == 50) kill(getppid(), SIGUSR1);
  }
}

// Each rank takes part in four collectives of 64 to 127 bytes, and makes three one-sided calls.
static void run_message_sizes(void) {
  static char out[2][100];
  static char in[2][100];
  const int counts[] = {70, 10};
  const int starts[] = {0, 100};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Alltoall(out, 100, MPI_CHAR, in, 100, MPI_CHAR, WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, starts, MPI_CHAR, WORLD);
  MPI_Bcast_init(out, 25, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
  for (int round = 0; round < 2; round++) {
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
  }
  MPI_Request_free(&request);

  void* base = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(256, 1, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 100, MPI_CHAR, !rank, 0, 100, MPI_CHAR, window);
  MPI_Put(out, 100, MPI_CHAR, MPI_PROC_NULL, 0, 100, MPI_CHAR, window);
  MPI_Get(in, 20, MPI_INT, !rank, 128, 20, MPI_INT, window);
  MPI_Fetch_and_op(&rank, &value, MPI_INT, !rank, 252, MPI_REPLACE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void run_freed_with_unreceived(void) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Send(&value, 1, MPI_INT, !rank, 0, copy);
  MPI_Probe(!rank, 0, copy, IGNORE);
  MPI_Comm_free(&copy);
}

static void run_profiled(void) {
  static char data[5000];
  MPI_Request unfinished = MPI_REQUEST_NULL;
  for (int i = 0; i < 3; i++) {
    if (rank == 1) usleep(100000);
    if (rank == 1) MPI_Send(data, sizeof data, MPI_CHAR, 0, 0, WORLD);
    if (rank == 0) MPI_Recv(data, sizeof data, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
  }
  if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 11, WORLD);
  if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, 1, 12, WORLD, &unfinished);
  MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, WORLD);
}

// Rank 0 stays outside MPI for much longer than its receive takes.
static void run_overlapped(void) {
  static char data[1 << 20];
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(data, sizeof data, MPI_CHAR, 1, 0, WORLD, &request);
  if (rank == 1) MPI_Isend(data, sizeof data, MPI_CHAR, 0, 0, WORLD, &request);
  if (rank == 0) usleep(200000);
  MPI_Wait(&request, IGNORE);
}

// The ranks deadlock while their progress threads have a receive to watch.
static void run_watched_receive(void) {
  static char data[1 << 20];
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(data, sizeof data, MPI_CHAR, 1 - rank, 1, WORLD, &request);
  usleep(20000);
  if (rank == 0) MPI_Barrier(WORLD);
  MPI_Wait(&request, IGNORE);
}

// Each rank takes part in five small allreduces, in all three forms, and in a large one. Rank 0
// sends three small messages and a large one to rank 1, and one message to itself.
static void run_size_sweep(void) {
  static int data[1 << 20];
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Allreduce(MPI_IN_PLACE, data, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, data, 16, MPI_INT, MPI_SUM, WORLD);
  MPI_Iallreduce(MPI_IN_PLACE, data, 4, MPI_INT, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, IGNORE);
  MPI_Allreduce_init(MPI_IN_PLACE, data, 8, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  for (int round = 0; round < 2; round++) {
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
  }
  MPI_Request_free(&request);
  MPI_Allreduce(MPI_IN_PLACE, data, 1 << 18, MPI_INT, MPI_SUM, WORLD);

  const int counts[] = {2, 25, 256, 1 << 20};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    if (rank == 0) MPI_Send(data, counts[i], MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(data, counts[i], MPI_INT, 0, 0, WORLD, IGNORE);
  }
  if (rank == 0) MPI_Sendrecv(data, 1, MPI_INT, 0, 0, &value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void run_ring_beside_idle_thread(void) {
  pthread_t thread = {};
  pthread_create(&thread, NULL, sleep_forever, NULL);
  run_ring();
}

static void run_polling_ring(void) {
  for (int flag = 0; !flag; usleep(1000)) MPI_Iprobe((rank + 1) % size, 7, WORLD, &flag, IGNORE);
}

// Polls without success for longer than a possible deadlock takes, but communicates meanwhile.
static void run_polls_between_collectives(void) {
  for (int round = 0; round < 700; ++round, usleep(10000)) {
    MPI_Iprobe(MPI_ANY_SOURCE, 7, WORLD, &value, IGNORE);
    MPI_Barrier(WORLD);
  }
}

static void store_through_null_pointer(void) {
  int* volatile pointer = NULL;
  *pointer = 1;  // NOLINT(clang-analyzer-core.NullDereference)
}

static void run_crash(void) {
  MPI_Barrier(WORLD);
  if (rank > 0) store_through_null_pointer();
}

static void exit_from_handler(int number) { _exit(number == SIGSEGV ? 42 : 1); }

static void run_bad_rank(void) {
  MPI_Barrier(WORLD);
  MPI_Send(&value, 1, MPI_INT, 99, 0, WORLD);
}

static void run_abort(void) {
  MPI_Barrier(WORLD);
  if (rank == 1) MPI_Abort(WORLD, 7);
}

// A ring exchange on a communicator whose name is markup, and a file.
static void run_exchange(void) {
  static int data[2][256];
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_File file = MPI_FILE_NULL;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_set_name(comm, "</script><b>\"halo\"");
  for (int round = 0; round < 3; ++round) {
    MPI_Irecv(data[0], 256, MPI_INT, (rank + size - 1) % size, 0, comm, &requests[0]);
    MPI_Isend(data[1], 256, MPI_INT, (rank + 1) % size, 0, comm, &requests[1]);
    MPI_Waitall(2, requests, statuses);
  }
  MPI_File_open(comm, "exchange.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof data[0], data[0], 256, MPI_INT, IGNORE);
  MPI_File_close(&file);
  MPI_Comm_free(&comm);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {
      {"ring", run_ring},
      {"wrong_tag", run_wrong_tag},
      {"head_to_head", run_head_to_head},
      {"missing_participant", run_missing_participant},
      {"crossed_locks", run_crossed_locks},
      {"unready_partition", run_unready_partition},
      {"threads_deadlocked", run_threads_deadlocked},
      {"threads_slow", run_threads_slow},
      {"deadlock_with_timer_thread", run_deadlock_with_timer_thread},
      {"slow_rank", run_slow_rank},
      {"stopped_rank", run_stopped_rank},
      {"signaled", run_signaled},
      {"endless", run_endless},
      {"threads_polling", run_threads_polling},
      {"freed_with_unreceived", run_freed_with_unreceived},
      {"message_sizes", run_message_sizes},
      {"overlapped", run_overlapped},
      {"profiled", run_profiled},
      {"watched_receive", run_watched_receive},
      {"size_sweep", run_size_sweep},
      {"threads_idle", run_ring_beside_idle_thread},
      {"polling_ring", run_polling_ring},
      {"polls_between_collectives", run_polls_between_collectives},
      {"crash", run_crash},
      {"handled_crash", run_crash},
      {"bad_rank", run_bad_rank},
      {"abort", run_abort},
      {"exchange", run_exchange},
  };
  const char* name = argv[argc - 1];
  int provided = 0;
  if (strstr(name, "handled")) signal(SIGSEGV, exit_from_handler);
  MPI_Init_thread(&argc, &argv, strstr(name, "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(name, scenarios[i].name) == 0) scenarios[i].run();
  }
  return MPI_Finalize();
}
