/* A profiling tool in C, which must see Fortran's calls too. */
#include <mpi.h>
#include <stddef.h>

static int barrier_count = 0;

int MPI_Barrier(MPI_Comm comm) {
  ++barrier_count;
  return PMPI_Barrier(comm);
}

static int attribute_call_count = 0;

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function* copy, MPI_Comm_delete_attr_function* erase,
                           int* keyval, void* state) {
  ++attribute_call_count;
  return PMPI_Comm_create_keyval(copy, erase, keyval, state);
}

int MPI_Comm_set_attr(MPI_Comm comm, int keyval, void* value) {
  ++attribute_call_count;
  return PMPI_Comm_set_attr(comm, keyval, value);
}

int MPI_Comm_get_attr(MPI_Comm comm, int keyval, void* value, int* flag) {
  ++attribute_call_count;
  return PMPI_Comm_get_attr(comm, keyval, value, flag);
}

static void (*after_wait)(void) = NULL;

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  const int code = PMPI_Wait(request, status);
  if (after_wait) after_wait();
  after_wait = NULL;
  return code;
}

void call_after_next_wait(void (*function)(void)) { after_wait = function; }
int get_attribute_call_count(void) { return attribute_call_count; }
int get_barrier_count(void) { return barrier_count; }
void wait_in_c(MPI_Request* request) { PMPI_Wait(request, MPI_STATUS_IGNORE); }
