// The predefined callbacks and MPI_F_sync_reg, under the names of every ABI.
#include "abi/fortran/arguments.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

void mpi_dup_fn_(int* /*object*/, int* /*keyval*/, int* /*state*/, const int* in, int* out,
                 int* flag, int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}

void mpi_comm_dup_fn_(int* /*object*/, int* /*keyval*/, MPI_Aint* /*state*/, const MPI_Aint* in,
                      MPI_Aint* out, int* flag, int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}

void mpi_null_copy_fn_(int* /*object*/, int* /*keyval*/, void* /*state*/, void* /*in*/,
                       void* /*out*/, int* flag, int* ierror) {
  *flag = 0;
  *ierror = MPI_SUCCESS;
}

void mpi_null_delete_fn_(int* /*object*/, int* /*keyval*/, void* /*value*/, void* /*state*/,
                         int* ierror) {
  *ierror = MPI_SUCCESS;
}

// Only its address matters.
void mpi_conversion_fn_null_() {}

// The call itself is what makes the compiler store the buffer and load it again.
void mpi_f_sync_reg_(void* /*buffer*/) {}
}
#pragma GCC visibility pop

#define DUNLIN_CALLBACK(name, target)                       \
  DUNLIN_ALIAS(__mpi_f08_callbacks_MOD_mpi_##name, target); \
  DUNLIN_ALIAS(pmpi_##name##_, target)
#define DUNLIN_CALLBACKS(kind)                                 \
  DUNLIN_CALLBACK(kind##_dup_fn, mpi_comm_dup_fn_);            \
  DUNLIN_CALLBACK(kind##_null_copy_fn, mpi_null_copy_fn_);     \
  DUNLIN_CALLBACK(kind##_null_delete_fn, mpi_null_delete_fn_); \
  DUNLIN_ALIAS(mpi_##kind##_null_copy_fn_, mpi_null_copy_fn_); \
  DUNLIN_ALIAS(mpi_##kind##_null_delete_fn_, mpi_null_delete_fn_)
DUNLIN_CALLBACKS(comm);
DUNLIN_CALLBACKS(type);
DUNLIN_CALLBACKS(win);
DUNLIN_CALLBACK(conversion_fn_null, mpi_conversion_fn_null_);
DUNLIN_CALLBACK(conversion_fn_null_c, mpi_conversion_fn_null_);
DUNLIN_ALIAS(mpi_conversion_fn_null_c_, mpi_conversion_fn_null_);
DUNLIN_ALIAS(mpi_type_dup_fn_, mpi_comm_dup_fn_);
DUNLIN_ALIAS(mpi_win_dup_fn_, mpi_comm_dup_fn_);
DUNLIN_ALIAS(mpi_f_sync_reg_f08ts_, mpi_f_sync_reg_);
DUNLIN_ALIAS(mpi_f_sync_reg_f08_, mpi_f_sync_reg_);
DUNLIN_ALIAS(pmpi_f_sync_reg_f08_, mpi_f_sync_reg_);
DUNLIN_ALIAS(pmpi_f_sync_reg_, mpi_f_sync_reg_);
DUNLIN_ALIAS(pmpir_f_sync_reg_f08ts_, mpi_f_sync_reg_);
DUNLIN_ALIAS(pmpi_dup_fn_, mpi_dup_fn_);
DUNLIN_ALIAS(pmpi_null_copy_fn_, mpi_null_copy_fn_);
DUNLIN_ALIAS(pmpi_null_delete_fn_, mpi_null_delete_fn_);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
