// One operation of each family of calls, in portable MPI. Senders write their whole buffer before
// each operation and receivers verify the data, as programs do.
#include "families.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { stream_window = 32, partitions = 16 };

static int rank, rank_count, partner;  // the last of an odd number of ranks has MPI_PROC_NULL
static int bytes, double_count;
static unsigned char* memory;
static unsigned char *out, *in;  // odd sizes also get odd addresses
static unsigned char iteration;  // incremented by each operation

static MPI_Datatype strided;
static int *counts, *displacements;
static MPI_Comm ring;
static MPI_Win window;
static MPI_Aint target;
static MPI_Request persistent[4];
static MPI_Group origin_group, target_group;
static MPI_File file;

static void check_result(int condition) {
  if (condition) return;
  fprintf(stderr, "rank %d received wrong data\n", rank);
  MPI_Abort(WORLD, 1);
}

static void fill_bytes(size_t size) { memset(out, iteration, size); }
static void verify_bytes(const unsigned char* data, size_t size) {
  unsigned char differs = 0;
  for (size_t i = 0; i < size; i += 64) differs |= data[i] ^ iteration;
  check_result(!differs && data[size - 1] == iteration);
}
static void fill_doubles(size_t count) {
  const double value = iteration;
  for (size_t i = 0; i < count; ++i) ((double*)out)[i] = value;
}
static void verify_sums(int terms) {
  int wrong = 0;
  for (int i = 0; i < double_count; i += 8) wrong |= ((double*)in)[i] != terms * iteration;
  check_result(!wrong);
}
static int get_root(void) { return iteration % rank_count; }
static int get_next_rank(void) { return (rank + 1) % rank_count; }
static int get_previous_rank(void) { return (rank + rank_count - 1) % rank_count; }

// Each function is one operation.

// Partners alternate: one sends, and the other receives.
static void exchange_alternately(int (*send)(const void*, int, MPI_Datatype, int, int, MPI_Comm),
                                 void (*receive_message)(void)) {
  if (partner == MPI_PROC_NULL) return;
  if (rank % 2 == iteration % 2) {
    fill_bytes(bytes);
    send(out, bytes, MPI_BYTE, partner, 0, WORLD);
  } else {
    receive_message();
    verify_bytes(in, bytes);
  }
}

static void receive_message(void) {
  MPI_Recv(in, bytes, MPI_BYTE, partner, 0, WORLD, MPI_STATUS_IGNORE);
}

static void receive_by_probe(void) {
  MPI_Status status;
  int count = 0;
  MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
  MPI_Get_count(&status, MPI_BYTE, &count);
  MPI_Recv(in, count, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void receive_by_tests(void) {
  MPI_Request request;
  MPI_Irecv(in, bytes, MPI_BYTE, partner, 0, WORLD, &request);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void run_pingpong(void) { exchange_alternately(MPI_Send, receive_message); }
static void run_synchronous(void) { exchange_alternately(MPI_Ssend, receive_message); }
static void run_buffered(void) { exchange_alternately(MPI_Bsend, receive_message); }
static void run_probe(void) { exchange_alternately(MPI_Send, receive_by_probe); }
static void run_test(void) { exchange_alternately(MPI_Send, receive_by_tests); }

static void run_any_source(void) {
  if (rank != get_root()) {
    fill_bytes(bytes);
    MPI_Send(out, bytes, MPI_BYTE, get_root(), iteration, WORLD);
  }
  for (int others = rank_count - 1; rank == get_root() && others > 0; --others) {
    MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, iteration, WORLD, MPI_STATUS_IGNORE);
    verify_bytes(in, bytes);
  }
}

static void run_halo(void) {
  fill_bytes(2 * (size_t)bytes);
  MPI_Startall(4, persistent);
  MPI_Waitall(4, persistent, MPI_STATUSES_IGNORE);
  verify_bytes(in, 2 * (size_t)bytes);
}

static void run_stream(void) {
  MPI_Request requests[stream_window];
  if (partner == MPI_PROC_NULL) return;
  if (rank % 2 == 0) fill_bytes((size_t)stream_window * bytes);
  for (size_t i = 0; i < stream_window; ++i) {
    if (rank % 2 == 0) {
      MPI_Isend(out + i * bytes, bytes, MPI_BYTE, partner, 0, WORLD, &requests[i]);
    } else {
      MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, partner, 0, WORLD, &requests[i]);
    }
  }
  MPI_Waitall(stream_window, requests, MPI_STATUSES_IGNORE);
  if (rank % 2 == 1) verify_bytes(in, (size_t)stream_window * bytes);
  MPI_Sendrecv(out, 0, MPI_BYTE, partner, 1, in, 0, MPI_BYTE, partner, 1, WORLD, MPI_STATUS_IGNORE);
}

static void run_shift(void) {
  fill_bytes(bytes);
  MPI_Sendrecv(out, bytes, MPI_BYTE, get_next_rank(), 0, in, bytes, MPI_BYTE, get_previous_rank(),
               0, WORLD, MPI_STATUS_IGNORE);
  verify_bytes(in, bytes);
}

static void run_shift_strided(void) {
  fill_doubles(2 * (size_t)double_count);
  MPI_Sendrecv(out, 1, strided, get_next_rank(), 0, in, 1, strided, get_previous_rank(), 0, WORLD,
               MPI_STATUS_IGNORE);
  verify_sums(1);
}

static void run_pack(void) {
  int position = 0;
  fill_doubles(2 * (size_t)double_count);
  MPI_Pack(out, 1, strided, in, 8 * double_count, &position, WORLD);
  verify_sums(1);
}

static void run_make_type(void) {
  MPI_Datatype type;
  MPI_Type_vector(100, 1 + iteration % 4, 16, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  MPI_Type_free(&type);
}

static void run_partitioned(void) {
  if (partner == MPI_PROC_NULL) return;
  const size_t partition_bytes = bytes / partitions;
  MPI_Start(persistent);
  for (int i = 0; rank % 2 == 0 && i < partitions; ++i) {
    memset(out + i * partition_bytes, iteration, partition_bytes);
    MPI_Pready(i, persistent[0]);
  }
  MPI_Wait(persistent, MPI_STATUS_IGNORE);
  if (rank % 2 == 1) verify_bytes(in, partitions * partition_bytes);
}

static void run_barrier(void) { MPI_Barrier(WORLD); }

static void run_bcast(void) {
  if (rank == get_root()) fill_bytes(bytes);
  MPI_Bcast(out, bytes, MPI_BYTE, get_root(), WORLD);
  verify_bytes(out, bytes);
}

static void run_gather(void) {
  fill_bytes(bytes);
  MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, get_root(), WORLD);
  if (rank == get_root()) verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_scatter(void) {
  if (rank == get_root()) fill_bytes((size_t)rank_count * bytes);
  MPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, get_root(), WORLD);
  verify_bytes(in, bytes);
}

static void run_allgather(void) {
  fill_bytes(bytes);
  MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
  verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_alltoall(void) {
  fill_bytes((size_t)rank_count * bytes);
  MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
  verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_gatherv(void) {
  fill_bytes(bytes);
  MPI_Gatherv(out, bytes, MPI_BYTE, in, counts, displacements, MPI_BYTE, get_root(), WORLD);
  if (rank == get_root()) verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_scatterv(void) {
  if (rank == get_root()) fill_bytes((size_t)rank_count * bytes);
  MPI_Scatterv(out, counts, displacements, MPI_BYTE, in, bytes, MPI_BYTE, get_root(), WORLD);
  verify_bytes(in, bytes);
}

static void run_allgatherv(void) {
  fill_bytes(bytes);
  MPI_Allgatherv(out, bytes, MPI_BYTE, in, counts, displacements, MPI_BYTE, WORLD);
  verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_alltoallv(void) {
  fill_bytes((size_t)rank_count * bytes);
  MPI_Alltoallv(out, counts, displacements, MPI_BYTE, in, counts, displacements, MPI_BYTE, WORLD);
  verify_bytes(in, (size_t)rank_count * bytes);
}

static void run_neighbors(void) {
  fill_bytes(bytes);
  MPI_Neighbor_allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ring);
  verify_bytes(in, 2 * (size_t)bytes);
}

static void run_reduce(void) {
  fill_doubles(double_count);
  MPI_Reduce(out, in, double_count, MPI_DOUBLE, MPI_SUM, get_root(), WORLD);
  if (rank == get_root()) verify_sums(rank_count);
}

static void run_allreduce(void) {
  fill_doubles(double_count);
  MPI_Allreduce(out, in, double_count, MPI_DOUBLE, MPI_SUM, WORLD);
  verify_sums(rank_count);
}

static void run_iallreduce(void) {
  MPI_Request request;
  fill_doubles(double_count);
  MPI_Iallreduce(out, in, double_count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  verify_sums(rank_count);
}

static void run_reduce_scatter(void) {
  fill_doubles((size_t)rank_count * double_count);
  MPI_Reduce_scatter_block(out, in, double_count, MPI_DOUBLE, MPI_SUM, WORLD);
  verify_sums(rank_count);
}

static void run_scan(void) {
  fill_doubles(double_count);
  MPI_Scan(out, in, double_count, MPI_DOUBLE, MPI_SUM, WORLD);
  verify_sums(rank + 1);
}

static void run_split(void) {
  MPI_Comm half;
  MPI_Comm_split(WORLD, rank % 2, rank, &half);
  MPI_Barrier(half);
  MPI_Comm_free(&half);
}

// A round trip, so that it can be checked: rank 0 puts to rank 1, and gets the data back.
static void run_put_get(void) {
  if (rank != 0) return;
  fill_bytes(bytes);
  MPI_Put(out, bytes, MPI_BYTE, 1, target, bytes, MPI_BYTE, window);
  MPI_Win_flush(1, window);
  MPI_Get(in, bytes, MPI_BYTE, 1, target, bytes, MPI_BYTE, window);
  MPI_Win_flush(1, window);
  verify_bytes(in, bytes);
}

// Iterations alternate between the window's halves, so that one is read while the other is written.
static void run_put_fence(void) {
  const MPI_Aint half = (MPI_Aint)(iteration % 2) * bytes;
  fill_bytes(bytes);
  MPI_Put(out, bytes, MPI_BYTE, get_next_rank(), half, bytes, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  verify_bytes(in + half, bytes);
}

static void run_put_post_start(void) {
  fill_bytes(bytes);
  MPI_Win_post(origin_group, 0, window);
  MPI_Win_start(target_group, 0, window);
  MPI_Put(out, bytes, MPI_BYTE, get_next_rank(), 0, bytes, MPI_BYTE, window);
  MPI_Win_complete(window);
  MPI_Win_wait(window);
  verify_bytes(in, bytes);
}

// All ranks contend for rank 0's memory.
static void run_lock_accumulate(void) {
  fill_doubles(double_count);
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  MPI_Accumulate(out, double_count, MPI_DOUBLE, 0, 0, double_count, MPI_DOUBLE, MPI_SUM, window);
  MPI_Win_unlock(0, window);
}

static void run_make_window(void) {
  void* base = NULL;
  MPI_Win_allocate(4096, 1, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_free(&window);
}

static void run_write_read(void) {
  const MPI_Offset offset = (MPI_Offset)rank * bytes;
  fill_bytes(bytes);
  MPI_File_write_at_all(file, offset, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_read_at_all(file, offset, in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
  verify_bytes(in, bytes);
}

// Each function creates a family's resources if `is_setup`, and else frees them.

static void manage_type(int is_setup) {
  if (!is_setup) {
    MPI_Type_free(&strided);
    return;
  }
  MPI_Type_vector(double_count, 1, 2, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
}

static void manage_bsend_buffer(int is_setup) {
  void* buffer = NULL;
  int size = 2 * (bytes + MPI_BSEND_OVERHEAD);
  if (is_setup) {
    MPI_Buffer_attach(malloc(size), size);
    return;
  }
  MPI_Buffer_detach(&buffer, &size);
  free(buffer);
}

static void manage_halo_requests(int is_setup) {
  for (int side = 0; side < 2; ++side) {
    MPI_Request* pair = persistent + 2 * side;
    const int from = side ? get_next_rank() : get_previous_rank(),
              to = side ? get_previous_rank() : get_next_rank();
    if (is_setup) {
      MPI_Recv_init(in + side * bytes, bytes, MPI_BYTE, from, side, WORLD, pair);
      MPI_Send_init(out + side * bytes, bytes, MPI_BYTE, to, side, WORLD, pair + 1);
    } else {
      MPI_Request_free(pair);
      MPI_Request_free(pair + 1);
    }
  }
}

static void manage_partitioned_request(int is_setup) {
  const int partition_bytes = bytes / partitions;
  if (partner == MPI_PROC_NULL) return;
  if (!is_setup) {
    MPI_Request_free(persistent);
  } else if (rank % 2 == 0) {
    MPI_Psend_init(out, partitions, partition_bytes, MPI_BYTE, partner, 0, WORLD, MPI_INFO_NULL,
                   persistent);
  } else {
    MPI_Precv_init(in, partitions, partition_bytes, MPI_BYTE, partner, 0, WORLD, MPI_INFO_NULL,
                   persistent);
  }
}

static void manage_ring(int is_setup) {
  const int periodic = 1;
  is_setup ? MPI_Cart_create(WORLD, 1, &rank_count, &periodic, 0, &ring) : MPI_Comm_free(&ring);
}

static void manage_counts(int is_setup) {
  if (!is_setup) {
    free(counts);
    return;
  }
  counts = malloc(2 * sizeof(int) * rank_count);
  displacements = counts + rank_count;
  for (int i = 0; i < rank_count; ++i) counts[i] = bytes, displacements[i] = i * bytes;
}

static void manage_fence_window(int is_setup) {
  if (!is_setup) {
    MPI_Win_free(&window);
    return;
  }
  MPI_Win_create(in, 2 * (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
}

static void manage_pscw_window(int is_setup) {
  const int neighbors[] = {get_previous_rank(), get_next_rank()};
  MPI_Group all;
  if (!is_setup) {
    MPI_Group_free(&origin_group);
    MPI_Group_free(&target_group);
    MPI_Win_free(&window);
    return;
  }
  MPI_Win_create(in, bytes, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_get_group(window, &all);
  MPI_Group_incl(all, 1, neighbors, &origin_group);
  MPI_Group_incl(all, 1, neighbors + 1, &target_group);
  MPI_Group_free(&all);
}

static void manage_allocated_window(int is_setup) {
  void* base = NULL;
  if (!is_setup) {
    MPI_Win_free(&window);
    return;
  }
  MPI_Win_allocate(8 * (MPI_Aint)double_count, 1, MPI_INFO_NULL, WORLD, &base, &window);
  memset(base, 0, 8 * (size_t)double_count);
}

static void manage_locked_window(int is_setup) {
  target = 0;
  if (!is_setup) MPI_Win_unlock_all(window);
  manage_allocated_window(is_setup);
  if (is_setup) MPI_Win_lock_all(0, window);
}

static void manage_dynamic_window(int is_setup) {
  if (is_setup) {
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, in, bytes);
    MPI_Get_address(in, &target);
    MPI_Bcast(&target, 1, MPI_AINT, 1, WORLD);
    MPI_Win_lock_all(0, window);
  } else {
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    MPI_Win_detach(window, in);
    MPI_Win_free(&window);
  }
}

static void manage_file(int is_setup) {
  const int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
  char path[64];
  if (!is_setup) {
    MPI_File_close(&file);
    return;
  }
  snprintf(path, sizeof path, "/tmp/calls-%d", (int)getpid());
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
  check_result(MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
}

static const struct Family {
  const char* name;
  void (*operation)(void);
  void (*manage_resources)(int is_setup);
  int uses_doubles;
} families[] = {
    {"pingpong", run_pingpong},
    {"synchronous", run_synchronous},
    {"buffered", run_buffered, manage_bsend_buffer},
    {"probe", run_probe},
    {"test", run_test},
    {"any_source", run_any_source},
    {"stream", run_stream},
    {"halo", run_halo, manage_halo_requests},
    {"shift", run_shift},
    {"shift_strided", run_shift_strided, manage_type, 1},
    {"pack", run_pack, manage_type, 1},
    {"make_type", run_make_type},
    {"partitioned", run_partitioned, manage_partitioned_request},
    {"barrier", run_barrier},
    {"bcast", run_bcast},
    {"gather", run_gather},
    {"scatter", run_scatter},
    {"allgather", run_allgather},
    {"alltoall", run_alltoall},
    {"gatherv", run_gatherv, manage_counts},
    {"scatterv", run_scatterv, manage_counts},
    {"allgatherv", run_allgatherv, manage_counts},
    {"alltoallv", run_alltoallv, manage_counts},
    {"neighbors", run_neighbors, manage_ring},
    {"reduce", run_reduce, NULL, 1},
    {"allreduce", run_allreduce, NULL, 1},
    {"iallreduce", run_iallreduce, NULL, 1},
    {"reduce_scatter", run_reduce_scatter, NULL, 1},
    {"scan", run_scan, NULL, 1},
    {"split", run_split},
    {"put_fence", run_put_fence, manage_fence_window},
    {"put_post_start", run_put_post_start, manage_pscw_window},
    {"put_get", run_put_get, manage_locked_window},
    {"put_get_dynamic", run_put_get, manage_dynamic_window},
    {"lock_accumulate", run_lock_accumulate, manage_allocated_window, 1},
    {"make_window", run_make_window},
    {"write_read", run_write_read, manage_file},
};

static const struct Family* parse_point(const char* point) {
  for (size_t i = 0; i < sizeof families / sizeof *families; ++i) {
    const size_t length = strlen(families[i].name);
    if (strncmp(point, families[i].name, length) != 0 || point[length] != ':') continue;
    bytes = atoi(point + length + 1);
    if (bytes >= (families[i].operation == run_partitioned ? partitions : 1)) return &families[i];
  }
  return NULL;
}

const struct Family* begin_point(const char* point) {
  const struct Family* family = parse_point(point);
  if (!family) return NULL;
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &rank_count);
  partner = (rank ^ 1) < rank_count ? rank ^ 1 : MPI_PROC_NULL;
  double_count = (bytes + 7) / 8;

  const size_t blocks = family->operation == run_stream ? stream_window : rank_count;
  const size_t capacity = blocks * (bytes + sizeof(double)) + 1;
  memory = malloc(2 * (capacity + 63));
  check_result(memory != NULL);
  memset(memory, 1,
         2 * (capacity + 63));  // or a rank's first call as the root would time page faults
  out = memory + (family->uses_doubles ? 0 : bytes % 2);
  in = out + (capacity + 63) / 64 * 64;
  if (family->manage_resources) family->manage_resources(1);
  return family;
}

void run_operations(const struct Family* family, long iteration_count) {
  for (long i = 0; i < iteration_count; ++i, ++iteration) family->operation();
}

void end_point(const struct Family* family) {
  if (family->manage_resources) family->manage_resources(0);
  free(memory);
}
